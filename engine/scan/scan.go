// Package scan reads the cells of a table that meet some conditions, in order.
//
// A scan holds one cell at a time, however wide a row is. It seeks over the
// rows that its bounds, its prefixes or its filter's tests on the row key rule
// out, and over long runs of columns that it was not asked for.
package scan

import (
	"bytes"
	"context"
	"errors"
	"math"

	"counterd/base/fault"
	"counterd/engine"
)

// Limits on a [Spec].
const (
	MaxPrefixes    = 100_000
	MaxColumns     = 100_000
	MaxFilterParts = 10_000
	MaxFilterDepth = 32
	MaxRegexBytes  = 8 << 10 // of all the regular expressions in a filter
)

// Spec says what to read. The zero Spec reads everything.
type Spec struct {
	// Start is inclusive, Stop exclusive, and an empty one open. In a reversed
	// scan Start is the high bound.
	Start, Stop string
	// Prefixes, if there are any, keeps the rows that start with one of them.
	Prefixes []string
	// Except leaves out row ranges, each from [0] up to [1], which is not empty.
	Except [][2]string
	// Columns, if there are any, are families and family:qualifier pairs.
	Columns []string
	// MinTime <= a cell's time < MaxTime, in Unix milliseconds.
	MinTime int64
	MaxTime *int64
	Filter  *Filter

	// Reversed turns the order of rows, but not that of a row's cells.
	Reversed bool
	// Limit, if above zero, counts rows that have a cell to return.
	Limit int64
	// FirstCellOnly returns one cell of each row.
	FirstCellOnly bool
	// After leaves out what comes up to this place in the scan's order.
	After *Position
}

// Visit is given each cell, which is valid during the call, and whether it is
// the first of its row. If it returns an error the scan ends with that error,
// without another use of the view.
type Visit func(cell *engine.Cell, startsRow bool) error

// Run visits the cells that spec selects, and returns how many rows they were in.
// It adds what the compiled spec takes to the context's memory reservation.
func Run(ctx context.Context, view *engine.View, table *engine.Table, spec Spec, visit Visit) (rows int64, err error) {
	s := &scanner{Spec: spec, ctx: ctx, table: table, visit: visit, lastTime: math.MaxInt64}
	ranges, err := s.prepare(view)
	if err != nil {
		return 0, err
	}
	if s.cursor, err = view.Cursor(table); err != nil {
		return 0, err
	}
	defer s.cursor.Close()
	for i := range ranges {
		if spec.Reversed {
			i = len(ranges) - 1 - i
		}
		s.cursor.Within([]byte(ranges[i].start), []byte(ranges[i].end))
		if spec.Reversed {
			s.backward()
		} else {
			s.forward()
		}
		if s.end(s.cursor.Err()); s.err != nil {
			break
		}
	}
	if errors.Is(s.err, errLimit) {
		return s.rows, nil
	}
	return s.rows, s.err
}

const (
	// stepsPerSeek is about how many steps to the next cell cost as much as a seek.
	stepsPerSeek = 8
	// cellsPerCheck keeps a scan that returns nothing quick to cancel.
	cellsPerCheck = 256
)

var errLimit = errors.New("the limit is reached")

type scanner struct {
	Spec
	ctx      context.Context
	table    *engine.Table
	visit    Visit
	columns  columnSet
	filter   *node
	lastTime int64

	cursor *engine.Cursor
	row    []byte // the one being read
	rows   int64
	steps  uint
	err    error // why the scan has ended
}

