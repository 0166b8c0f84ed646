package rules

import (
	"encoding/binary"
	"math/bits"
	"time"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/limits"
	"counterd/base/unique"
	"counterd/counters/event"
)

// MaxGroupSize is the most bytes that a row's group may have, escapes included.
const MaxGroupSize = limits.MaxRowSize - 32

// shortValue is the size up to which a group's value is copied as two words.
const shortValue = 16

type ruleBucket struct {
	start, end int64
	// oldest is the first second that some bucket of the rule still keeps.
	oldest int64
	// due is what oldest would be if the clock were believed, and suspect the later of the two.
	due, suspect int64
	dates        *dateStarts
}

// dateStarts holds some bare dates: the end of each in UTC, and its start in a rule's zone.
type dateStarts [64]struct{ end, start int64 }

// startOfDate is [Rollup.StartOfDate] for dates that mostly repeat.
func (b *ruleBucket) startOfDate(r *Rule, date int64) int64 {
	const day = DayMillis / 1000
	if b.dates == nil {
		b.dates = new(dateStarts)
	}
	known := &b.dates[uint64(date)/day%uint64(len(b.dates))]
	if known.end != date+day {
		known.end, known.start = date+day, r.StartOfDate(date)
	}
	return known.start
}

// StartOfDate returns when a day starts in the rollup's zone, given when it starts in UTC.
func (r *Rollup) StartOfDate(date int64) int64 {
	return r.Calendar.Midnight(time.Unix(date, 0).UTC().Date())
}

// DateSpread is the most seconds by which a day starts later in some zone than in UTC.
const DateSpread = 12 * 3600

// Row is what an event adds to one group of one rule. Start is that of its
// finest bucket. Its packed group and its additions are ranges of the evaluator's lists.
type Row struct {
	// Counts has the bits of the cells that gain one; the others have additions.
	Counts                     uint64
	Start                      int64
	Rule                       int32
	GroupFrom, GroupTo         int32
	AdditionsFrom, AdditionsTo int32
}

// Addition is what an event adds to the cell at an offset of a summed row.
type Addition struct {
	// Number is a sum's, min's or max's; a unique's hash is in Lo.
	Number decimal.Number
	Offset int32
	Kind   datum.Kind
}

// checkpoint is a length of each of the evaluator's lists.
type checkpoint struct{ rows, groups, additions int }

// size is the bytes that the limit on an event counts for lists of these lengths.
func (c checkpoint) size() int { return c.groups + 72*c.rows + 24*c.additions }

func (e *Evaluator) checkpoint() checkpoint {
	return checkpoint{len(e.Rows), len(e.Groups), len(e.Additions)}
}

func (e *Evaluator) rollBack(to checkpoint) {
	e.Rows, e.Groups, e.Additions = e.Rows[:to.rows], e.Groups[:to.groups], e.Additions[:to.additions]
}

func (e *Evaluator) addRow(index int, r *Rule) *refusal {
	if len(r.where) > 0 {
		if wanted, refused := e.passes(r.where); !wanted {
			return refused
		}
	}
	b := &e.buckets[index]
	if e.second < b.suspect {
		if refused := e.tooLate(r, b); refused != nil {
			return refused
		}
	}
	if e.second < b.start || e.second >= b.end {
		b.start, b.end = r.Calendar.Span(r.base, e.second)
	}
	groups := e.Groups
	for _, slot := range r.by {
		v := &e.Scanner.Values[slot]
		if v.Kind != event.Text {
			if !v.Missing() {
				return e.badValue(slot)
			}
			groups = append(groups, 0)
		} else if text, at := e.Scanner.Text(*v), len(groups); len(text) <= shortValue && cap(text) >= shortValue && cap(groups)-at > shortValue {
			// Copying a fixed number of bytes takes no branch on the size.
			room := groups[at : at+1+shortValue]
			room[0] = byte(len(text) + 1)
			binary.LittleEndian.PutUint64(room[1:], binary.LittleEndian.Uint64(text[:8]))
			binary.LittleEndian.PutUint64(room[9:], binary.LittleEndian.Uint64(text[8:shortValue]))
			groups = groups[:at+1+len(text)]
		} else {
			groups = packValue(groups, text)
		}
	}
	if len(groups)-len(e.Groups) > MaxGroupSize/3 {
		if size := len(UnpackGroup(nil, groups[len(e.Groups):])); size > MaxGroupSize {
			return refuse(event.ReasonTooLarge, "its group has %d bytes, over the limit of %d", size, MaxGroupSize)
		}
	}
	if unread := e.unreadable & r.counts; unread != 0 {
		return e.badValue(e.equalities[bits.TrailingZeros64(unread)-1].slot)
	}
	counts, firstAddition := e.passed&r.counts, len(e.Additions)
	for _, c := range r.others {
		var refused *refusal
		wanted := len(c.where) == 0
		if !wanted {
			wanted, refused = e.passes(c.where)
		}
		if wanted {
			if counts |= c.bit; c.bit == 0 {
				refused = e.addToCell(c)
			}
		}
		if refused != nil {
			e.Additions = e.Additions[:firstAddition]
			return refused
		}
	}
	if counts == 0 && len(e.Additions) == firstAddition {
		return nil
	}
	if e.second < b.oldest && e.DropLapsed {
		e.Additions, e.lapsed = e.Additions[:firstAddition], true
	} else {
		row := extend(&e.Rows)
		row.Start, row.Counts, row.Rule = b.start, counts, int32(index)
		row.GroupFrom, row.GroupTo = int32(len(e.Groups)), int32(len(groups))
		row.AdditionsFrom, row.AdditionsTo = int32(firstAddition), int32(len(e.Additions))
		e.Groups = groups
	}
	return nil
}

// tooLate refuses an event whose buckets had all expired when it was sent. One
// that was in time is taken however late it is read, so it claims the same id.
func (e *Evaluator) tooLate(r *Rule, b *ruleBucket) *refusal {
	oldest := b.oldest
	if e.dated && e.second < b.due {
		oldest = r.oldestAt(e.Sent)
	}
	if e.second >= oldest {
		return nil
	}
	return refuse(event.ReasonExpired, "its time, %s, is before the oldest bucket kept, at %s", TimeText(e.Time), TimeText(oldest*1000))
}

// extend lengthens a list and returns the new item, which holds stale values.
// Setting its fields in place is faster than appending a struct.
func extend[T any](list *[]T) *T {
	n := len(*list)
	if n == cap(*list) {
		*list = append(*list, *new(T))
	}
	*list = (*list)[:n+1]
	return &(*list)[n]
}

// addToCell adds to a cell that has no bit.
func (e *Evaluator) addToCell(c *Cell) *refusal {
	if c.Kind == datum.KindInt {
		*extend(&e.Additions) = Addition{Offset: int32(c.Offset), Kind: c.Kind}
		return nil
	}
	v := e.Scanner.Values[c.slot]
	if v.Missing() {
		return nil
	}
	if v.Kind != event.Text {
		return e.badValue(c.slot)
	}
	text := e.Scanner.Text(v)
	if len(text) <= 1 && (len(text) == 0 || text[0] == '-' && c.Kind != datum.KindUnique) { // how logs write no value
		return nil
	}
	next := extend(&e.Additions)
	next.Offset, next.Kind = int32(c.Offset), c.Kind
	var err error
	if c.Kind == datum.KindUnique {
		next.Number.Lo = unique.Hash(text)
	} else if next.Number, err = decimal.Parse(text); err != nil {
		return refuse(event.ReasonBadNumber, "field %q is %.60q, which is %v", c.Field, text, err)
	}
	return nil
}
