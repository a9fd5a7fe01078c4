package testbed

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
)

// GCS is fake-gcs-server on loopback.
type GCS struct{ URL string }

// NewGCS starts the server for the length of the test.
func NewGCS(t testing.TB) GCS {
	t.Helper()
	port := fmt.Sprint(FreePort(t))
	g := GCS{"http://127.0.0.1:" + port}
	serve(t, exec.CommandContext(t.Context(), Tool(t, "gcs/bin/fake-gcs-server"),
		"-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory", "-external-url", g.URL, "-public-host", "127.0.0.1:"+port, "-log-level", "error",
	), answers(g.URL+"/storage/v1/b", http.StatusOK))
	return g
}

// Properties reach the server with a token, so that no client looks for Google's own credentials.
func (g GCS) Properties() map[string]string {
	return map[string]string{"gcs.service.host": g.URL, "gcs.oauth2.token": "a-token-for-tests", "gcs.oauth2.token-expires-at": "4102444800000"}
}

// Bucket makes a bucket, which keeps versions or does not, and returns its path.
func (g GCS) Bucket(t testing.TB, name string, versioned bool) string {
	t.Helper()
	response, err := http.Post(g.URL+"/storage/v1/b", "application/json", strings.NewReader(fmt.Sprintf(`{"name": %q, "versioning": {"enabled": %t}}`, name, versioned)))
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("creating the bucket: %v, %v", response, err)
	}
	return "gs://" + name
}

// AzureAccount is the one account of an Azurite.
const AzureAccount = "lakes"

var azureKey = base64.StdEncoding.EncodeToString([]byte("a key for tests"))

// Azurite is Microsoft's emulator of Blob Storage, on loopback.
type Azurite struct{ Authority string }

// NewAzurite starts the server for the length of the test.
func NewAzurite(t testing.TB) Azurite {
	t.Helper()
	port := fmt.Sprint(FreePort(t))
	cmd := exec.CommandContext(t.Context(), Tool(t, "azurite/node_modules/.bin/azurite-blob"),
		"--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	cmd.Dir, cmd.Env = t.TempDir(), Env("AZURITE_ACCOUNTS="+AzureAccount+":"+azureKey)
	serve(t, cmd, answers("http://127.0.0.1:"+port, http.StatusBadRequest))
	return Azurite{"127.0.0.1:" + port}
}

// Properties reach the server with the account's key.
func (a Azurite) Properties() map[string]string {
	return map[string]string{
		"adls.account-name": AzureAccount, "adls.account-key": azureKey,
		"adls.blob-storage-authority": a.Authority, "adls.blob-storage-scheme": "http", "adls.dfs-storage-authority": a.Authority, "adls.dfs-storage-scheme": "http",
	}
}

func (a Azurite) client(t testing.TB, name string) *container.Client {
	key, err := container.NewSharedKeyCredential(AzureAccount, azureKey)
	if err != nil {
		t.Fatal(err)
	}
	client, err := container.NewClientWithSharedKeyCredential("http://"+a.Authority+"/"+AzureAccount+"/"+name, key, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// Container makes a container, and returns its path.
func (a Azurite) Container(t testing.TB, name string) string {
	t.Helper()
	if _, err := a.client(t, name).Create(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	return "abfss://" + name + "@" + AzureAccount + ".dfs.core.windows.net"
}

// Signature is a shared access signature for everything in a container, until the given time.
func (a Azurite) Signature(t testing.TB, name string, until time.Time) string {
	t.Helper()
	address, err := a.client(t, name).GetSASURL(sas.ContainerPermissions{Read: true, Create: true, Write: true, Delete: true, List: true}, until, nil)
	if err != nil {
		t.Fatal(err)
	}
	_, signature, _ := strings.Cut(address, "?")
	return signature
}