func (s *scanner) prepare(view *engine.View) (ranges rowRanges, err error) {
	switch {
	case s.Limit < 0:
		return nil, fault.Invalid.Errorf("the limit %d is negative", s.Limit)
	case s.MaxTime != nil && *s.MaxTime < s.MinTime:
		return nil, fault.Invalid.Errorf("the time range ends at %d, before it starts at %d", *s.MaxTime, s.MinTime)
	case len(s.Prefixes) > MaxPrefixes:
		return nil, fault.Limit.Errorf("%d prefixes are over the limit of %d", len(s.Prefixes), MaxPrefixes)
	case s.MaxTime != nil:
		s.lastTime = max(*s.MaxTime, 0) - 1
	}
	compiler := compiler{ctx: s.ctx, view: view, table: s.table}
	if err := compiler.reserve(s.listMemory()); err != nil {
		return nil, err
	}
	if s.columns, err = newColumnSet(s.table, s.Columns); err != nil {
		return nil, err
	}
	if s.filter, err = compiler.compile(s.Filter, 0); err != nil {
		return nil, err
	}
	return s.Spec.ranges().intersect(s.filter.ranges), nil
}

// end keeps the first reason to end the scan.
func (s *scanner) end(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *scanner) forward() {
	for more := s.cursor.First(); more && s.err == nil; {
		more = s.readRow()
	}
}

// backward reads each row forwards, so that none has to be held in memory.
func (s *scanner) backward() {
	for more := s.cursor.Last(); more; more = s.err == nil && s.cursor.SeekBefore(s.row) {
		s.row = append(s.row[:0], s.cursor.Row...)
		if s.cursor.SeekRow(s.row) {
			s.readRow()
		}
	}
}

// readRow starts on a row's first cell. It reports whether it has left the
// cursor on that of the next row.
func (s *scanner) readRow() (more bool) {
	s.row = append(s.row[:0], s.cursor.Row...)
	verdict, err := s.filter.decide(s.row)
	if s.end(err); !s.proceed() {
		return false
	}
	if verdict == no {
		return s.leaveRow()
	}
	more = true
	if s.After != nil && s.After.Column != "" && s.After.Row == string(s.row) {
		more = s.seekAfter(s.After.Column)
	}
	cell, found, unwanted := &s.cursor.Cell, false, 0
	for more && bytes.Equal(cell.Row, s.row) && s.proceed() {
		if !s.columns.has(cell) {
			if unwanted++; unwanted < stepsPerSeek {
				more = s.cursor.Next()
			} else {
				more, unwanted = s.seekColumn(s.columns.after(cell)), 0
			}
			continue
		}
		if s.MinTime <= cell.Time && cell.Time <= s.lastTime && s.filter.passes(cell) {
			if s.end(s.visit(cell, !found)); s.err != nil {
				return false
			}
			if found = true; s.FirstCellOnly {
				more = s.leaveRow()
				break
			}
		}
		more, unwanted = s.cursor.Next(), 0
	}
	if found {
		if s.rows++; s.rows == s.Limit {
			s.end(s.cursor.Err())
			s.end(errLimit)
		}
	}
	return more
}

func (s *scanner) proceed() bool {
	if s.steps%cellsPerCheck == 0 {
		s.end(s.ctx.Err())
	}
	s.steps++
	return s.err == nil
}

func (s *scanner) leaveRow() bool {
	for range stepsPerSeek {
		if more := s.cursor.Next(); !more || !bytes.Equal(s.cursor.Row, s.row) {
			return more
		}
	}
	return s.seekColumn(nil, "")
}

// seekColumn moves on within the row or, given no family, to the next row.
func (s *scanner) seekColumn(family *engine.Family, qualifier string) bool {
	if family == nil {
		return s.cursor.SeekRow(append(s.row, 0))
	}
	return s.cursor.SeekCell(s.row, family, qualifier)
}

// seekAfter moves past a column, whose family may have been dropped since.
func (s *scanner) seekAfter(column string) bool {
	name, qualifier := engine.SplitColumn(column)
	for i := range s.table.Families {
		switch family := &s.table.Families[i]; {
		case family.Name == name:
			return s.seekColumn(family, qualifier+"\x00")
		case family.Name > name:
			return s.seekColumn(family, "")
		}
	}
	return s.seekColumn(nil, "")
}
