package local

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"
)

// drainTime is how long requests in flight get to finish at a stop.
const drainTime = 10 * time.Second

// ServeHTTP serves until ctx ends, and then lets the requests in flight finish.
func ServeHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	var err error
	select {
	case err = <-served:
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return errors.Join(err, server.Close())
	}
	return err
}
