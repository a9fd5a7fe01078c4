// Package filter parses the small SQL subset of a compaction's `where`, once for both engines.
package filter

import "strings"

// Expr is one of And, Or, Not, Compare, In and IsNull.
// NOT IN and IS NOT NULL are a Not, and BETWEEN is an And of two Compares.
type Expr interface {
	write(b *strings.Builder, quote func(string) string)
}

// And holds when all of its two or more terms do.
type And []Expr

// Or holds when any of its two or more terms does.
type Or []Expr

// Not is SQL's NOT.
type Not struct{ Expr Expr }

// Compare is a column against a value. The column is always on the left.
type Compare struct {
	Column Column
	Op     Op
	Value  Literal
}

// In holds when the column equals one of the values.
type In struct {
	Column Column
	Values []Literal
}

// IsNull holds when the column is null.
type IsNull struct{ Column Column }

// Column is a path of field names, as they were typed. It has one part unless the field is nested.
type Column []string

// Name is the path joined by dots, as an Iceberg schema indexes it.
func (c Column) Name() string { return strings.Join(c, ".") }

// Op is a comparison.
type Op string

// The comparisons.
const (
	Eq Op = "="
	Ne Op = "!="
	Lt Op = "<"
	Le Op = "<="
	Gt Op = ">"
	Ge Op = ">="
)

// Kind is how a literal was written. The column's type decides what it means.
type Kind string

// The kinds of literal.
const (
	String    Kind = "string"
	Number    Kind = "number"
	Bool      Kind = "boolean"
	Date      Kind = "date"
	Timestamp Kind = "timestamp"
)

// Literal is a value, never null.
type Literal struct {
	Kind Kind
	// Text has no quotes or escapes. A Number is a decimal, perhaps with an exponent; a Bool is true or false;
	// a Date is 2006-01-02; a Timestamp is 2006-01-02T15:04:05, then any fraction and any offset, as in RFC 3339.
	Text string
}

// Format writes an expression so that Parse reads it back.
func Format(e Expr) string { return format(e, strings.NewReplacer(`'`, `''`)) }

// SparkSQL writes an expression in Spark's dialect, where a backslash escapes. Every name and text is quoted.
func SparkSQL(e Expr) string {
	// Spark substitutes ${…} in a statement before it parses it, so a $ is written as its code.
	return format(e, strings.NewReplacer(`\`, `\\`, `'`, `\'`, `$`, `\u0024`))
}

func format(e Expr, escape *strings.Replacer) string {
	var b strings.Builder
	e.write(&b, func(text string) string { return "'" + escape.Replace(text) + "'" })
	return b.String()
}

func (e And) write(b *strings.Builder, quote func(string) string) { writeTerms(b, e, " AND ", quote) }
func (e Or) write(b *strings.Builder, quote func(string) string)  { writeTerms(b, e, " OR ", quote) }

func (e Not) write(b *strings.Builder, quote func(string) string) {
	b.WriteString("NOT ")
	writeTerms(b, []Expr{e.Expr}, "", quote)
}

func writeTerms(b *strings.Builder, terms []Expr, between string, quote func(string) string) {
	for i, term := range terms {
		if i > 0 {
			b.WriteString(between)
		}
		switch term.(type) {
		case And, Or:
			b.WriteString("(")
			term.write(b, quote)
			b.WriteString(")")
		default:
			term.write(b, quote)
		}
	}
}

func (e Compare) write(b *strings.Builder, quote func(string) string) {
	b.WriteString(e.Column.quoted() + " " + string(e.Op) + " " + e.Value.sql(quote))
}

func (e In) write(b *strings.Builder, quote func(string) string) {
	values := make([]string, len(e.Values))
	for i, v := range e.Values {
		values[i] = v.sql(quote)
	}
	b.WriteString(e.Column.quoted() + " IN (" + strings.Join(values, ", ") + ")")
}

func (e IsNull) write(b *strings.Builder, _ func(string) string) {
	b.WriteString(e.Column.quoted() + " IS NULL")
}

func (c Column) quoted() string {
	parts := make([]string, len(c))
	for i, part := range c {
		parts[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(parts, ".")
}

func (l Literal) sql(quote func(string) string) string {
	switch l.Kind {
	case Number, Bool:
		return l.Text
	case Date, Timestamp:
		return strings.ToUpper(string(l.Kind)) + " " + quote(l.Text)
	default:
		return quote(l.Text)
	}
}
