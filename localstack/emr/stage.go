package emr

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"icetender/internal/engine/spark/submit"
)

// icebergJar is where the release has Iceberg. The jars that make installs take its place.
const icebergJar = "/usr/share/aws/iceberg/lib/iceberg-spark3-runtime.jar"

// Installed is the Spark that `make spark-tools` sets up: its spark-submit, the folder of its jars, and the environment to run it in.
func Installed() (sparkSubmit, jars string, env []string) {
	home, _ := os.UserHomeDir()
	tools := cmp.Or(os.Getenv("ICETENDER_TOOLS"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "icetender-dev"))
	return filepath.Join(tools, "spark/home/bin/spark-submit"), filepath.Join(tools, "spark/jars"), []string{
		"SPARK_HOME=" + filepath.Join(tools, "spark/home"),
		"JAVA_HOME=" + filepath.Join(tools, "spark/java"),
		"PYSPARK_PYTHON=" + filepath.Join(tools, "test/bin/python"),
		"SPARK_LOCAL_IP=127.0.0.1",
		"AWS_EC2_METADATA_DISABLED=true",
		// Tests' jobs are short, so the JVM's start matters more than its peak.
		"SPARK_SUBMIT_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
	}
}

// stage does what EMR does before spark-submit: it fetches the job's files and sets the driver's environment.
func (s *Server) stage(j *job) (dir string, command, env []string, err error) {
	dir = filepath.Join(string(j.process), "home")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, nil, err
	}
	sparkSubmit, jarDir, env := Installed()
	env = slices.Concat(env, s.options.Env, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "SPARK_LOCAL_DIRS=" + dir,
		"SERVERLESS_EMR_JOB_ID=" + j.ID, "SERVERLESS_EMR_VIRTUAL_CLUSTER_ID=" + j.application,
	})
	command = []string{cmp.Or(s.options.SparkSubmit, sparkSubmit), "--master", "local[2]"}

	conf := maps.Clone(j.conf)
	maps.Copy(conf, submit.Loopback)
	jars, _ := filepath.Glob(filepath.Join(jarDir, "iceberg-*.jar"))
	conf["spark.jars"] = strings.ReplaceAll(conf["spark.jars"], icebergJar, strings.Join(jars, ","))
	for _, key := range slices.Sorted(maps.Keys(conf)) {
		if name, ok := strings.CutPrefix(key, "spark.emr-serverless.driverEnv."); ok {
			env = append(env, name+"="+conf[key])
		}
		if key != "spark.archives" {
			command = append(command, "--conf", key+"="+conf[key])
			continue
		}
		for archive := range strings.SplitSeq(conf[key], ",") {
			if err := s.unpack(archive, dir); err != nil {
				return "", nil, nil, err
			}
		}
	}

	driver := j.Request.JobDriver.SparkSubmit
	script := filepath.Join(dir, path.Base(driver.EntryPoint))
	content, err := s.fetch(driver.EntryPoint)
	if err == nil {
		err = os.WriteFile(script, content, 0o600)
	}
	return dir, slices.Concat(command, []string{script}, driver.EntryPointArguments), env, err
}

// unpack extracts s3://bucket/key.tar.gz#name to dir/name.
func (s *Server) unpack(archive, dir string) error {
	uri, name, _ := strings.Cut(archive, "#")
	content, err := s.fetch(uri)
	if err != nil {
		return err
	}
	into := filepath.Join(dir, path.Base(cmp.Or(name, uri)))
	if err := os.Mkdir(into, 0o700); err != nil {
		return err
	}
	tar := exec.Command("tar", "-xzf", "-", "-C", into)
	tar.Stdin = bytes.NewReader(content)
	if output, err := tar.CombinedOutput(); err != nil {
		return fmt.Errorf("unpacking %s: %w: %s", uri, err, output)
	}
	return nil
}

func object(uri string) (bucket, key *string) {
	b, k, _ := strings.Cut(strings.TrimPrefix(uri, "s3://"), "/")
	return &b, &k
}

func (s *Server) fetch(uri string) ([]byte, error) {
	bucket, key := object(uri)
	out, err := s3.NewFromConfig(s.options.AWS).GetObject(context.Background(), &s3.GetObjectInput{Bucket: bucket, Key: key})
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", uri, err)
	}
	defer func() { _ = out.Body.Close() }()
	return io.ReadAll(out.Body)
}

// uploadLog puts the job's output where EMR puts the driver's.
func (s *Server) uploadLog(j *job) error {
	prefix := j.Request.ConfigurationOverrides.MonitoringConfiguration.S3MonitoringConfiguration.LogURI
	log, err := os.ReadFile(j.Log)
	if prefix == "" || err != nil {
		return err
	}
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	_, err = zipped.Write(log)
	if err = errors.Join(err, zipped.Close()); err != nil {
		return err
	}
	bucket, key := object(fmt.Sprintf("%s/applications/%s/jobs/%s/SPARK_DRIVER/stdout.gz", strings.TrimSuffix(prefix, "/"), j.application, j.ID))
	_, err = s3.NewFromConfig(s.options.AWS).PutObject(context.Background(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: bytes.NewReader(packed.Bytes())})
	return err
}
