package azure_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/azure"
	"icetender/internal/iceberg/storage/storagetest"
	"icetender/internal/testkit/testbed"
)

var must = storagetest.Must

func TestOnAzurite(t *testing.T) {
	server, n := testbed.NewAzurite(t), 0
	storagetest.Run(t, azure.Driver, func(t *testing.T) storagetest.Site {
		n++
		name := fmt.Sprint("container", n)
		return storagetest.Site{Properties: server.Properties(), Spellings: []string{
			server.Container(t, name), "wasbs://" + name + "@lakes.blob.core.windows.net", "abfs://LAKES.dfs.core.windows.net/" + name,
		}}
	})

	t.Run("a vended signature is renewed when it is refused, and is in no error", func(t *testing.T) {
		root, ctx := server.Container(t, "vended"), t.Context()
		grant := func(lasts time.Duration) []storage.Grant {
			return []storage.Grant{{Prefix: root + "/t", Properties: map[string]string{"adls.sas-token.lakes.dfs.core.windows.net": server.Signature(t, "vended", time.Now().Add(lasts))}}}
		}
		vend := func(authority string) storage.FS {
			return azure.Driver.Open(nil).ForTable(storage.Vended{
				Overrides: map[string]string{"adls.blob-storage-authority": authority, "adls.blob-storage-scheme": "http"}, Grants: grant(-time.Hour),
				Renew: func(context.Context) ([]storage.Grant, error) { return grant(time.Hour), nil },
			})
		}
		files := vend(server.Authority)
		must(t, files.Write(ctx, root+"/t/f", []byte("rows")))
		must(t, storage.Copy(ctx, files, storage.Object{Path: root + "/t/f"}, root+"/t/g"))
		must(t, files.Delete(ctx, []string{root + "/t/f"}))
		if listed := storagetest.Listed(t, files, root+"/t"); len(listed) != 1 || listed[0] != root+"/t/g" {
			t.Errorf("listed %v", listed)
		}
		soon, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		if _, err := vend(fmt.Sprint("127.0.0.1:", testbed.FreePort(t))).Read(soon, root+"/t/g"); err == nil || strings.Contains(err.Error(), "sig=") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a missing container is not a missing file", func(t *testing.T) {
		if _, err := azure.Driver.Open(server.Properties()).Read(t.Context(), "abfs://absent/f"); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNamesThatAzureMayTakeForOneHaveOneIdentity(t *testing.T) {
	identity, root := azure.Driver.NewIdentifier(), "abfss://c/"
	for _, name := range []string{"t/data/f", "t//data/f", `t\data/f`, "t/./data/f", "t/x/../data/f", "t/data./f", "/t/data/f."} {
		if got := identity("wasb://c@a.blob.core.windows.net/" + name); got != root+"t/data/f" {
			t.Errorf("%s is %s", name, got)
		}
	}
	for _, host := range []string{"abfs://c", "abfss://c@a.dfs.core.windows.net:443", "abfss://c@a", "abfs://a.dfs.core.windows.net/c"} {
		if got := identity(host + "/t/data/f"); got != root+"t/data/f" {
			t.Errorf("a file under %s is %s", host, got)
		}
	}
	for _, other := range []string{"abfss://d@a.dfs.core.windows.net/t/data/f", root + "t/Data/f"} {
		if identity(other) == root+"t/data/f" {
			t.Errorf("%s is taken for another file", other)
		}
	}
}

func TestCredentialsGoToNoHostButAzures(t *testing.T) {
	_, err := azure.Driver.Open(map[string]string{"adls.token": "a-token"}).Read(t.Context(), "abfss://c@a.dfs.example.invalid/f")
	if err == nil || !strings.Contains(err.Error(), "not one of Azure's") {
		t.Errorf("got %v", err)
	}
}
