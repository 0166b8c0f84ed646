package counters

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/zeebo/xxh3"

	"counterd/base/clock"
	"counterd/counters/event"
)

// judge decides what an event would add, without adding it: a sum cannot take
// an event back, so its fate is settled first.
type judge struct {
	*Stream
	scanner *event.Scanner
	times   event.TimeParser
	results []testResult
	// These have the bits of the equalities with that result.
	passed, unreadable uint64
	deriving           deriveScratch
	// itemWatch is what has been seen of the fields of items, by slot.
	itemWatch []watchedField
	// buckets holds each rule's latest bucket, which the next event usually shares.
	buckets []ruleBucket

	// What the events judged so far would add.
	rows       []pendingRow
	groups     []byte
	increments []increment

	// from and now are the source of the records being judged, and the time.
	from Origin
	now  clock.Reading

	// Of the last event: its time in Unix milliseconds, if timed, and why it was refused.
	time     int64
	second   int64
	timed    bool
	refusals []*refusal
	// dateOnly is set if it has a date in no zone. Then time is that day's start in UTC, and second its start for the current rule.
	dateOnly bool
	// sent and dated are from [Origin.sent].
	sent  int64
	dated bool
	// lapsed is set if a rule took it in time, into buckets that have expired since.
	// Only with dropLapsed does that add no row; otherwise the commit decides.
	lapsed, dropLapsed bool
}

func newJudge(s *Stream) judge {
	return judge{Stream: s, scanner: event.NewScanner(&s.paths, len(s.fields)), times: event.TimeParser{Zone: s.zone},
		results: make([]testResult, s.lazyTests), buckets: make([]ruleBucket, len(s.Rules)), itemWatch: make([]watchedField, len(s.fields))}
}

// begin comes before the records of a source are judged. oldest returns the first second that a rule keeps.
func (j *judge) begin(from Origin, now clock.Reading, oldest func(rule int) int64) {
	j.from, j.now = from, now
	for i, r := range j.Rules {
		b := &j.buckets[i]
		b.oldest, b.due = oldest(i), r.oldestAt(now.Latest)
		b.suspect = max(b.oldest, b.due)
	}
}

// decide judges the event that the scanner has read, and reports whether the
// stream's `where` skips it.
func (j *judge) decide(record *Record) (skipped bool) {
	j.refusals, j.lapsed = j.refusals[:0], false
	clear(j.results)
	for _, d := range j.derived {
		j.scanner.Values[d.slot] = d.derive(j.scanner, &j.deriving)
	}
	j.testEqualities()
	badTime := j.readTime(record)
	j.timed, j.second = badTime == nil, j.time/1000
	refused := badTime
	if len(j.where) > 0 {
		if wanted, unread := j.passes(j.where); unread != nil {
			refused = unread
		} else if !wanted {
			return true
		}
	}
	if refused != nil {
		j.refusals = append(j.refusals, refused)
		return false
	}
	for i, r := range j.Rules {
		if j.dateOnly {
			j.second = j.buckets[i].startOfDate(r, j.time/1000)
		}
		if r.each == nil {
			refused = j.addRow(i, r)
		} else {
			before := j.checkpoint()
			if refused = j.addItems(i, r); refused != nil {
				j.rollBack(before)
			}
		}
		if refused != nil {
			refused.rule = r
			j.refusals = append(j.refusals, refused)
		}
	}
	return false
}

func (j *judge) testEqualities() {
	j.passed, j.unreadable = alwaysBit, 0
	slot, isText := -1, false
	var text []byte
	for _, t := range j.equalities {
		if t.slot != slot {
			v := j.scanner.Values[t.slot]
			if slot, isText = t.slot, v.Kind == event.Text; isText {
				text = j.scanner.Text(v)
			}
		}
		if isText {
			if want := t.in.few[0]; len(text) == len(want) && (want == "" || text[0] == want[0] && string(text) == want) ||
				t.in.whole && t.in.hasAsFraction(text) {
				j.passed |= t.bit
			}
		} else if result := t.run(j.scanner, j.scanner.Values[slot]); result == passed {
			j.passed |= t.bit
		} else if result == unreadable {
			j.unreadable |= t.bit
		}
	}
}

const (
	dayMillis = 86400_000
	// lastMillis keeps every bucket's year to four digits.
	lastMillis = 253370764800_000
)

const layoutHint = "; if it is spelt another way, give the stream a time layout"

