package shell

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"counterd/base/suggest"
	"counterd/internal/shell/syntax"
)

// arguments hands a command its arguments in order. It keeps the first fault,
// and gives zero values from then on, so a command reads straight through.
type arguments struct {
	statement syntax.Statement
	rest      []syntax.Value
	tableName string
	ignored   []string // settings that only tune HBase
	err       error
}

func (a *arguments) fail(at syntax.Place, format string, args ...any) {
	if a.err == nil {
		a.err = at.Errorf(format, args...)
	}
}

func (a *arguments) finish() error {
	if a.more() {
		a.fail(a.rest[0].At, "too many arguments for %s", a.statement.Name)
	}
	return a.err
}

func (a *arguments) more() bool { return len(a.rest) > 0 }

func (a *arguments) nextIs(kind syntax.Kind) bool { return a.more() && a.rest[0].Kind == kind }

// next takes an argument that must be there.
func (a *arguments) next(what string) syntax.Value {
	if !a.more() {
		a.fail(a.statement.At, "%s needs %s", a.statement.Name, what)
		return syntax.Value{At: a.statement.At}
	}
	value := a.rest[0]
	a.rest = a.rest[1:]
	return value
}

func (a *arguments) table() string {
	a.tableName = strings.TrimPrefix(a.text(a.next("a table")), "default:")
	return a.tableName
}

func (a *arguments) row() []byte {
	value := a.next("a row")
	row := a.text(value)
	if row == "" {
		a.fail(value.At, "a row key cannot be empty")
	}
	return []byte(row)
}

// cell takes a column. A family alone stands for its empty qualifier.
func (a *arguments) cell() string {
	column := a.text(a.next("a column"))
	if !strings.Contains(column, ":") {
		column += ":"
	}
	return column
}

// text accepts what Ruby would turn into text: even a number is stored so.
func (a *arguments) text(value syntax.Value) string {
	switch value.Kind {
	case syntax.Constant:
		a.fail(value.At, "%.40s is not in quotes, and this shell has no variables", value.Text)
	case syntax.List, syntax.Hash, syntax.Nil:
		a.fail(value.At, "expected a string in quotes")
	}
	return value.Text
}

func (a *arguments) integer(value syntax.Value) int64 {
	n, err := strconv.ParseInt(value.Text, 10, 64)
	if err != nil {
		a.fail(value.At, "expected a whole number that fits in 64 bits")
	}
	return n
}

func (a *arguments) boolean(value syntax.Value) bool {
	if !strings.EqualFold(value.Text, "true") && !strings.EqualFold(value.Text, "false") {
		a.fail(value.At, "expected true or false")
	}
	return strings.EqualFold(value.Text, "true")
}

// items treats a single value as a list of one.
func items(value syntax.Value) []syntax.Value {
	if value.Kind == syntax.List {
		return value.Items
	}
	return []syntax.Value{value}
}

// settings says what to do with each key of a hash.
type settings map[string]func(syntax.Pair)

// options reads the hashes that end a statement.
func (a *arguments) options(known settings) {
	for a.nextIs(syntax.Hash) {
		a.apply(a.next("options"), known)
	}
}

func (a *arguments) apply(hash syntax.Value, known settings) {
	for _, pair := range hash.Pairs {
		// A table's coprocessors are numbered: coprocessor$1.
		key, _, _ := strings.Cut(strings.ToUpper(pair.Key.Text), "$")
		if set := known[key]; set != nil {
			set(pair)
		} else {
			hint := suggest.Hint(key, slices.Sorted(maps.Keys(known)))
			a.fail(pair.Key.At, "%s has no setting %.40s; %s", a.statement.Name, pair.Key.Text, hint)
		}
	}
}

// ignoring adds keys that only tune HBase.
func (a *arguments) ignoring(known settings, keys ...string) settings {
	for _, key := range keys {
		known[key] = func(syntax.Pair) { a.ignore(key) }
	}
	return known
}

func (a *arguments) ignore(key string) {
	if !slices.Contains(a.ignored, key) {
		a.ignored = append(a.ignored, key)
	}
}

// refusing handles a setting that cannot be honoured, unless it has one of the harmless values.
func (a *arguments) refusing(reason string, harmless ...string) func(syntax.Pair) {
	return func(pair syntax.Pair) {
		if !slices.Contains(harmless, strings.ToLower(pair.Value.Text)) {
			setting := pair.Key.Text
			if len(harmless) > 0 {
				setting += " other than " + harmless[0]
			}
			a.fail(pair.Key.At, "%s is not supported: %s", setting, reason)
		}
	}
}

// Reasons for refusing a setting.
const (
	oneVersion = "counterd keeps one version of a cell"
	noLabels   = "cells have no visibility labels; access is by token"
)
