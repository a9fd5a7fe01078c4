package s3_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"icetender/internal/iceberg/storage"
	"icetender/internal/iceberg/storage/drivers"
	"icetender/internal/iceberg/storage/s3"
	"icetender/internal/iceberg/storage/storagetest"
	"icetender/internal/testkit/testbed"
)

func onS3(t *testing.T) (*testbed.S3, *drivers.Files) {
	server := testbed.NewS3(t, "lake", "other")
	return server, drivers.New(server.Properties())
}

func plant(t *testing.T, server *testbed.S3, count int, key func(int) string) (paths []string) {
	for i := range count {
		k := key(i)
		_, err := server.Backend.PutObject("lake", k, nil, strings.NewReader(""), 0, nil)
		storagetest.Must(t, err)
		paths = append(paths, "s3://lake/"+k)
	}
	slices.Sort(paths)
	return paths
}

func wantRequests(t *testing.T, server *testbed.S3, want map[string]int) {
	t.Helper()
	if diff := cmp.Diff(want, server.TakeCounts()); diff != "" {
		t.Error(diff)
	}
}

func TestASmallFileIsOneRequestEachWay(t *testing.T) {
	server, files := onS3(t)
	storagetest.Must(t, files.Write(t.Context(), "s3://lake/f", storagetest.Noise(50_000)))
	file, err := files.Open(t.Context(), "s3://lake/f")
	storagetest.Must(t, err)
	for offset := range int64(5) {
		_, err := file.ReadAt(make([]byte, 10_000), offset*10_000)
		storagetest.Must(t, err)
	}
	wantRequests(t, server, map[string]int{"PutObject": 1, "GetObject": 1})
}

func TestKeysWithEmptyAndDotSegmentsStayApart(t *testing.T) {
	_, files := onS3(t)
	paths := []string{"s3://lake/t/./f", "s3://lake/t//f", "s3://lake/t/f", "s3://lake/t/x/../f"}
	for _, path := range paths {
		storagetest.Must(t, files.Write(t.Context(), path, []byte(path)))
	}
	storagetest.Must(t, files.Delete(t.Context(), paths[:2]))
	if diff := cmp.Diff(paths[2:], storagetest.Listed(t, files, "s3://lake/t")); diff != "" {
		t.Error(diff)
	}
}

func TestABucketInAnotherRegionIsFoundOnce(t *testing.T) {
	server, files := onS3(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		region := map[bool]string{true: "eu-west-1", false: testbed.Region}[strings.HasPrefix(r.URL.Path, "/other")]
		if strings.Contains(r.Header.Get("Authorization"), "/"+region+"/") {
			return false
		}
		w.Header().Set("X-Amz-Bucket-Region", region)
		testbed.RefuseS3(w, http.StatusMovedPermanently, "PermanentRedirect")
		return true
	})
	paths := []string{"s3://other/a", "s3://lake/a", "s3://other/b"}
	for _, path := range paths {
		storagetest.Must(t, files.Write(t.Context(), path, []byte("x")))
	}
	storagetest.Must(t, files.Delete(t.Context(), paths))
	wantRequests(t, server, map[string]int{"PutObject": 4, "DeleteObjects": 2})
}

func TestAMissingBucketIsNotAMissingFileOrAnEmptyFolder(t *testing.T) {
	_, files := onS3(t)
	if _, err := files.Read(t.Context(), "s3://absent/f"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("read gave %v", err)
	}
	var last error
	for _, last = range files.List(t.Context(), "s3://absent/t") {
	}
	if !strings.Contains(fmt.Sprint(last), "NoSuchBucket") {
		t.Errorf("list gave %v", last)
	}
}

func TestADownloadThatBreaksOffIsRepeated(t *testing.T) {
	server, files := onS3(t)
	want := storagetest.Noise(1000)
	storagetest.Must(t, files.Write(t.Context(), "s3://lake/f", want))
	var broken atomic.Bool
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if broken.Swap(true) {
			return false
		}
		w.Header().Set("Content-Length", "1000")
		_, _ = w.Write(want[:10])
		return true
	})
	if got, err := files.Read(t.Context(), "s3://lake/f"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
}

