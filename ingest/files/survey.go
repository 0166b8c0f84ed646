package files

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	// surveyWindow is how far a pipe is read ahead.
	surveyWindow = 4 << 20
	// maxSummed is how many columns of numbers are added up if the stream reads none.
	maxSummed = 4
)

// doubt is why a table cannot be read without a guess. Its zero value is none.
type doubt struct {
	// through is the last line that it concerns.
	through int64
	err     error
}

// survey reads a table ahead of its import, for what no row shows by itself:
// how its numbers are written, and which of its rows are totals.
//
// A file is surveyed whole before any of it is sent, so an ambiguous one counts
// nothing. A pipe is surveyed a window at a time.
type survey struct {
	// columns are those that are read as numbers, and then those that look like numbers.
	columns []surveyed
	// summed is how many of them totals are told by.
	summed  int
	numbers sums
	totals  *totalFinder
	// guessing says that a column which the stream reads has yet to show its decimal mark.
	guessing bool

	// through is the last line read, and ended says that the text has no more.
	through int64
	ended   bool
	doubts  []doubt
	// joined is about lines that quotes may have joined by accident.
	joined doubt
}

type surveyed struct {
	*column
	*numberStyle
}

func newSurvey(t *table) *survey {
	s := &survey{guessing: t.Decimal == ""}
	for i := range t.columns {
		if c := &t.columns[i]; c.Number {
			c.style = new(numberStyle)
			s.columns = append(s.columns, surveyed{c, c.style})
		}
	}
	s.summed = len(s.columns)
	for i := len(t.columns) - 1; i >= 0; i-- { // reports put their figures last
		isText := func(row []string) bool {
			c := t.columns[i]
			return c.place < len(row) && !t.isMissing([]byte(row[c.place])) && !new(number).parse([]byte(row[c.place]))
		}
		if c := &t.columns[i]; !c.Number && !slices.ContainsFunc(t.layout.sample, isText) {
			s.columns = append(s.columns, surveyed{c, new(numberStyle)})
		}
	}
	if s.summed == 0 {
		s.summed, s.guessing = min(len(s.columns), maxSummed), false
	}
	s.numbers = newSums(s.summed)
	s.numbers.rows = 1
	s.totals = newTotalFinder(t.Totals, t.layout.sample, t.minCells, s.summed)
	for _, c := range s.columns[:s.summed] {
		if c.place < t.minCells {
			s.totals.filled[c.place] = false // a total has its numbers
		}
	}
	return s
}

// surveyFile surveys a table with a reader of its own.
func (f *File) surveyFile() error {
	second := &File{Input: f.Input, ctx: f.ctx, options: f.options}
	defer second.Close()
	if err := second.openParser(); err != nil {
		return err
	} else if second.table == nil || second.table.namesHash != f.table.namesHash {
		return errChanged
	}
	f.table.survey = newSurvey(f.table)
	f.table.survey.read(second.table, func() bool { return false })
	if err := second.text.err; err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// surveyAhead keeps the survey ahead of the reading, in a pipe or in a file that has grown.
func (t *table) surveyAhead(pipe bool) {
	if pipe && t.survey == nil {
		t.survey = newSurvey(t)
	}
	if t.survey == nil || t.taken < t.survey.through {
		return
	}
	t.lookAhead(func() {
		start, deadline := t.start, time.Now().Add(pipePatience)
		t.survey.read(t, func() bool { return t.start-start >= surveyWindow || t.paused(deadline) })
	})
}

// read surveys rows, at least one, until there are no more or enough says so.
func (s *survey) read(t *table, enough func() bool) {
	var r record
	err := t.next(&r)
	for ; err == nil; err = t.next(&r) {
		if len(r.raw) > 0 && !t.isComment(&r) {
			if d := t.eachRow(&r, func(line int64, row *cells) { s.add(t, line, row) }); d != nil {
				if s.joined.through = r.number; s.joined.err == nil {
					s.joined.err = fmt.Errorf("line %d: %w", r.number, d)
				}
			}
		}
		if enough() {
			break
		}
	}
	// The import itself will meet any other error, after the rows before it.
	s.through, s.ended = t.taken, errors.Is(err, io.EOF)
	s.settle(t, err == nil)
}

func (s *survey) add(t *table, line int64, row *cells) {
	columns := s.columns
	if !s.guessing {
		columns = columns[:s.summed]
	}
	clear(s.numbers.values)
	var n number
	guessing := false
	for i, c := range columns {
		if cell := row.cell(c.place); c.text && !c.Number || t.isMissing(cell) {
		} else if !n.parse(cell) {
			c.text = true
		} else if c.observe(line, c.column, cell, &n); i < s.summed {
			s.numbers.values[i] = n.approximate()
		}
		guessing = guessing || c.Number && c.shows[point].line+c.shows[comma].line == 0
	}
	if s.guessing = s.guessing && guessing; t.Totals != TotalsOff {
		s.totals.add(line, row, s.numbers)
	}
}

// settle draws the conclusions from the rows so far.
func (s *survey) settle(t *table, more bool) {
	s.totals.settle(more)
	s.doubts = append(s.doubts[:0], s.joined)
	file := marksShown{separator: t.separator}
	for _, c := range s.columns {
		for mark, shown := range c.shows {
			if shown.line > 0 && c.Number {
				file.counted[mark] = shown
			} else if shown.line > 0 && !c.text {
				file.others[mark] = shown
			}
		}
	}
	for _, c := range s.columns {
		if !c.Number {
			break
		} else if s.doubts = append(s.doubts, c.checkUnit()); t.Decimal == "" {
			s.doubts = append(s.doubts, c.settleMark(file))
		} else if t.Decimal == comma.String() {
			c.mark = comma
		}
	}
	s.doubts = slices.DeleteFunc(append(s.doubts, s.totals.doubt), func(d doubt) bool { return d.err == nil })
}

// doubtFrom returns a doubt about a line or any after it.
func (s *survey) doubtFrom(line int64) error {
	for _, d := range s.doubts {
		if d.through >= line {
			return d.err
		}
	}
	return nil
}
