package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// TokenVariable is the environment variable that holds the dashboard's token.
const TokenVariable = "ICETENDER_UI_TOKEN"

// CheckListen refuses to listen off loopback with no token.
func CheckListen(address, token string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("--listen takes a host and a port, such as 127.0.0.1:8081: %w", err)
	}
	if token == "" && !loopback(address) {
		return fmt.Errorf("%s can be reached from other machines: set %s, or listen on 127.0.0.1", address, TokenVariable)
	}
	return nil
}

// loopback reports whether a host, with or without a port, is this machine. It looks up no name.
func loopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// admit reports whether the request may see the dashboard, and answers it if not.
func admit(w http.ResponseWriter, r *http.Request, token string) bool {
	if token == "" {
		// The Host header is checked too, to stop a foreign site whose name has been pointed at loopback (DNS
		// rebinding).
		if loopback(r.RemoteAddr) && loopback(r.Host) {
			return true
		}
		http.Error(w, "The dashboard answers only on localhost, since "+TokenVariable+" is not set.", http.StatusForbidden)
		return false
	}
	given, want := sha256.Sum256([]byte(presented(r))), sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="icetender", charset="UTF-8"`)
	http.Error(w, "Give the dashboard's token as the password, with any user name, or as a bearer token.", http.StatusUnauthorized)
	return false
}

func presented(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	_, password, _ := r.BasicAuth()
	return password
}
