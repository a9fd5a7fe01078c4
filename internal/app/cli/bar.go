package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"

	"icetender/internal/model/run"
	"icetender/internal/model/units"
)

// maxBars keeps the live lines within a small terminal.
const maxBars = 8

// liveLines are redrawn in place at the foot of a terminal. Anywhere else they are not drawn.
type liveLines struct {
	w     io.Writer
	mu    sync.Mutex
	drawn int
}

func (l *liveLines) visible() bool { return terminalWidth(l.w) > 0 }

func (l *liveLines) draw(lines []string) {
	if !l.visible() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Wrapping is off meanwhile: a line that wrapped would be left behind by the next erase.
	text := l.erase() + "\x1b[?7l"
	for _, line := range lines {
		text += plain(line) + "\n"
	}
	l.drawn = len(lines)
	_, _ = io.WriteString(l.w, text+"\x1b[?7h")
}

// above erases the live lines and calls print, so that its text stays on the screen. Calls do not overlap.
func (l *liveLines) above(print func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = io.WriteString(l.w, l.erase())
	print()
}

// Write writes text that stays on the screen, such as a log's.
func (l *liveLines) Write(text []byte) (n int, err error) {
	l.above(func() { n, err = l.w.Write(text) })
	return n, err
}

func (l *liveLines) clear() { l.above(func() {}) }

func (l *liveLines) erase() (sequence string) {
	if l.drawn > 0 {
		sequence = fmt.Sprintf("\r\x1b[%dA\x1b[J", l.drawn)
	}
	l.drawn = 0
	return sequence
}

// bar is one open run on one line.
func bar(r run.Run) string {
	const cells = 16
	filled, progress := 0, cmp.Or(r.Progress, &run.Progress{})
	for _, figure := range []run.Figure{progress.Files, progress.Bytes} {
		if figure.Total > 0 {
			filled = int(cells * min(1, max(0, float64(figure.Done)/float64(figure.Total))))
		}
	}
	return fmt.Sprintf("%s%s %s  %s", strings.Repeat("█", filled), strings.Repeat("░", cells-filled), r.Table, activity(r))
}

// activity says what an open run is doing.
func activity(r run.Run) string {
	progress := cmp.Or(r.Progress, &run.Progress{})
	switch {
	case r.State == run.Waiting && r.Waits != "":
		return "waiting: " + r.Waits
	case r.State != run.Running || progress.Phase == "" || progress.Step >= len(r.Steps):
		return string(r.State)
	}
	text := r.Steps[progress.Step].Type + ": " + progress.Phase
	if files := fraction(progress.Files, units.Number[int64]); files != "" {
		text += " " + files + " " + units.Plural(cmp.Or(progress.Files.Total, progress.Files.Done), "file", "files")
	}
	if bytes := fraction(progress.Bytes, units.FormatSize); bytes != "" {
		text += ", " + bytes
	}
	return text
}

func fraction(figure run.Figure, format func(int64) string) (text string) {
	if figure.Done == 0 && figure.Total == 0 {
		return ""
	}
	if text = format(figure.Done); figure.Estimated {
		text = "~" + text
	}
	if figure.Total > 0 {
		text += "/" + format(figure.Total)
	}
	return text
}
