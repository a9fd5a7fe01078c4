package config

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a file. Size, entries and depth also hold once its aliases are expanded.
const (
	MaxSize    = 1 << 20
	MaxEntries = 50_000
	MaxDepth   = 16
	// MaxKeys is for one mapping.
	MaxKeys      = 1000
	MaxKeyLength = 256
)

var (
	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	blankLine  = regexp.MustCompile(`(?m)^[ \t\x{a0}]+$`)
	oddSpace   = regexp.MustCompile(`(?m)^(?: *\t[ \t]*[^\s#]|[ -]*\x{a0}| *(?:- )?[\w.-]+:\x{a0})`)
	bareSecret = regexp.MustCompile(`[{,].*: *\$\{`)
	bareStar   = regexp.MustCompile(`timeTrigger: *[*@]`)
	quotedText = regexp.MustCompile(`"[^"]{3,}"`)
)

// readDocument turns a file's bytes into a tree, or reports why it cannot.
func readDocument(data []byte, r *report) *node {
	if len(data) > MaxSize {
		r.faultAt(0, "", "the file is past the limit of 1 MiB; attach policies to namespaces or globs, not table by table")
		return nil
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // bad bytes are replaced, never an error
	if bytes.IndexByte(data, 0) >= 0 {
		r.faultAt(0, "", "the file is not text in UTF-8; save it as UTF-8")
		return nil
	}
	text := blankLine.ReplaceAllString(lineEnds.Replace(string(data)), "")
	tokens := lexer.Tokenize(text)
	if !withinLimits(tokens, r) {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	var root *node
	if err == nil {
		root = onlyDocument(file, r)
	}
	// A tab or a no-break space is invisible, and the parser's error does not help to find it.
	if at := oddSpace.FindStringIndex(text); at != nil && (root == nil || !strings.Contains(text[at[0]:at[1]], "\t")) {
		r.faults = nil
		r.faultAt(1+strings.Count(text[:at[0]], "\n"), "", "this line has a tab or a no-break space where YAML needs plain spaces")
		return nil
	}
	if err != nil {
		syntaxFault(err, text, r)
	}
	return root
}

func onlyDocument(file *ast.File, r *report) *node {
	root := &node{line: 1}
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); directive || doc.Body == nil {
			continue
		}
		b := builder{report: r, anchors: map[string]*node{}}
		switch n := b.build(doc.Body); {
		case len(r.faults) > 0:
			return nil
		case n.kind != null && root.kind != null:
			r.faultAt(n.line, "", "a second YAML document starts here; expected one, so remove the --- above")
			return nil
		case n.kind != null:
			root = n
		}
	}
	return root
}

// syntaxFault reports the parser's message without its excerpt of the file, which might hold a secret.
func syntaxFault(err error, text string, r *report) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		r.faultAt(0, "", "not valid YAML")
		return
	}
	line := syntax.GetToken().Position.Line
	message := quotedText.ReplaceAllString(syntax.GetMessage(), "…")
	hint := "check the indentation, and put quotes around a value with : # * @ { or [ in it"
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		switch {
		case strings.HasPrefix(lines[line-1], "```"):
			hint = "this is a Markdown fence, so remove the line"
		case bareStar.MatchString(lines[line-1]):
			hint = `a timeTrigger that starts with * or @ needs quotes, as in "@daily"`
		case bareSecret.MatchString(lines[line-1]):
			hint = `inside { }, a reference needs quotes, as in "${env:NAME}"`
		}
	}
	r.faultAt(line, "", "not valid YAML (%s): %s", strings.Join(strings.Fields(message), " "), hint)
}

// withinLimits looks at tokens alone, because the parser's time grows with the square of depth and of width.
func withinLimits(tokens token.Tokens, r *report) bool {
	type block struct{ column, keys int }
	var blocks []block
	flow, entries := 0, 0
	for _, t := range tokens {
		column, keyLength := t.Position.Column, 0
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.CollectEntryType, token.AnchorType, token.TagType, token.DocumentHeaderType, token.DocumentEndType:
			entries++
		case token.MappingValueType, token.SequenceEntryType, token.MappingKeyType:
			isKey := t.Type == token.MappingValueType && t.Prev != nil
			if isKey {
				column, keyLength = t.Prev.Position.Column, len(t.Prev.Value)
			}
			if flow > 0 {
				break
			}
			entries++
			for len(blocks) > 0 && blocks[len(blocks)-1].column > column {
				blocks = blocks[:len(blocks)-1]
			}
			if len(blocks) == 0 || blocks[len(blocks)-1].column < column {
				blocks = append(blocks, block{column: column})
			}
			if isKey {
				blocks[len(blocks)-1].keys++
			}
		}
		switch line := t.Position.Line; {
		case flow+len(blocks) > MaxDepth:
			r.faultAt(line, "", "nesting is past the limit of %d levels", MaxDepth)
		case entries > MaxEntries:
			r.faultAt(line, "", "the file is past the limit of %d entries", MaxEntries)
		case keyLength > MaxKeyLength:
			r.faultAt(line, "", "a key is past the limit of %d bytes", MaxKeyLength)
		case len(blocks) > 0 && blocks[len(blocks)-1].keys > MaxKeys:
			r.faultAt(line, "", "a mapping is past the limit of %d keys", MaxKeys)
		default:
			continue
		}
		return false
	}
	return true
}