func (j *judge) readTime(record *Record) *refusal {
	j.time, j.dateOnly = 0, false
	j.sent, j.dated = j.from.sent(record, &j.now)
	if j.timeSlot < 0 {
		if j.time = j.sent; record.Time > j.now.Limit {
			return refuse(ReasonBadTime, "the record's own time, %s, is over a day ahead of the server's clock", timeText(record.Time))
		}
		return nil
	}
	def, v := &j.Def.Time, j.scanner.Values[j.timeSlot]
	if v.Missing() {
		return refuse(ReasonBadTime, "the time field %q is missing", def.Field)
	}
	if v.Kind != event.Text {
		return j.badValue(j.timeSlot)
	}
	text := j.scanner.Text(v)
	var err error
	if j.layout == nil {
		j.time, err = j.times.Parse(text)
	} else {
		j.time, err = j.times.ParseLayout(text, j.layout)
	}
	j.dateOnly = j.times.DateOnly && def.Zone == ""
	switch {
	case err != nil:
		return j.unreadTime(text, err)
	case j.time < 0:
		return refuse(ReasonBadTime, "time %.60q is before 1970", text)
	case j.time > j.now.Limit && (j.time-clock.Lead <= record.Time || record.Time == 0):
		return refuse(ReasonBadTime, "time %.60q reads as %s, over a day ahead of the server's clock"+layoutHint, text, timeText(j.time))
	case j.time-clock.Lead > j.sent && (j.dated || j.time-clock.Lead > j.sent+j.now.Latest-j.now.Now): // an arrival is as doubtful as the clock
		return refuse(ReasonBadTime, "time %.60q reads as %s, over a day after the record's own time of %s"+layoutHint, text, timeText(j.time), timeText(j.sent))
	}
	return nil
}

func (j *judge) unreadTime(text []byte, err error) *refusal {
	switch {
	case errors.Is(err, event.ErrTimeZone):
		return refuse(ReasonBadTime, "time %.60q %v; set the stream's time.zone to the zone that it stands for, or send an offset", text, err)
	case j.layout != nil:
		return refuse(ReasonBadTime, "time %.60q does not fit the layout %q", text, j.Def.Time.Layout)
	}
	return refuse(ReasonBadTime, "time %.60q %v"+layoutHint, text, err)
}

type timeText int64

func (ms timeText) String() string { return time.UnixMilli(int64(ms)).UTC().Format(time.RFC3339) }

func (j *judge) badValue(slot int) *refusal {
	problem := "is an object; name one of its fields, as in a.b"
	switch j.scanner.Values[slot].Kind {
	case event.List:
		problem = "is a list, whose items would count the event more than once or cannot be read; give the rollup `each` to count the items"
	case event.InList:
		problem = "lies inside a list; give the rollup `each` with that list to count its items"
		if _, derived := j.Def.Fields[j.fields[slot].name]; derived {
			problem = "is derived from a field inside a list; name that field itself, in a rollup that has `each` with the list"
		}
	case event.NotUTF8:
		problem = "is not valid UTF-8"
	case event.Invalid:
		problem = "cannot be worked out: it comes from an invalid URL, a list of lists, or too many items"
	}
	return refuse(ReasonBadValue, "field %q %s", j.fields[slot].name, problem)
}

// passes runs tests. An unreadable value refuses the event only if no other test rules it out.
func (j *judge) passes(tests []*test) (bool, *refusal) {
	var unread *test
	for _, t := range tests {
		result := failed
		switch {
		case j.passed&t.bit != 0:
			continue
		case j.unreadable&t.bit != 0:
			result = unreadable
		case t.bit == 0:
			if j.results[t.index] == untested {
				j.results[t.index] = t.run(j.scanner, j.scanner.Values[t.slot])
			}
			result = j.results[t.index]
		}
		if result == failed {
			return false, nil
		}
		if result == unreadable {
			unread = t
		}
	}
	if unread != nil {
		return false, j.badValue(unread.slot)
	}
	return true, nil
}

// eventID returns the event's id. It has none if any of its fields is missing
// or empty: otherwise all such events would be taken for one.
func (j *judge) eventID(scratch *[]byte) (id eventID, found bool, refused *refusal) {
	text, found := (*scratch)[:0], true
	for _, slot := range j.idSlots {
		switch v := j.scanner.Values[slot]; {
		case v.Missing():
			found = false
		case v.Kind != event.Text:
			return id, false, j.badValue(slot)
		default:
			part := j.scanner.Text(v)
			found = found && len(part) > 0
			text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
		}
	}
	*scratch = text
	hash := xxh3.Hash128(text)
	return eventID{hash.Hi, uint32(hash.Lo)}, found, nil
}
