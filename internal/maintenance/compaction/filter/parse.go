package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The limits on an expression.
const (
	MaxLength = 16 << 10
	MaxDepth  = 32
)

const subset = "a filter may use only comparisons of a column with a value, IN, BETWEEN, IS NULL, AND, OR and NOT"

var (
	ops      = map[string]Op{"=": Eq, "==": Eq, "!=": Ne, "<>": Ne, "<": Lt, "<=": Le, ">": Gt, ">=": Ge}
	mirrored = map[Op]Op{Eq: Eq, Ne: Ne, Lt: Gt, Le: Ge, Gt: Lt, Ge: Le}
	reserved = []string{"AND", "OR", "NOT", "IN", "IS", "NULL", "BETWEEN", "TRUE", "FALSE"}
)

// Parse reads a filter. Keywords are in any case. A backslash in a text is an ordinary character.
func Parse(text string) (Expr, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("the filter is %d bytes long, and the limit is %d", len(text), MaxLength)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the filter is not UTF-8")
	}
	tokens, err := scan(text)
	if err != nil {
		return nil, err
	}
	p := &parser{tokens: tokens}
	e := p.or(0)
	if p.peek().kind != end {
		p.fail("AND, OR or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return e, nil
}

// parser keeps its first error. After one it sees only the end, so every rule returns.
type parser struct {
	tokens []token
	err    error
}

func (p *parser) peek() token {
	if p.err != nil {
		return token{kind: end}
	}
	return p.tokens[0]
}

func (p *parser) next() token {
	t := p.peek()
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

// take consumes a keyword or a symbol, if it is next.
func (p *parser) take(text string) bool {
	t := p.peek()
	if (t.kind != word && t.kind != symbol) || !strings.EqualFold(t.text, text) {
		return false
	}
	p.next()
	return true
}

func (p *parser) need(text string) {
	if !p.take(text) {
		p.fail(text)
	}
}

func (p *parser) fail(expected string) {
	t, found := p.peek(), "the end"
	if t.kind != end {
		found = fmt.Sprintf("%.40q", t.text)
	}
	if p.err == nil {
		p.err = fmt.Errorf("at character %d: expected %s, found %s", t.at, expected, found)
	}
}

func (p *parser) or(depth int) Expr {
	terms := Or{p.and(depth)}
	for p.take("OR") {
		terms = append(terms, p.and(depth))
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return terms
}

func (p *parser) and(depth int) Expr {
	terms := And{p.term(depth)}
	for p.take("AND") {
		terms = append(terms, p.term(depth))
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return terms
}

func (p *parser) term(depth int) Expr {
	switch {
	case depth > MaxDepth:
		p.fail(fmt.Sprintf("at most %d levels of nesting", MaxDepth))
		return nil
	case p.take("NOT"):
		return Not{p.term(depth + 1)}
	case p.take("("):
		e := p.or(depth + 1)
		p.need(")")
		return e
	case p.atLiteral():
		value, op := p.literal(), p.op()
		return Compare{p.column(), mirrored[op], value}
	}
	return p.predicate(p.column())
}

func (p *parser) predicate(column Column) Expr {
	var e Expr
	is := p.take("IS")
	negated := p.take("NOT")
	switch {
	case is:
		p.need("NULL")
		e = IsNull{column}
	case p.take("IN"):
		p.need("(")
		values := []Literal{p.literal()}
		for p.take(",") {
			values = append(values, p.literal())
		}
		p.need(")")
		e = In{column, values}
	case p.take("BETWEEN"):
		low := p.literal()
		p.need("AND")
		e = And{Compare{column, Ge, low}, Compare{column, Le, p.literal()}}
	case negated:
		p.fail("IN or BETWEEN")
	default:
		e = Compare{column, p.op(), p.literal()}
	}
	if negated {
		return Not{e}
	}
	return e
}

func (p *parser) op() Op {
	t := p.peek()
	if t.kind != symbol || ops[t.text] == "" {
		p.fail("a comparison, IN, BETWEEN or IS NULL (there are no functions, arithmetic or LIKE)")
	}
	return ops[p.next().text]
}

func (p *parser) column() Column {
	var column Column
	for more := true; more; more = p.take(".") {
		t := p.peek()
		bare := t.kind == word && !slices.Contains(reserved, strings.ToUpper(t.text))
		quoted := (t.kind == backticked || t.kind == doubleQuoted) && t.text != "" && !strings.Contains(t.text, "${")
		if !bare && !quoted {
			p.fail("a column")
		}
		column = append(column, p.next().text)
	}
	return column
}

// atLiteral reports whether what comes next can only be a value. A column may be called date or timestamp.
func (p *parser) atLiteral() bool {
	t := p.peek()
	if t.kind != word {
		return t.kind == numeral || t.kind == singleQuoted
	}
	kind := Kind(strings.ToLower(t.text))
	return kind == "true" || kind == "false" || (kind == Date || kind == Timestamp) && p.tokens[1].kind == singleQuoted
}

func (p *parser) literal() Literal {
	t := p.peek()
	switch {
	case t.kind == numeral:
		return Literal{Number, strings.TrimPrefix(p.next().text, "+")}
	case t.kind == singleQuoted || t.kind == doubleQuoted:
		return Literal{String, p.next().text}
	case t.kind == word && strings.EqualFold(t.text, "NULL"):
		p.fail("a value (to test for null, write IS NULL)")
	case !p.atLiteral():
		p.fail("a number, TRUE, FALSE or a text in single quotes")
	case p.take("DATE"):
		return p.moment(Date, p.peek().text, "a date such as '2026-03-02'", time.DateOnly)
	case p.take("TIMESTAMP"):
		text := strings.Replace(p.peek().text, " ", "T", 1)
		if len(text) == len(time.DateOnly) {
			text += "T00:00:00"
		}
		return p.moment(Timestamp, text, "a time such as '2026-03-02 09:15:00'", "2006-01-02T15:04:05", time.RFC3339)
	default:
		return Literal{Bool, strings.ToLower(p.next().text)}
	}
	return Literal{}
}

func (p *parser) moment(kind Kind, text, expected string, layouts ...string) Literal {
	if !slices.ContainsFunc(layouts, func(layout string) bool {
		_, err := time.Parse(layout, text)
		return err == nil
	}) {
		p.fail(expected)
	}
	p.next()
	return Literal{kind, text}
}