func TestPartsGoUpTogether(t *testing.T) {
	server, files := onS3(t)
	var arrived sync.WaitGroup
	arrived.Add(2)
	server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if testbed.Operation(r) == "UploadPart" {
			arrived.Done()
			arrived.Wait()
		}
		return false
	})
	storagetest.Must(t, files.Write(t.Context(), "s3://lake/f", storagetest.Noise(33<<20)))
	wantRequests(t, server, map[string]int{"CreateMultipartUpload": 1, "UploadPart": 2, "CompleteMultipartUpload": 1})
}

func TestAFailedPartAbortsTheUpload(t *testing.T) {
	server, files := onS3(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("partNumber") != "2" {
			return false
		}
		testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		return true
	})
	if err := files.Write(t.Context(), "s3://lake/f", storagetest.Noise(32<<20+1)); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
	if counts := server.TakeCounts(); counts["AbortMultipartUpload"] != 1 || counts["CompleteMultipartUpload"] != 0 {
		t.Errorf("requests: %v", counts)
	}
}

func TestDeletesAreBatched(t *testing.T) {
	server, files := onS3(t)
	storagetest.Must(t, files.Delete(t.Context(), plant(t, server, 2001, strconv.Itoa)))
	if left := storagetest.Listed(t, files, "s3://lake"); len(left) > 0 {
		t.Errorf("%d files are left", len(left))
	}
	wantRequests(t, server, map[string]int{"DeleteObjects": 3, "ListObjects": 1})
}

func TestErrorsInsideASuccessfulDeleteAreRead(t *testing.T) {
	for code, want := range map[string]error{"AccessDenied": fs.ErrPermission, "InternalError": nil} {
		server, files := onS3(t)
		var answered atomic.Bool
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			if answered.Swap(true) {
				return false
			}
			_, _ = fmt.Fprintf(w, "<DeleteResult><Error><Key>0</Key><Code>%s</Code></Error></DeleteResult>", code)
			return true
		})
		err := files.Delete(t.Context(), plant(t, server, 1, strconv.Itoa))
		if left := storagetest.Listed(t, files, "s3://lake"); !errors.Is(err, want) || (len(left) == 0) != (want == nil) {
			t.Errorf("%s gave %v, and left %v", code, err, left)
		}
	}
}

func TestDeletesArePacedCarryAnMD5AndWaitForABusyStore(t *testing.T) {
	server, files := onS3(t)
	paths := plant(t, server, 4000, strconv.Itoa)
	var busy atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && r.Header.Get("Content-MD5") == "" {
			t.Error("a batch has no Content-MD5")
		}
		if busy.Add(-1) >= 0 {
			_, _ = fmt.Fprint(w, "<DeleteResult><Error><Key>0</Key><Code>SlowDown</Code></Error></DeleteResult>")
		}
		return busy.Load() >= 0
	})
	// These are least times, which a slow machine cannot fail.
	began := time.Now()
	busy.Store(1)
	if err := files.Delete(t.Context(), paths[:1]); err != nil || time.Since(began) < 500*time.Millisecond {
		t.Errorf("got %v after %s", err, time.Since(began))
	}
	began = time.Now()
	if err := files.Delete(t.Context(), paths); err != nil || time.Since(began) < 1900*time.Millisecond {
		t.Errorf("got %v after %s", err, time.Since(began))
	}
	s3.RetryDeletesAtOnce(t)
	busy.Store(100)
	if err := files.Delete(t.Context(), paths[:1]); !errors.Is(err, storage.ErrThrottled) {
		t.Errorf("got %v", err)
	}
}

func TestBigListingsOverlapAndMissNothing(t *testing.T) {
	const count = 12_000
	random := rand.New(rand.NewPCG(1, 2))
	for shape, key := range map[string]func(int) string{
		"random":      func(int) string { return fmt.Sprintf("t/data/%016x.parquet", random.Uint64()) },
		"counted":     func(i int) string { return "t/" + strconv.Itoa(i) },
		"partitioned": func(i int) string { return fmt.Sprintf("t/data/é=%02d-%02d/%d", i%12, i/12%30, i) },
	} {
		t.Run(shape, func(t *testing.T) {
			server, files := onS3(t)
			want := plant(t, server, count, key)
			var spans atomic.Int64
			server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if r.URL.Query().Has("start-after") {
					spans.Add(1)
				}
				return false
			})
			if got := storagetest.Listed(t, files, "s3://lake/t"); !slices.Equal(got, want) {
				t.Errorf("listed %d of %d files", len(got), len(want))
			}
			requests := server.TakeCounts()["ListObjects"]
			if t.Logf("%d requests in %d spans", requests, spans.Load()+1); spans.Load() < 2 || requests > 16+count/1000*4/3 {
				t.Error("want several spans, and few requests beyond a plain listing's")
			}
			for _, err := range files.List(t.Context(), "s3://lake/t") {
				storagetest.Must(t, err)
				break
			}
		})
	}
}

