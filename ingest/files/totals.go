package files

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The values of [Cells.Totals].
const (
	TotalsSkip  = "skip"  // a row that may be a total is one
	TotalsCount = "count" // such a row is an event
	TotalsOff   = "off"   // every row is an event
)

const (
	// maxTotals bounds the memory for a file's totals.
	maxTotals = 1 << 20
	// maxNames bounds the labels that are remembered as names.
	maxNames = 1 << 10
)

// evidence is what suggests that a row is a total. No one sign proves it: a
// campaign may be named Total, lack a name, or cost as much as all the others.
type evidence struct {
	label label
	// follows says that the row above is a total.
	follows bool
	// namesGroup says that the label repeats the name above it, as "Brand Total" does below "Brand".
	namesGroup bool
	// alone says that the label is all of its cell, as "All" is.
	alone bool
	// named says that the row has a name before the label.
	named bool
	// blank says that the row lacks a cell which the events have, and sparse that several of its cells are empty.
	blank, sparse bool
	// prose says that it has nothing but some words in the first of several cells, as a footnote has.
	prose bool
	// top says that no event stands above the row, and bottom that none stands between it and the
	// next candidate or the end.
	top, bottom bool
	match
	// large says that its numbers are large enough for a total of the group above, and several that the group has more than one row.
	large, several bool
}

type verdict int

const (
	isEvent verdict = iota
	isUnsure
	isTotal
)

func (e evidence) verdict() verdict {
	var sure, possible bool
	edge, equal := e.top || e.bottom, e.agreement >= repeats
	switch {
	case e.label == caption:
		sure = e.blank || equal || e.follows || edge && e.large
		possible = edge || e.large
	case e.label == word || e.namesGroup:
		large := edge && e.large && e.several
		sure = e.agreement == addsUp || equal && (e.blank || e.namesGroup || e.bottom && e.digits >= 2) || e.blank && large && !e.named
		possible = e.blank || equal && e.digits >= 2 || e.agreement == nearly && edge || large && e.label == word
	case e.label == phrase:
		sure = e.blank && e.sparse && equal && !e.alone
		possible = e.blank && (equal || edge && e.large && e.several) || e.agreement == addsUp && (e.digits >= 3 || e.digits == 2 && e.alone && edge)
	case e.prose && e.blank:
		possible = e.bottom
	case e.blank:
		sure = edge && e.agreement == addsUp && e.digits >= 3
		possible = e.agreement == addsUp && (e.digits >= 2 || e.top) || edge && (e.digits >= 3 || e.agreement == nearly && e.digits != 1)
	default:
		possible = edge && e.agreement == addsUp && e.digits >= 4
	}
	switch {
	case sure:
		return isTotal
	case possible:
		return isUnsure
	}
	return isEvent
}

// isObvious reports whether a row looks like a total whatever its numbers.
func (e evidence) isObvious() bool {
	return e.label == caption || e.namesGroup && e.agreement == addsUp || e.label != noLabel && e.blank
}

func (e evidence) String() string {
	var signs []string
	if e.prose && e.blank {
		return "looks like a footnote"
	} else if e.blank {
		signs = append(signs, "lacks a cell that other rows have")
	}
	if e.agreement != differs {
		signs = append(signs, [...]string{
			nearly: "is near the sum of other rows", repeats: "repeats the numbers of the row beside it", addsUp: "is the sum of other rows",
		}[e.agreement])
	}
	return cmp.Or(strings.Join(signs, " and "), "is labelled as a total")
}

// candidate is a row that may be a total.
type candidate struct {
	line int64
	sums
	evidence
	// text is its label, and place is the column of that or of its first blank.
	text   string
	place  int
	blanks []int
}

