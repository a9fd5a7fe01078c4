package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"

	"icetender/internal/model/run"
	"icetender/internal/model/units"
)

// printer is the only way to the terminal. Names, paths and errors come from other people's
// systems, so it writes every control character in them as an escape.
type printer struct {
	w     io.Writer
	color bool
}

func newPrinter(w io.Writer) *printer {
	return &printer{w: w, color: terminalWidth(w) > 0 && os.Getenv("NO_COLOR") == ""}
}

// terminalWidth is 0 unless w is a terminal that can redraw.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return max(width, 0)
}

// isControl reports whether a terminal would act on r, or reorder the text around it.
func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// line writes exactly one line.
func (p *printer) line(format string, args ...any) {
	_, _ = fmt.Fprintln(p.w, plain(fmt.Sprintf(format, args...)))
}

// lines writes text that has several, each after the prefix.
func (p *printer) lines(prefix, text string) {
	for line := range strings.Lines(text) {
		p.line("%s%s", prefix, strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
}

func (p *printer) blank() { p.line("") }

func (p *printer) json(value any) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := jsonWriter{p.w}.Write(buffer.Bytes())
	return err
}

// jsonWriter escapes the control characters that package json leaves alone, since it escapes only the first 32.
type jsonWriter struct{ w io.Writer }

func (j jsonWriter) Write(text []byte) (int, error) {
	var out bytes.Buffer
	for _, r := range string(text) {
		if r > '~' && isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(j.w)
	return len(text), err
}

// moment formats a time in the user's zone, with how long ago or ahead it is. The zero time is "".
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	text, away := t.Local().Format("2006-01-02 15:04:05 MST"), time.Until(t).Round(time.Second)
	if away > 0 {
		return text + " (in " + units.FormatDuration(away) + ")"
	}
	return text + " (" + units.FormatDuration(-away) + " ago)"
}

func dollars(cost run.Cost) string {
	text := fmt.Sprintf("$%.2f", cost.USD)
	switch {
	case cost.USD == 0:
		return ""
	case cost.USD < 0.0001:
		text = "under $0.0001"
	case cost.USD < 0.1:
		text = fmt.Sprintf("$%.4f", cost.USD)
	}
	if cost.Estimated {
		text += " (estimated)"
	}
	return text
}

// orEmpty makes JSON write [] and not null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
