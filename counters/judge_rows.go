package counters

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

// maxEventGroups bounds the bytes of all the groups that one event counts in.
const maxEventGroups = 32 << 20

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

// startOfDate is [Rollup.startOfDate] for dates that mostly repeat.
func (b *ruleBucket) startOfDate(r *Rule, date int64) int64 {
	const day = dayMillis / 1000
	if b.dates == nil {
		b.dates = new(dateStarts)
	}
	known := &b.dates[uint64(date)/day%uint64(len(b.dates))]
	if known.end != date+day {
		known.end, known.start = date+day, r.startOfDate(date)
	}
	return known.start
}

// startOfDate returns when a day starts in the rollup's zone, given when it starts in UTC.
func (r *Rollup) startOfDate(date int64) int64 {
	return r.Calendar.Midnight(time.Unix(date, 0).UTC().Date())
}

// dateSpread is the most seconds by which a day starts later in some zone than in UTC.
const dateSpread = 12 * 3600

type pendingRow struct {
	// counts has the bits of the cells that gain one; the others have increments.
	counts                uint64
	start                 int64
	rule                  int32
	groupFrom, groupTo    int32
	firstIncr, incrsAfter int32

	// These are set when it is summed.
	key  rowKey
	home int
}

type increment struct {
	// number is a sum's, min's or max's; a unique's hash is in Lo.
	number decimal.Number
	offset int32
	kind   datum.Kind
}

// checkpoint is a length of the judge's pending lists.
type checkpoint struct{ rows, groups, increments int }

func (j *judge) checkpoint() checkpoint {
	return checkpoint{len(j.rows), len(j.groups), len(j.increments)}
}

func (j *judge) rollBack(to checkpoint) {
	j.rows, j.groups, j.increments = j.rows[:to.rows], j.groups[:to.groups], j.increments[:to.increments]
}

func (j *judge) addRow(index int, r *Rule) *refusal {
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
	groups := j.groups
	for _, slot := range r.by {
		v := &j.scanner.Values[slot]
		if v.Kind != event.Text {
			if !v.Missing() {
				return j.badValue(slot)
			}
			groups = append(groups, 0)
		} else if text, at := j.scanner.Text(*v), len(groups); len(text) <= block && cap(text) >= block && cap(groups)-at > block {
			// Copying a whole block takes no branch on the size.
			room := groups[at : at+1+block]
			room[0] = byte(len(text) + 1)
			binary.LittleEndian.PutUint64(room[1:], binary.LittleEndian.Uint64(text[:8]))
			binary.LittleEndian.PutUint64(room[9:], binary.LittleEndian.Uint64(text[8:block]))
			groups = groups[:at+1+len(text)]
		} else {
			groups = packValue(groups, text)
		}
	}
	if len(groups)-len(j.groups) > MaxGroupSize/3 {
		if size := len(spellGroup(nil, groups[len(j.groups):])); size > MaxGroupSize {
			return refuse(ReasonTooLarge, "its group has %d bytes, over the limit of %d", size, MaxGroupSize)
		}
	}
	if unread := j.unreadable & r.counts; unread != 0 {
		return j.badValue(j.equalities[bits.TrailingZeros64(unread)-1].slot)
	}
	counts, firstIncr := j.passed&r.counts, len(j.increments)
	for _, c := range r.others {
		var refused *refusal
		wanted := len(c.where) == 0
		if !wanted {
			wanted, refused = j.passes(c.where)
		}
		if wanted {
			if counts |= c.bit; c.bit == 0 {
				refused = j.addIncrement(c)
			}
		}
		if refused != nil {
			j.increments = j.increments[:firstIncr]
			return refused
		}
	}
	if counts == 0 && len(j.increments) == firstIncr {
		return nil
	}
	if j.second < b.oldest && j.dropLapsed {
		j.increments, j.lapsed = j.increments[:firstIncr], true
	} else {
		row := extend(&j.rows)
		row.start, row.counts, row.rule = b.start, counts, int32(index)
		row.groupFrom, row.groupTo = int32(len(j.groups)), int32(len(groups))
		row.firstIncr, row.incrsAfter = int32(firstIncr), int32(len(j.increments))
		j.groups = groups
	}
	return nil
}

// tooLate refuses an event whose buckets had all expired when it was sent. One
// that was in time is taken however late it is read, so it claims the same id.
func (j *judge) tooLate(r *Rule, b *ruleBucket) *refusal {
	oldest := b.oldest
	if j.dated && j.second < b.due {
		oldest = r.oldestAt(j.sent)
	}
	if j.second >= oldest {
		return nil
	}
	return refuse(ReasonExpired, "its time, %s, is before the oldest bucket kept, at %s", timeText(j.time), timeText(oldest*1000))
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

// addIncrement adds to a cell that has no bit.
func (j *judge) addIncrement(c *cell) *refusal {
	if c.Kind == datum.KindInt {
		*extend(&j.increments) = increment{offset: int32(c.offset), kind: c.Kind}
		return nil
	}
	v := j.scanner.Values[c.slot]
	if v.Missing() {
		return nil
	}
	if v.Kind != event.Text {
		return j.badValue(c.slot)
	}
	text := j.scanner.Text(v)
	if len(text) <= 1 && (len(text) == 0 || text[0] == '-' && c.Kind != datum.KindUnique) { // how logs write no value
		return nil
	}
	next := extend(&j.increments)
	next.offset, next.kind = int32(c.offset), c.Kind
	var err error
	if c.Kind == datum.KindUnique {
		next.number.Lo = unique.Hash(text)
	} else if next.number, err = decimal.Parse(text); err != nil {
		return refuse(ReasonBadNumber, "field %q is %.60q, which is %v", c.Field, text, err)
	}
	return nil
}
