package catalog

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"icetender/internal/backoff"
)

const (
	connectTimeout = 5 * time.Second
	answerTimeout  = time.Minute
	readAttempts   = 4
)

var retries = backoff.Policy{First: 200 * time.Millisecond, Most: 6400 * time.Millisecond}

func newTransport(properties map[string]string) (*http.Transport, error) {
	config, err := tlsConfig(properties)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	transport.TLSClientConfig, transport.ResponseHeaderTimeout, transport.MaxIdleConnsPerHost = config, answerTimeout, 16
	return transport, nil
}

func tlsConfig(properties map[string]string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := properties["ssl.cabundle"]; path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ssl.cabundle: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("ssl.cabundle: %s contains no PEM certificate", path)
		}
	}
	if path := properties["ssl.client.cert"]; path != "" {
		pair, err := tls.LoadX509KeyPair(path, cmp.Or(properties["ssl.client.key"], path))
		if err != nil {
			return nil, fmt.Errorf("ssl.client.cert: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