// totalFinder tells a table's total rows from its events, in one pass.
//
// A candidate is a row with a label or a blank cell, and a run is the events between two
// candidates. Each candidate is evaluated when the next one comes, against the runs on either
// side and all events so far. The first and last rows are also evaluated at the end, against
// all the others.
type totalFinder struct {
	mode string
	// filled says which columns have a value in every event so far.
	filled []bool
	// examined are the columns that are not read as numbers.
	examined []int
	// names are labels that have turned out to be those of events.
	names map[string]bool

	// run is the events below pending. all is every event before those, and above is its part since the last total.
	all, above, run sums
	// since maps a column to the value that all had at the last total whose label was in or before
	// that column. It gives the sums for nested subtotals.
	since   map[int]sums
	pending *candidate
	// first and last are the table's outer rows, if they have been taken for events.
	first    *candidate
	last     candidate
	previous cells

	// undecided is set if the first row was evaluated while later rows could still add up to it.
	undecided bool
	// headed says that the table starts with a total, so that others may stand above their groups too.
	headed bool
	// lines are those of the totals, in order.
	lines []int64
	// lone is the only total so far, if it may equal the rows beside it by chance. Real subtotals
	// come several to a table, so a single one is ambiguous.
	lone *candidate
	// lookalikes are the lines of events that are labelled like totals: the first for each label.
	lookalikes  []int64
	ambiguities []ambiguity
}

func newTotalFinder(mode string, sample [][]string, width, summed int) *totalFinder {
	f := &totalFinder{mode: mode, filled: make([]bool, width), names: map[string]bool{}, since: map[int]sums{},
		all: newSums(summed), above: newSums(summed), run: newSums(summed), last: candidate{sums: newSums(summed)}}
	sample = slices.DeleteFunc(slices.Clone(sample), func(row []string) bool {
		return len(row) < width || slices.ContainsFunc(row, func(cell string) bool { kind, _ := readLabel([]byte(cell)); return kind != noLabel })
	})
	for i := range f.filled {
		f.examined = append(f.examined, i)
		f.filled[i] = len(sample) > 0 && 2*count(sample, func(row []string) bool { return isNoValue([]byte(row[i])) }) <= len(sample)
	}
	return f
}

// add takes the next row, and the numbers in it.
func (f *totalFinder) add(line int64, row *cells, numbers sums) {
	isFirst := f.pending == nil && f.all.rows+f.run.rows == 0
	if c := f.examine(row, false); c != nil || isFirst {
		c = cmp.Or(c, new(candidate))
		f.closeRun(false)
		c.line, c.sums, c.top = line, numbers.clone(), f.all.rows == 0
		c.follows = len(f.lines) > 0 && f.above.rows == 0
		c.sparse = count(f.examined, func(i int) bool { return isNoValue(row.cell(i)) }) > 1
		c.prose = len(row.ends) > 2 && row.width() == 1 && slices.Contains(row.cell(0), ' ')
		f.pending, f.last.line = c, 0
	} else {
		f.run.add(numbers)
		f.last.line, f.last.rows = line, 1
		copy(f.last.values, numbers.values)
	}
	f.previous.joined, f.previous.ends = append(f.previous.joined[:0], row.joined...), append(f.previous.ends[:0], row.ends...)
}

// examine returns a row as a candidate if it has a label or a blank.
func (f *totalFinder) examine(row *cells, namesToo bool) (c *candidate) {
	joined, ends := row.joined, row.ends
	for _, i := range f.examined {
		start := 0
		if i > 0 {
			start = ends[i-1] + 1
		}
		if cell := joined[start:ends[i]]; isOrdinary(cell) {
			continue
		} else if f.filled[i] && isNoValue(cell) {
			if c == nil {
				c = &candidate{place: i}
			}
			c.blank, c.blanks = true, append(c.blanks, i)
		} else if mayBeLabel(cell) && (namesToo || !f.names[string(cell)]) {
			f.noteLabel(&c, row, i)
		}
	}
	if c != nil && c.blank && !namesToo {
		return f.examine(row, true)
	}
	return c
}

