// Localstack runs the whole stack on this machine until Ctrl-C: on moto, or on AWS_ENDPOINT_URL if that is set.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"icetender/internal/testkit/testbed"
	"icetender/localstack/emulator"
)

func main() {
	options := emulator.Options{Root: ".", Schedules: true, Log: os.Stdout, Parameters: map[string]string{"DataBuckets": "lake", "Spark": "false"}}
	moto := flag.String("moto", "moto_server", "the moto to start where AWS_ENDPOINT_URL is not set")
	flag.StringVar(&options.Listen, "listen", "127.0.0.1:4580", "address of the AWS endpoint")
	flag.StringVar(&options.ListenWebhook, "listen-webhook", "127.0.0.1:4581", "address of the webhook")
	flag.Parse()
	for _, argument := range flag.Args() {
		key, value, _ := strings.Cut(argument, "=")
		options.Parameters[key] = value
	}
	if err := run(*moto, options); err != nil {
		fmt.Fprintln(os.Stderr, "localstack:", err)
		os.Exit(1)
	}
}

func run(moto string, options emulator.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	endpoint := os.Getenv("AWS_ENDPOINT_URL")
	if endpoint == "http://"+options.Listen {
		// This shell was set up for an earlier run.
		endpoint = ""
	}
	if endpoint == "" {
		address, stopMoto, err := startMoto(ctx, moto)
		if err != nil {
			return fmt.Errorf("starting moto: %w", err)
		}
		defer stopMoto()
		endpoint = "http://" + address
	}
	backend, err := url.Parse(endpoint)
	if err != nil {
		return fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	options.Backend = testbed.NewGlueFront(httputil.NewSingleHostReverseProxy(backend))

	fmt.Fprintln(os.Stderr, "Creating the stack and building the functions...")
	stack, err := emulator.Start(ctx, options)
	if err != nil {
		return err
	}
	defer stack.Close()
	for bucket := range strings.SplitSeq(options.Parameters["DataBuckets"], ",") {
		if err := stack.CreateBucket(ctx, strings.TrimSpace(bucket)); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, `
Stack %[1]s is up, with the data buckets %[2]s. Ctrl-C stops it. In another shell:

  export AWS_ENDPOINT_URL=%[3]s AWS_REGION=%[4]s AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
  icetender apply --stack %[1]s
`, stack.Name, options.Parameters["DataBuckets"], stack.URL, emulator.Region)
	if webhook := stack.Outputs["WebhookUrl"]; webhook != "" {
		fmt.Fprintf(os.Stderr, "  curl %slake -H 'Authorization: Bearer %s' -d '{\"namespace\": [\"sales\"], \"table\": \"orders\"}'\n\n",
			webhook, stack.Physical("WebhookSecret.SecretString"))
	}
	<-ctx.Done()
	return nil
}

func startMoto(ctx context.Context, path string) (address string, stop func(), err error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address = free.Addr().String()
	if err := free.Close(); err != nil {
		return "", nil, err
	}
	cmd := exec.Command(path, "--host", "127.0.0.1", "--port", fmt.Sprint(free.Addr().(*net.TCPAddr).Port))
	cmd.Env = testbed.Env()
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	stop = func() { _ = cmd.Process.Kill(); <-exited }
	for {
		if answer, err := http.Get("http://" + address + "/moto-api/"); err == nil {
			_ = answer.Body.Close()
			return address, stop, nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-exited:
			return "", nil, fmt.Errorf("%s ended with %s", path, cmd.ProcessState)
		case <-ctx.Done():
			stop()
			return "", nil, ctx.Err()
		}
	}
}
