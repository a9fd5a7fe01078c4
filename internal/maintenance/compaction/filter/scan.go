package filter

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	end tokenKind = iota
	word
	symbol
	numeral
	singleQuoted
	// doubleQuoted is a name to Trino and a text to Spark. Its place in a comparison settles which.
	doubleQuoted
	backticked
)

type token struct {
	kind tokenKind
	text string
	// at counts characters from 1.
	at int
}

var (
	bareForms = []struct {
		kind tokenKind
		form *regexp.Regexp
	}{
		{numeral, regexp.MustCompile(`^[-+]?(\d+(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?`)},
		{word, regexp.MustCompile(`^[\pL_][\pL\pM\pN_]*`)},
		{symbol, regexp.MustCompile(`^(<=|>=|<>|!=|==|[=<>(),.])`)},
	}
	quotes   = map[rune]tokenKind{'\'': singleQuoted, '"': doubleQuoted, '`': backticked}
	bareDate = regexp.MustCompile(`^\d{4}-\d\d-\d\d`)
)

func scan(text string) ([]token, error) {
	var tokens []token
	for at := 1; ; {
		first, width := utf8.DecodeRuneInString(text)
		if text == "" {
			return append(tokens, token{kind: end, at: at}), nil
		}
		if !unicode.IsSpace(first) {
			t, n, err := scanToken(text, first)
			if err != nil {
				return nil, fmt.Errorf("at character %d: %w", at, err)
			}
			t.at, width = at, n
			tokens = append(tokens, t)
		}
		at += utf8.RuneCountInString(text[:width])
		text = text[width:]
	}
}

// scanToken reads the token that text starts with, and says how many bytes it took.
func scanToken(text string, first rune) (token, int, error) {
	if kind, ok := quotes[first]; ok {
		mark := string(first)
		for i := 1; i < len(text); i++ {
			switch {
			case strings.HasPrefix(text[i:], mark+mark):
				i++
			case strings.HasPrefix(text[i:], mark):
				return token{kind: kind, text: strings.ReplaceAll(text[1:i], mark+mark, mark)}, i + 1, nil
			}
		}
		return token{}, 0, fmt.Errorf("this %s is not closed; to put one in a text, write it twice", mark)
	}
	if date := bareDate.FindString(text); date != "" {
		return token{}, 0, fmt.Errorf("a date needs quotes: write '%s'", date)
	}
	for _, bare := range bareForms {
		if found := bare.form.FindString(text); found != "" {
			return token{kind: bare.kind, text: found}, len(found), nil
		}
	}
	if strings.ContainsRune("‘’“”„", first) {
		return token{}, 0, fmt.Errorf("%c is a typographic quote: write '", first)
	}
	return token{}, 0, fmt.Errorf("unexpected %q; %s", first, subset)
}
