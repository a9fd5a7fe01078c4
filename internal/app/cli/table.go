package cli

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// narrowest is the smallest width at which a column is wrapped. Below it, the terminal's own wrapping reads better.
const narrowest = 30

// colors are looked up by whole word, so that text from outside can never choose an escape sequence.
var colors = map[string]string{
	"done": "32", "succeeded": "32", "ok": "32", "planned": "36", "recommended": "36", "running": "36", "not-needed": "2",
	"refused": "33", "drifted": "33", "partial": "33", "skipped": "33", "cancelled": "33", "warning": "33",
	"failed": "31", "error": "31",
}

// table aligns rows in columns, after an indent. On a terminal, a row's last cell wraps within its column.
func (p *printer) table(indent string, rows ...[]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], width(plain(cell)))
		}
	}
	screen := terminalWidth(p.w)
	for _, row := range rows {
		text, column := indent, len(indent)
		for i, cell := range row[:len(row)-1] {
			cell = plain(cell)
			text += p.painted(cell) + strings.Repeat(" ", widths[i]-width(cell)+2)
			column += widths[i] + 2
		}
		last := wrap(plain(row[len(row)-1]), screen-column)
		text += p.painted(strings.Join(last, "\n"+strings.Repeat(" ", column)))
		_, _ = fmt.Fprintln(p.w, strings.TrimRight(text, " "))
	}
}

// facts writes a label and its value on each line, leaving out those with no value.
func (p *printer) facts(indent string, labelsAndValues ...string) {
	var rows [][]string
	for i := 0; i < len(labelsAndValues); i += 2 {
		if labelsAndValues[i+1] != "" {
			rows = append(rows, labelsAndValues[i:i+2])
		}
	}
	p.table(indent, rows...)
}

func (p *printer) painted(cell string) string {
	if color := colors[cell]; p.color && color != "" {
		return "\x1b[" + color + "m" + cell + "\x1b[0m"
	}
	return cell
}

func width(text string) int { return utf8.RuneCountInString(text) }

// wrap breaks only at spaces, so that a path can be copied whole.
func wrap(text string, room int) []string {
	if room < narrowest {
		return []string{text}
	}
	var lines []string
	for word := range strings.SplitSeq(text, " ") {
		if last := len(lines) - 1; last >= 0 && width(lines[last])+1+width(word) <= room {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