// isOrdinary tells most cells that are neither blank nor a label, by a test short enough to be inlined.
func isOrdinary(cell []byte) bool {
	return len(cell) > 0 && cellEdges[cell[0]]&startsLabel == 0 && cellEdges[cell[len(cell)-1]]&endsLabel == 0
}

func (f *totalFinder) noteLabel(found **candidate, row *cells, place int) {
	cell := row.cell(place)
	kind, rest := readLabel(cell)
	if kind == word && f.isNamedBefore(row, place, true) { // as in a column that says whether a budget is daily or total
		kind = phrase
	}
	if kind == noLabel {
		f.noteName(string(cell), maxNames/2) // only to save time
		return
	} else if *found == nil {
		*found = new(candidate)
	}
	namesGroup := kind == phrase && rest != "" && place < len(f.previous.ends) && bytes.EqualFold(f.previous.cell(place), []byte(rest))
	if c := *found; kind > c.label || namesGroup && c.label == phrase {
		c.label, c.text, c.place, c.namesGroup, c.alone = kind, string(cell), place, namesGroup, rest == ""
		c.named = f.isNamedBefore(row, place, false)
	}
}

// isNamedBefore reports whether the row has a name in a column before place. With own, the
// name must also differ from the row above: a subtotal repeats the name of its group, unless
// the table has its totals on top.
func (f *totalFinder) isNamedBefore(row *cells, place int, own bool) bool {
	if own && (len(f.previous.ends) <= place || f.headed || f.pending != nil && f.pending.top && f.pending.label >= word) {
		return false
	}
	return slices.ContainsFunc(f.examined, func(i int) bool {
		return i < place && !isNoValue(row.cell(i)) && !isDigit(row.cell(i)[0]) && (!own || !bytes.Equal(row.cell(i), f.previous.cell(i)))
	})
}

func (f *totalFinder) noteName(text string, limit int) {
	if len(f.names) < limit {
		f.names[text] = true
	}
}

// closeRun evaluates the pending candidate, now that the run below it is complete. atEnd says
// that the table ends with that run.
func (f *totalFinder) closeRun(atEnd bool) {
	if c := f.pending; c != nil {
		f.pending, c.bottom = nil, f.run.rows == 0 && !c.top
		f.compare(c, f.run)
		if c.top && c.verdict() != isTotal {
			f.first = c // conclude will see all the other rows
			f.takeEvent(c)
		} else if f.decide(c) {
			if f.takeTotal(c); len(f.lines) == 1 && !c.isObvious() && (!atEnd || !c.top && !c.bottom) {
				f.lone = c
			}
		} else {
			f.takeEvent(c)
			for _, i := range c.blanks {
				f.filled[i] = false
			}
			if !c.namesGroup {
				f.noteName(c.text, maxNames)
			}
		}
	}
	f.all.add(f.run)
	f.above.add(f.run)
	f.run.reset()
}

// compare matches a candidate with each set of rows that it could be the total of.
func (f *totalFinder) compare(c *candidate, below sums) {
	c.match, c.large, c.several = c.against(f.above).best(c.against(f.all)), c.reaches(f.above), f.above.rows > 1
	if c.top || f.headed {
		c.match = c.best(c.against(below))
	}
	if since, found := f.since[c.place]; found {
		c.match = c.best(c.against(f.all.minus(since)))
	}
	if first := f.first; first != nil && (first.label != noLabel || first.blank) {
		c.match = c.best(c.against(f.all.minus(first.sums)))
	}
	if c.top {
		c.large, c.several = c.reaches(below), below.rows > 1
	}
}

// decide reports whether a candidate is to be left out.
func (f *totalFinder) decide(c *candidate) bool {
	switch verdict := c.verdict(); {
	case f.checkMultiple(c):
		return f.mode == TotalsSkip || verdict == isTotal
	case verdict == isTotal:
		return true
	case verdict == isUnsure:
		f.noteUnsure(c)
		return f.mode == TotalsSkip
	}
	if c.label >= word && len(f.lookalikes) < maxListed && (c.bottom || !f.names[c.text]) {
		f.lookalikes = append(f.lookalikes, c.line)
	}
	return false
}

