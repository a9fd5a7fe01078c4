package secret

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Mask replaces a secret's value in a message.
const Mask = "[redacted]"

const (
	// shortest keeps a value such as "1" from blanking out parts of every message.
	shortest = 4
	// remembered limits how many spellings are kept, for a process whose tokens keep changing.
	remembered = 4096
)

// Hide has Redact remove a value that came from elsewhere, such as a token that a server issued.
// It covers the spellings in which servers echo one: escaped, in base64, and the part after "id:".
func (r *Resolver) Hide(value string) {
	_, afterID, _ := strings.Cut(value, ":")
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, text := range []string{value, afterID} {
		if len(text) < shortest {
			continue
		}
		quoted, _ := json.Marshal(text)
		for _, spelling := range []string{
			text, url.QueryEscape(text), url.PathEscape(text), string(quoted[1 : len(quoted)-1]),
			base64.StdEncoding.EncodeToString([]byte(text)),
		} {
			r.hidden = append(slices.DeleteFunc(r.hidden, func(s string) bool { return s == spelling }), spelling)
		}
	}
	r.hidden = r.hidden[max(0, len(r.hidden)-remembered):]
}

// Redact masks every value that was resolved or hidden.
func (r *Resolver) Redact(text string) string {
	r.mu.Lock()
	var found []string
	for _, value := range r.hidden {
		if strings.Contains(text, value) {
			found = append(found, value)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(found, func(a, b string) int { return len(b) - len(a) })
	for _, value := range found {
		text = strings.ReplaceAll(text, value, Mask)
	}
	return text
}

// RedactError masks an error's text. errors.Is still sees through the result, but nothing can unwrap it.
func (r *Resolver) RedactError(err error) error {
	if err == nil {
		return nil
	}
	if text := r.Redact(err.Error()); text != err.Error() {
		return redacted{text, err}
	}
	return err
}

type redacted struct {
	text  string
	cause error
}

func (e redacted) Error() string { return e.text }

func (e redacted) Is(target error) bool { return errors.Is(e.cause, target) }