func TestAListingThatFailsPartWaySaysSo(t *testing.T) {
	server, files := onS3(t)
	plant(t, server, 1001, strconv.Itoa)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !r.URL.Query().Has("continuation-token") {
			return false
		}
		testbed.RefuseS3(w, http.StatusForbidden, "AccessDenied")
		return true
	})
	var last error
	for _, last = range files.List(t.Context(), "s3://lake/") {
	}
	if !errors.Is(last, fs.ErrPermission) {
		t.Errorf("the listing ended with %v", last)
	}
}

// signers records the access key of each request, and answers AssumeRole with the key "assumed".
func signers(server *testbed.S3) func() []string {
	var mu sync.Mutex
	var keys []string
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		_, key, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		key, _, _ = strings.Cut(key, "/")
		if r.Method == http.MethodPost && r.PostFormValue("Action") == "AssumeRole" {
			_, _ = fmt.Fprint(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
				"<SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>")
			return true
		}
		mu.Lock()
		defer mu.Unlock()
		keys = append(keys, key)
		return false
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(keys)
	}
}

func TestTheDataRoleIsAssumedForDataButNotForTheArchive(t *testing.T) {
	server := testbed.NewS3(t, "lake")
	keys := signers(server)
	const role = "arn:aws:iam::123456789012:role/data"
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "own")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "own")
	storagetest.Must(t, drivers.New(nil).Write(t.Context(), "s3://lake/f", nil))
	storagetest.Must(t, drivers.New(map[string]string{"client.role-arn": role}).Write(t.Context(), "s3://lake/f", nil))
	t.Setenv(s3.DataRoleEnv, role)
	storagetest.Must(t, drivers.New(nil).Write(t.Context(), "s3://lake/f", nil))
	storagetest.Must(t, drivers.New(server.Properties()).Write(t.Context(), "s3://lake/f", nil))
	storagetest.Must(t, drivers.NewArchive("s3://lake/plans").Put(t.Context(), "p", strings.NewReader("")))
	if diff := cmp.Diff([]string{"own", "assumed", "assumed", testbed.AccessKey, "own"}, keys()); diff != "" {
		t.Error(diff)
	}
}

func TestGrantsCoverTheirPrefixesAndAreRenewedWhenDue(t *testing.T) {
	server, own := onS3(t)
	keys := signers(server)
	grant := func(prefix, key string, left time.Duration) storage.Grant {
		return storage.Grant{Prefix: prefix, Properties: map[string]string{
			"s3.access-key-id": key, "s3.secret-access-key": "s", "s3.session-token-expires-at-ms": fmt.Sprint(time.Now().Add(left).UnixMilli()),
		}}
	}
	renewals := 0
	renew := func(context.Context) ([]storage.Grant, error) {
		renewals++
		return []storage.Grant{grant("s3://lake/t", "table", time.Hour), grant("s3a://lake/t/data", "data", time.Hour)}, nil
	}
	files := own.ForTable(storage.Vended{Grants: []storage.Grant{grant("s3://lake/t", "expired", -time.Second)}, Renew: renew})
	for _, path := range []string{"s3a://lake/t/metadata/f", "s3://lake/t/data/f", "s3://other/f"} {
		storagetest.Must(t, files.Write(t.Context(), path, nil))
	}
	if diff := cmp.Diff([]string{"table", "data", testbed.AccessKey}, keys()); diff != "" || renewals != 1 {
		t.Errorf("%d renewals\n%s", renewals, diff)
	}
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, s3.Driver, func(t *testing.T) storagetest.Site {
		return storagetest.Site{Properties: testbed.NewS3(t, "lake").Properties(), Spellings: []string{"s3a://lake/wh", "s3://lake/wh", "S3N://lake/wh"}}
	})
}