func (f *totalFinder) noteUnsure(c *candidate) {
	f.addAmbiguity(c, fmt.Sprintf("%v, so it may not be an event; leave such rows out with --totals %s, or count them with --totals %s", c.evidence, TotalsSkip, TotalsCount))
}

func (f *totalFinder) addAmbiguity(c *candidate, why string) {
	if f.mode == "" {
		row := "the row"
		if c.text != "" {
			row += fmt.Sprintf(" %.60q", c.text)
		}
		if len(f.ambiguities) < maxListed {
			f.ambiguities = append(f.ambiguities, ambiguity{err: fmt.Errorf("line %d: %s %s", c.line, row, why)})
		}
		last := &f.ambiguities[len(f.ambiguities)-1]
		last.through = max(last.through, c.line)
	}
}

func (f *totalFinder) takeEvent(c *candidate) {
	f.all.add(c.sums)
	f.above.add(c.sums)
}

func (f *totalFinder) takeTotal(c *candidate) {
	if len(f.lines) == maxTotals {
		f.ambiguities = []ambiguity{{math.MaxInt64, fmt.Errorf("it is over the limit of %d total rows; export it without them", maxTotals)}}
		return
	}
	at, _ := slices.BinarySearch(f.lines, c.line)
	f.lines = slices.Insert(f.lines, at, c.line)
	f.lone, f.headed = nil, f.headed || c.top
	f.above.reset()
	now := f.all.clone()
	f.since[c.place] = now
	for place := range f.since {
		if place > c.place {
			f.since[place] = now
		}
	}
}

// checkMultiple notices subtotals that look like any other row, as in a pivot table's compact layout.
func (f *totalFinder) checkMultiple(c *candidate) (found bool) {
	others := f.all
	if c.top && (c.blank || c.label >= word) {
		others = f.all.minus(c.sums)
	} else if !c.bottom || c.label < word || c.follows {
		return false
	}
	for levels := 2; levels <= 4 && int64(levels) < others.rows && c.agreement < repeats; levels++ {
		if m := c.against(others.times(1 / float64(levels))); m.agreement == addsUp && (m.digits >= 3 || c.label == caption) {
			f.addAmbiguity(c, fmt.Sprintf("looks like a total, and the other rows add up to %d times as much, so some may be subtotals; "+
				"remove those, or count them all with --totals %s", levels, TotalsSkip))
			return true
		}
	}
	return false
}

// conclude evaluates the rows so far as if they were the whole table. More may follow, as in a
// pipe, but no row is evaluated twice.
func (f *totalFinder) conclude(state progress) {
	f.closeRun(state != cut)
	if last := &f.last; last.line > 0 && state != cut {
		c := cmp.Or(f.examine(&f.previous, true), new(candidate))
		c.line, c.sums, c.namesGroup = last.line, last.clone(), false
		f.all, f.above, f.pending, last.line = f.all.minus(c.sums), f.above.minus(c.sums), c, 0
		f.closeRun(true)
	}
	if c := f.first; c != nil {
		rest := f.all.minus(c.sums)
		f.first, c.match, c.large, c.several = nil, c.best(c.against(rest)), c.reaches(rest), rest.rows > 1
		if f.undecided = state != ended && c.large && len(c.values) > 0; f.undecided && rest.rows > 1 {
			c.agreement = max(c.agreement, nearly)
		}
		if f.decide(c) {
			f.all = rest
			f.takeTotal(c)
		}
	}
	if c := f.lone; c != nil && state == ended {
		if f.noteUnsure(c); f.mode == TotalsCount {
			f.lines = f.lines[:0]
		}
	}
}
