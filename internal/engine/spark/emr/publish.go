package emr

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icetender/infra"
)

const (
	// runnerDir is where EMR unpacks the archive, and runnerName the executable in it.
	runnerDir  = "icetender"
	runnerName = "runner"
)

// code is where a job finds its two programs.
type code struct{ driver, runner string }

// publish puts the driver and the runner in the bucket, each under its hash, unless they are there.
// A job that is queued during an upgrade therefore keeps its own version.
func (c *Cluster) publish(ctx context.Context) (published code, err error) {
	published.driver, err = c.put(ctx, fmt.Sprintf("jobs/%x/driver.py", sha256.Sum256(infra.Driver)), func() ([]byte, error) {
		return infra.Driver, nil
	})
	if err != nil {
		return code{}, err
	}
	sum, err := c.runnerSum()
	if err != nil {
		return code{}, err
	}
	published.runner, err = c.put(ctx, fmt.Sprintf("jobs/%x/runner.tar.gz", sum), c.packRunner)
	return published, err
}

func (c *Cluster) put(ctx context.Context, key string, content func() ([]byte, error)) (string, error) {
	uri := "s3://" + c.settings.Bucket + "/" + key
	_, err := c.s3.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &c.settings.Bucket, Key: &key})
	if _, missing := errors.AsType[*types.NotFound](err); missing {
		var body []byte
		if body, err = content(); err == nil {
			_, err = c.s3.PutObject(ctx, &s3.PutObjectInput{Bucket: &c.settings.Bucket, Key: &key, Body: bytes.NewReader(body)})
		}
	}
	if err != nil {
		return "", fmt.Errorf("publishing %s: %w", uri, err)
	}
	return uri, nil
}

// copyRunner writes the executable to w, after telling start its size.
func (c *Cluster) copyRunner(w io.Writer, start func(size int64) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	file, err := os.Open(cmp.Or(c.settings.Executable, self))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := start(info.Size()); err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}

func (c *Cluster) hashRunner() ([]byte, error) {
	hash := sha256.New()
	err := c.copyRunner(hash, func(int64) error { return nil })
	return hash.Sum(nil), err
}

// packRunner makes a tar, since only that keeps the execute bit on its way to the driver.
func (c *Cluster) packRunner() ([]byte, error) {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(zipped)
	err := c.copyRunner(archive, func(size int64) error {
		return archive.WriteHeader(&tar.Header{Name: runnerName, Mode: 0o755, Size: size})
	})
	err = errors.Join(err, archive.Close(), zipped.Close())
	return packed.Bytes(), err
}
