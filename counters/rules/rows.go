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

func (j *Evaluator) checkpoint() checkpoint {
	return checkpoint{len(j.Rows), len(j.Groups), len(j.Additions)}
}

func (j *Evaluator) rollBack(to checkpoint) {
	j.Rows, j.Groups, j.Additions = j.Rows[:to.rows], j.Groups[:to.groups], j.Additions[:to.additions]
}

func (j *Evaluator) addRow(index int, r *Rule) *refusal {
	if len(r.where) > 0 {
		if wanted, refused := j.passes(r.where); !wanted {
			return refused
		}
	}
	b := &j.buckets[index]
	if j.second < b.suspect {
		if refused := j.tooLate(r, b); refused != nil {
			return refused
		}
	}
	if j.second < b.start || j.second >= b.end {
		b.start, b.end = r.Calendar.Span(r.base, j.second)
	}
	groups := j.Groups
	for _, slot := range r.by {
		v := &j.Scanner.Values[slot]
		if v.Kind != event.Text {
			if !v.Missing() {
				return j.badValue(slot)
			}
			groups = append(groups, 0)
		} else if text, at := j.Scanner.Text(*v), len(groups); len(text) <= shortValue && cap(text) >= shortValue && cap(groups)-at > shortValue {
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
	if len(groups)-len(j.Groups) > MaxGroupSize/3 {
		if size := len(UnpackGroup(nil, groups[len(j.Groups):])); size > MaxGroupSize {
			return refuse(event.ReasonTooLarge, "its group has %d bytes, over the limit of %d", size, MaxGroupSize)
		}
	}
	if unread := j.unreadable & r.counts; unread != 0 {
		return j.badValue(j.equalities[bits.TrailingZeros64(unread)-1].slot)
	}
	counts, firstAddition := j.passed&r.counts, len(j.Additions)
	for _, c := range r.others {
		var refused *refusal
		wanted := len(c.where) == 0
		if !wanted {
			wanted, refused = j.passes(c.where)
		}
		if wanted {
			if counts |= c.bit; c.bit == 0 {
				refused = j.addToCell(c)
			}
		}
		if refused != nil {
			j.Additions = j.Additions[:firstAddition]
			return refused
		}
	}
	if counts == 0 && len(j.Additions) == firstAddition {
		return nil
	}
	if j.second < b.oldest && j.DropLapsed {
		j.Additions, j.lapsed = j.Additions[:firstAddition], true
	} else {
		row := extend(&j.Rows)
		row.Start, row.Counts, row.Rule = b.start, counts, int32(index)
		row.GroupFrom, row.GroupTo = int32(len(j.Groups)), int32(len(groups))
		row.AdditionsFrom, row.AdditionsTo = int32(firstAddition), int32(len(j.Additions))
		j.Groups = groups
	}
	return nil
}

// tooLate refuses an event whose buckets had all expired when it was sent. One
// that was in time is taken however late it is read, so it claims the same id.
func (j *Evaluator) tooLate(r *Rule, b *ruleBucket) *refusal {
	oldest := b.oldest
	if j.dated && j.second < b.due {
		oldest = r.oldestAt(j.Sent)
	}
	if j.second >= oldest {
		return nil
	}
	return refuse(event.ReasonExpired, "its time, %s, is before the oldest bucket kept, at %s", TimeText(j.Time), TimeText(oldest*1000))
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
func (j *Evaluator) addToCell(c *Cell) *refusal {
	if c.Kind == datum.KindInt {
		*extend(&j.Additions) = Addition{Offset: int32(c.Offset), Kind: c.Kind}
		return nil
	}
	v := j.Scanner.Values[c.slot]
	if v.Missing() {
		return nil
	}
	if v.Kind != event.Text {
		return j.badValue(c.slot)
	}
	text := j.Scanner.Text(v)
	if len(text) <= 1 && (len(text) == 0 || text[0] == '-' && c.Kind != datum.KindUnique) { // how logs write no value
		return nil
	}
	next := extend(&j.Additions)
	next.Offset, next.Kind = int32(c.Offset), c.Kind
	var err error
	if c.Kind == datum.KindUnique {
		next.Number.Lo = unique.Hash(text)
	} else if next.Number, err = decimal.Parse(text); err != nil {
		return refuse(event.ReasonBadNumber, "field %q is %.60q, which is %v", c.Field, text, err)
	}
	return nil
}
