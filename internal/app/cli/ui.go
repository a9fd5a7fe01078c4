package cli

import (
	"context"
	"net"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"icetender/internal/app/local"
	"icetender/internal/app/web"
)

func (a *app) uiCommand() *cobra.Command {
	var address string
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve the read-only dashboard",
		Long: `Serve the read-only dashboard for a local state or a stack. To listen on any address
other than localhost, set ` + web.TokenVariable + `.`,
		Args: takes(0, 0),
		RunE: a.inPlace(func(ctx context.Context, at *place, _ []string) error {
			if err := web.CheckListen(address, os.Getenv(web.TokenVariable)); err != nil {
				return misuse("%w", err)
			}
			listener, err := a.listen(ctx, address)
			if err != nil {
				return err
			}
			return local.ServeHTTP(ctx, listener, dashboard(at))
		}),
	}
	command.Flags().StringVar(&address, "listen", "127.0.0.1:8081", "the `address` to listen on")
	return command
}

func dashboard(at *place) http.Handler {
	return web.New(at.State, web.Options{Token: os.Getenv(web.TokenVariable), Source: at.name})
}

// listen opens the address and prints it, since with port 0 the system chooses the port.
func (a *app) listen(ctx context.Context, address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, misuse("--listen takes a host and a port, such as 127.0.0.1:8080: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	url := "http://" + listener.Addr().String()
	_ = a.answer(map[string]string{"url": url}, "Listening on %s", url) // A closed stdout is no reason not to serve.
	return listener, nil
}
