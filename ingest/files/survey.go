package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	// surveyWholeSize is the size up to which every file is surveyed whole. An archive holds about 8 times its own.
	surveyWholeSize = 16 << 20
	// surveyWindow is the memory for a pipe's first window. Others are smaller, to keep the server fed.
	surveyWindow = 8 << 20
	// maxSummed is how many columns of numbers are added up if the stream reads none.
	maxSummed = 4
)

// ambiguity is a reason why a table cannot be read without guessing. The zero value means none.
type ambiguity struct {
	// through is the last line that it concerns.
	through int64
	err     error
}

// survey reads a table ahead of its import, for what no row shows by itself:
// how its numbers are written, and which of its rows are totals.
//
// A file is surveyed whole before any of it is sent, so an ambiguous one counts nothing. A
// pipe can only be surveyed a window at a time. A large file is too, until a window is not
// plain (see isPlain): a whole extra pass would leave the server idle, and make the import of
// an ordinary log take 50% longer.
type survey struct {
	// columns are those that are read as numbers, and then those that look like numbers.
	columns []surveyed
	// summed is how many of those columns are added up to recognise total rows.
	summed  int
	numbers sums
	totals  *totalFinder
	// guessing says that a column which the stream reads has yet to show its decimal mark.
	guessing bool

	// through is the last line read, and ended says that the text has no more.
	through     int64
	ended       bool
	ambiguities []ambiguity
	// joined reports lines that stray quotes may have joined into one row.
	joined ambiguity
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
	// A first row with a blank may be a summary. Only columns that add up reveal that, and the
	// stream may read none of those (only reach or rates), so more columns are summed.
	if len(t.layout.sample) > 0 && slices.Contains(t.layout.sample[0], "") {
		s.summed = min(len(s.columns), s.summed+maxSummed)
	}
	s.numbers = newSums(s.summed)
	s.numbers.rows = 1
	s.totals = newTotalFinder(t.Totals, t.layout.sample, t.minCells, s.summed)
	for _, c := range s.columns[:s.summed] {
		if c.place < t.minCells {
			s.totals.examined = slices.DeleteFunc(s.totals.examined, func(place int) bool { return c.Number && place == c.place })
			s.totals.filled[c.place] = false // a total has its numbers
		}
	}
	return s
}

// surveyFile surveys a whole table, with a reader of its own.
func (f *File) surveyFile() error {
	second := &File{Input: f.Input, ctx: f.ctx, options: f.options}
	defer second.Close()
	if err := second.openParser(); err != nil {
		return err
	} else if second.table == nil || second.table.namesHash != f.table.namesHash {
		return errChanged
	}
	f.table.survey = newSurvey(f.table)
	f.table.survey.read(second.table, func(*record) progress { return reading })
	if err := second.text.err; err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// surveyAhead keeps a survey by windows ahead of the reading. A file that has
// grown since its survey needs that too.
func (f *File) surveyAhead() {
	t, window := f.table, surveyWindow/32
	if t.survey == nil && f.byWindows {
		if t.survey = newSurvey(t); f.Pipe {
			window = surveyWindow
		}
	}
	s := t.survey
	if s == nil || t.taken < s.through || !t.queue.isEmpty() {
		return
	}
	t.queue.reset()
	deadline := time.Now().Add(pipeWait)
	s.read(t, func(r *record) progress {
		if len(r.raw) > 0 {
			t.queue.push(r, &t.cells)
		}
		// A window ends, if it can, where the next row cannot change what the last one is.
		if size := t.queue.size(); size >= 2*surveyWindow || size >= window && s.totals.run.rows > 0 && len(bytes.TrimLeft(t.rest(), space)) > 0 {
			return cut
		} else if t.pipe != nil && t.paused(deadline) {
			return paused
		}
		return reading
	})
	if f.byWindows && !f.Pipe && !s.ended && !s.isPlain() {
		t.survey, f.byWindows = nil, false
	}
}

// progress is whether a survey goes on reading and, if not, what may follow.
type progress int

const (
	reading progress = iota
	cut              // more rows follow
	paused           // more may
	ended
)

// read surveys rows, at least one, until there are no more or check says so.
func (s *survey) read(t *table, check func(*record) progress) {
	var r record
	add := func(line int64, row *cells) { s.add(t, line, row) }
	state := reading
	for state == reading {
		if err := t.next(&r); err != nil {
			// The import itself will meet any other error, after the rows before it.
			state, s.ended = ended, errors.Is(err, io.EOF)
			break
		}
		if len(r.raw) > 0 && !t.isComment(&r, &t.cells) {
			if err := t.eachRow(&r, &t.cells, add); err != nil {
				s.joined = ambiguity{r.number, cmp.Or(s.joined.err, fmt.Errorf("line %d: %w", r.number, err))}
			}
		}
		state = check(&r)
	}
	s.through = t.taken
	s.conclude(t, state)
}

// isPlain reports whether the rows so far have no totals, units or ambiguous numbers, so that
// later rows cannot change how they are read.
func (s *survey) isPlain() bool {
	return len(s.ambiguities)+len(s.totals.lines) == 0 && !s.totals.undecided && !slices.ContainsFunc(s.columns, func(c surveyed) bool {
		return c.Number && (c.unit != "" || c.relied && !c.showsMark())
	})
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
		switch cell := row.cell(c.place); {
		case c.text && !c.Number, t.isMissing(cell):
		case !n.parse(cell):
			c.text = true
		default:
			if c.observe(line, c.column, cell, &n); i < s.summed {
				n.approximate(&s.numbers.values[i])
			}
		}
		guessing = guessing || c.Number && !c.showsMark()
	}
	if s.guessing = s.guessing && guessing; t.Totals != TotalsOff {
		s.totals.add(line, row, s.numbers)
	}
}

// conclude decides the totals and number styles from the rows so far.
func (s *survey) conclude(t *table, state progress) {
	s.totals.conclude(state)
	s.ambiguities = append(s.ambiguities[:0], s.joined)
	file := markEvidence{separator: t.separator}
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
		} else if s.ambiguities = append(s.ambiguities, c.checkUnit()); t.Decimal == "" {
			s.ambiguities = append(s.ambiguities, c.chooseMark(file))
		} else if t.Decimal == comma.String() {
			c.mark = comma
		}
	}
	s.ambiguities = slices.DeleteFunc(append(s.ambiguities, s.totals.ambiguities...), func(d ambiguity) bool { return d.err == nil })
}

// ambiguityFrom returns the error of an ambiguity that concerns this line or a later one.
func (s *survey) ambiguityFrom(line int64) error {
	for _, d := range s.ambiguities {
		if d.through >= line {
			return d.err
		}
	}
	return nil
}
