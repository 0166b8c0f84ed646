package scan

import (
	"context"
	"slices"
	"strings"

	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/engine"
)

// Filter passes the cells for which every part that is set holds.
type Filter struct {
	All, Any                      []*Filter
	Row, Family, Qualifier, Value *Match
	Column                        *ColumnMatch
}

// ColumnMatch passes whole rows by the value of one column, whether or not the
// scan returns that column.
type ColumnMatch struct {
	Column string // family:qualifier
	Value  Match
	// Required drops the rows that lack the column.
	Required bool
}

// verdict is what a filter says of all the cells of a row.
type verdict uint8

const (
	no verdict = iota
	depends
	yes
)

// node is a compiled filter: a test of the row, a test of the cell, or a list of children.
type node struct {
	onRow    func(row []byte) (bool, error)
	onCell   func(*engine.Cell) bool
	children []*node
	any      bool // OR rather than AND

	ranges  rowRanges // no row outside these can pass; its parent takes them over
	verdict verdict   // on the current row
}

// decide runs the tests on the row, once for all its cells.
func (n *node) decide(row []byte) (verdict, error) {
	switch {
	case n.onCell != nil:
		n.verdict = depends
	case n.onRow != nil:
		passed, err := n.onRow(row)
		if n.verdict = no; passed {
			n.verdict = yes
		}
		return n.verdict, err
	default:
		neutral, final := yes, no
		if n.any {
			neutral, final = no, yes
		}
		n.verdict = neutral
		for _, child := range n.children {
			v, err := child.decide(row)
			if v != neutral {
				n.verdict = v
			}
			if v == final || err != nil {
				return n.verdict, err
			}
		}
	}
	return n.verdict, nil
}

// passes tests a cell of the row that was last decided.
func (n *node) passes(cell *engine.Cell) bool {
	if n.verdict != depends {
		return n.verdict == yes
	}
	if n.onCell != nil {
		return n.onCell(cell)
	}
	for _, child := range n.children {
		if child.passes(cell) == n.any {
			return n.any
		}
	}
	return !n.any
}

// compiler checks a filter against its table and the limits.
type compiler struct {
	ctx        context.Context
	view       *engine.View
	table      *engine.Table
	parts      int
	regexBytes int
}

func (c *compiler) reserve(bytes int) error { return memory.From(c.ctx).Grow(c.ctx, int64(bytes)) }

func (c *compiler) compile(f *Filter, depth int) (*node, error) {
	all := &node{ranges: allRows}
	if f == nil {
		return all, nil
	}
	if c.parts++; c.parts > MaxFilterParts || depth > MaxFilterDepth {
		return nil, fault.Limit.Errorf("the filter is over the limit of %d parts, nested %d deep", MaxFilterParts, MaxFilterDepth)
	}
	if err := c.reserve(partMemory); err != nil {
		return nil, err
	}
	tests, err := c.tests(f)
	if err != nil {
		return nil, err
	}
	either := &node{any: true}
	for i, part := range slices.Concat(f.All, f.Any) {
		child, err := c.compile(part, depth+1)
		if err != nil {
			return nil, err
		}
		if i < len(f.All) {
			tests = append(tests, child)
		} else {
			either.children = append(either.children, child)
			either.ranges, child.ranges = append(either.ranges, child.ranges...), nil
		}
	}
	if len(f.Any) > 0 {
		either.ranges = union(either.ranges)
		tests = append(tests, either)
	}
	if len(tests) == 1 {
		return tests[0], nil
	}
	for _, test := range tests {
		all.ranges, test.ranges = all.ranges.intersect(test.ranges), nil
	}
	all.children = tests
	return all, nil
}

// tests compiles a filter's own matches.
func (c *compiler) tests(f *Filter) (tests []*node, err error) {
	onCell := func(test func(*engine.Cell) bool) { tests = append(tests, &node{onCell: test, ranges: allRows}) }
	if f.Row != nil {
		match, err := c.bytesTest(f.Row)
		if err != nil {
			return nil, err
		}
		tests = append(tests, &node{onRow: func(row []byte) (bool, error) { return match(row), nil }, ranges: f.Row.ranges()})
	}
	if f.Family != nil {
		match, err := c.bytesTest(f.Family)
		if err != nil {
			return nil, err
		}
		var name []byte
		onCell(func(cell *engine.Cell) bool {
			name = append(name[:0], cell.Family.Name...)
			return match(name)
		})
	}
	if f.Qualifier != nil {
		match, err := c.bytesTest(f.Qualifier)
		if err != nil {
			return nil, err
		}
		onCell(func(cell *engine.Cell) bool { return match(cell.Qualifier) })
	}
	if f.Value != nil {
		match, err := c.valueTest(f.Value)
		if err != nil {
			return nil, err
		}
		onCell(func(cell *engine.Cell) bool { return match(cell.Value) })
	}
	if f.Column != nil {
		test, err := c.columnTest(f.Column)
		return append(tests, &node{onRow: test, ranges: allRows}), err
	}
	return tests, nil
}

// columnTest looks its cell up, since waiting for the cursor to reach it would mean holding the row.
func (c *compiler) columnTest(m *ColumnMatch) (func(row []byte) (bool, error), error) {
	name, qualifier, isCell := strings.Cut(m.Column, ":")
	if !isCell {
		return nil, fault.Invalid.Errorf("the filter's column %.100q must be family:qualifier", m.Column)
	}
	family, err := c.table.Family(name)
	if err != nil {
		return nil, err
	}
	match, err := c.valueTest(&m.Value)
	return func(row []byte) (bool, error) {
		value, _, err := c.view.Get(c.table, string(row), family, qualifier)
		if value.Kind == 0 {
			return !m.Required, err
		}
		return match(value), err
	}, err
}
