// Package event has what sources bring and what becomes of it: a [Record] holds
// JSON events, and an [Outcome] accounts for each.
//
// A [Scanner] checks an event's syntax and picks out its fields in one pass,
// and allocates nothing once it has seen the event's keys before. Values stay
// text: a number never passes through a float.
package event

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Limits on an event.
const (
	MaxSize  = 16 << 20
	MaxDepth = 128
	MaxItems = 1 << 18 // in the lists that rules read
)

// Kind is what a field holds.
type Kind uint8

const (
	Absent Kind = iota
	Null
	Text // a string, a number, true or false
	List
	Object
	InList  // the field's path leads through a list
	NotUTF8 // a string that is not valid text
	Invalid // a field that cannot be worked out
)

// Value is a field of the current event.
type Value struct {
	from, to int32 // in the event, the scanner's copies or, for a list, its items
	Kind     Kind
	copied   bool
}

// Missing reports whether the field is absent or null.
func (v Value) Missing() bool { return v.Kind <= Null }

// Empty reports whether the field is "".
func (v Value) Empty() bool { return v.from == v.to && v.Kind == Text }

// Paths are the fields to pick out of an object. Its zero value has none.
type Paths struct {
	slot     int // the index in Scanner.Values plus one, or zero for none
	below    []int
	children map[string]*Paths
}

// MaxPathParts is the most parts that a dotted path may have.
const MaxPathParts = 10

// Add asks for a field to be put in [Scanner.Values] at slot. A dot in the path
// reaches into an object, or is part of a key.
func (p *Paths) Add(path string, slot int) {
	p.below = append(p.below, slot)
	p.child(path).slot = slot + 1
	for i, c := range path {
		if c == '.' {
			p.child(path[:i]).Add(path[i+1:], slot)
		}
	}
}

func (p *Paths) child(key string) *Paths {
	if p.children == nil {
		p.children = map[string]*Paths{}
	}
	if p.children[key] == nil {
		p.children[key] = new(Paths)
	}
	return p.children[key]
}

// Scanner reads one event at a time. Values last until the next one.
type Scanner struct {
	// Values holds each field at its slot. The caller may use spare slots.
	Values []Value
	// Arrays counts the arrays of events that have been read, and ArrayItems their items.
	Arrays, ArrayItems int64

	// inArray is set while the rest of the record starts inside one.
	inArray bool

	data   []byte
	copies []byte
	items  []Value

	paths  *Paths
	root   *shape
	item   *member // stands for every item of a list
	shapes map[*Paths]*shape
	// entered caches the last result of shapeOf.
	entered *shape
	learned int

	errorAt int
	wanted  string
}

// NewScanner returns a scanner with the given number of slots.
func NewScanner(paths *Paths, slots int) *Scanner {
	s := &Scanner{Values: make([]Value, slots), paths: paths}
	s.forget()
	return s
}

// Start begins a record. It returns its JSON, without a byte-order mark or the
// schema registry's five-byte frame, and nothing for an empty array.
func (s *Scanner) Start(record []byte) []byte {
	if s.inArray = false; len(record) > 0 && record[0] == '{' {
		return record
	}
	return unwrap(record)
}

func unwrap(record []byte) []byte {
	if len(record) > 5 && record[0] == 0 {
		record = record[5:]
	}
	if len(record) >= 3 && string(record[:3]) == "\xef\xbb\xbf" {
		record = record[3:]
	}
	if record = record[skipSpace(record, 0):]; len(record) > 0 && record[0] == '[' {
		return skipEmptyArrays(record)
	}
	return record
}

// Next reads the first event of data, which is a record's JSON or the last call's
// rest, and returns its text and what follows it. After a syntax error, rest starts
// at an array's next item, or at the next line if that is plainly another event,
// and is empty otherwise.
func (s *Scanner) Next(data []byte) (text, rest []byte, err error) {
	clear(s.Values)
	s.data, s.copies, s.items = data, s.copies[:0], s.items[:0]
	if s.learned > maxLearned {
		s.forget()
	}
	var end int
	if data[0] == '{' {
		end = s.object(0, s.root, 1)
	} else if s.inArray || data[0] == '[' && holdsObject(data) {
		return s.nextItem(data)
	} else {
		end = s.fail(0, "a JSON object")
	}
	if end == len(data) {
		return data, nil, nil
	}
	if end > 0 {
		next := skipSpace(data, end)
		if next == len(data) || data[next] == '{' || bytes.IndexByte(data[end:next], '\n') >= 0 {
			return data[:end], skipEmptyArrays(data[next:]), nil
		}
		s.fail(next, "the end of the line")
	}
	err = s.syntaxError()
	if line := bytes.IndexByte(data, '\n'); line >= 0 && data[0] != '[' {
		next := skipSpace(data, line)
		if s.errorAt <= next && next < len(data) && data[next] == '{' && data[next-1] == '\n' {
			return data[:line], data[next:], err
		}
	}
	return data, nil, err
}

func (s *Scanner) syntaxError() error {
	if s.errorAt >= len(s.data) {
		return fmt.Errorf("the text ends where it needs %s", s.wanted)
	}
	return fmt.Errorf("byte %d is %q where the text needs %s", s.errorAt+1, s.data[s.errorAt:s.errorAt+1], s.wanted)
}

// Text returns a Text value's text, or an Object's JSON.
func (s *Scanner) Text(v Value) []byte {
	if v.copied {
		return s.copies[v.from:v.to]
	}
	return s.data[v.from:v.to]
}

// Items returns a List's items.
func (s *Scanner) Items(v Value) []Value { return s.items[v.from:v.to] }

// NewText returns a value that holds a copy of text.
func (s *Scanner) NewText(text []byte) Value {
	from := len(s.copies)
	s.copies = append(s.copies, text...)
	return Value{int32(from), int32(len(s.copies)), Text, true}
}

// NewList returns a value that holds a copy of items.
func (s *Scanner) NewList(items []Value) Value {
	from := len(s.items)
	s.items = append(s.items, items...)
	return Value{from: int32(from), to: int32(len(s.items)), Kind: List}
}

// Enter fills the slots of paths from a list's item. They are Invalid if the
// item is, and empty if it is any other value but an object.
func (s *Scanner) Enter(item Value, paths *Paths) {
	for _, slot := range paths.below {
		s.Values[slot] = Value{}
	}
	// Its syntax has been checked, so only the limit on items can fail it.
	if item.Kind == Invalid || item.Kind == Object && paths.below != nil && s.object(int(item.from), s.shapeOf(paths), 1) < 0 {
		for _, slot := range paths.below {
			s.Values[slot] = Value{Kind: Invalid}
		}
	}
}

// Keys returns dotted paths that recent events have had, or the items entered with paths, for "did you mean" hints.
func (s *Scanner) Keys(paths *Paths) []string {
	keys := map[string]bool{}
	var walk func(sh *shape, prefix []string)
	walk = func(sh *shape, prefix []string) {
		for _, m := range sh.members {
			path := append(slices.Clip(prefix), m.key)
			keys[strings.Join(path, ".")] = true
			if m.inner != nil && len(path) < 4 {
				walk(m.inner, path)
			}
		}
	}
	walk(s.shapeOf(paths), nil)
	return slices.Sorted(maps.Keys(keys))
}
