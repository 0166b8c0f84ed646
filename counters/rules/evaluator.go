package rules

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"counterd/base/clock"
	"counterd/counters/event"
)

// Evaluator works out what events would add, without adding it: a sum cannot take
// an event back, so its fate is settled first. One goroutine uses it at a time.
type Evaluator struct {
	*Stream
	Scanner *event.Scanner
	times   event.TimeParser
	results []testResult
	// These have the bits of the equalities with that result.
	passed, unreadable uint64
	deriving           deriveScratch
	idText             []byte
	// read counts the events, watched has the fields that they lacked, and itemWatch, by slot, those that items lacked.
	read               int64
	watched, itemWatch []watchedField
	// buckets holds each rule's latest bucket, which the next event usually shares.
	buckets []ruleBucket

	// What the events since Clear would add. Those of the last start at before.
	Rows      []Row
	Groups    []byte
	Additions []Addition
	before    checkpoint
	// large has the last event's rules whose rows were too many to keep.
	large largeRules

	// From and now are the source of the records, and the time at which they are read.
	From event.Origin
	Now  clock.Reading

	// Time is the last event's, in Unix milliseconds, if timed. refusals say why rules refused it.
	Time     int64
	Timed    bool
	Refusals []*refusal
	// DateOnly is set if its time is a date in no zone. time is then that day's start in UTC.
	DateOnly bool
	// second is its time in Unix seconds or, for a date, that day's start in the current rule's zone.
	second int64
	// Sent and dated are from [event.Origin.Sent].
	Sent  int64
	dated bool
	// ID is its id, if HasID.
	ID    event.ID
	HasID bool
	// lapsed is set if it was sent in time for buckets that have expired since.
	lapsed bool

	// DropLapsed leaves out the rows of such events. Otherwise the commit does.
	DropLapsed bool
}

// NewEvaluator returns an evaluator of a stream's events.
func NewEvaluator(s *Stream) *Evaluator {
	j := &Evaluator{Stream: s, Scanner: event.NewScanner(&s.paths, len(s.fields)), times: event.TimeParser{Zone: s.zone},
		results: make([]testResult, s.lazyTests), buckets: make([]ruleBucket, len(s.Rules)), itemWatch: make([]watchedField, len(s.fields))}
	for slot, f := range s.fields {
		if f.watched && f.itemOf == nil {
			j.watched = append(j.watched, watchedField{slot: slot})
		}
	}
	return j
}

// Begin comes before the records of a source are evaluated. oldest returns the first second that a rule keeps.
func (j *Evaluator) Begin(from event.Origin, now clock.Reading, oldest func(rule int) int64) {
	j.From, j.Now = from, now
	for i, r := range j.Rules {
		b := &j.buckets[i]
		b.oldest, b.due = oldest(i), r.oldestAt(now.Latest)
		b.suspect = max(b.oldest, b.due)
	}
}

// Fate is what becomes of an event, unless its id shows it to be a duplicate.
type Fate uint8

const (
	Taken   Fate = iota // by a rollup at least, though others may have refused it
	Skipped             // by the stream's `where`
	Refused             // and it adds nothing
)

// Evaluate settles the fate of the event that the scanner has read, and appends its rows.
// If [Evaluator.HasMore], the others come from [Evaluator.AddMore].
func (j *Evaluator) Evaluate(record *event.Record) (fate Fate) {
	j.before, j.large.rules, j.large.dropped = j.checkpoint(), j.large.rules[:0], 0
	skipped := j.applyRules(record)
	if j.noteFields(); skipped {
		return Skipped
	}
	if len(j.Refusals) > 0 && !j.Adds() && !j.lapsed {
		fate = Refused
	}
	if j.idSlots != nil {
		if refused := j.readID(); refused != nil && fate == Taken {
			j.TakeBack()
			j.Refusals, fate = append(j.Refusals[:0], refused), Refused
		}
	}
	return fate
}

// Adds reports whether the last event has any row.
func (j *Evaluator) Adds() bool { return len(j.Rows) > j.before.rows || len(j.large.rules) > 0 }

// TakeBack removes the rows of the last event.
func (j *Evaluator) TakeBack() {
	j.rollBack(j.before)
	j.large.rules = j.large.rules[:0]
}

// Size returns the bytes that the evaluator's lists take.
func (j *Evaluator) Size() int {
	return checkpoint{cap(j.Rows), cap(j.Groups), cap(j.Additions)}.size()
}

// Clear removes all rows.
func (j *Evaluator) Clear() { j.rollBack(checkpoint{}) }

// Tally adds the last event, which is no duplicate, to an outcome.
func (j *Evaluator) Tally(outcome *event.Outcome, fate Fate, record *event.Record, text []byte) {
	outcome.Received++
	switch {
	case fate == Skipped:
		outcome.Skipped++
	case len(j.Refusals) == 0:
		outcome.Counted++
	default:
		outcome.Rejected++
		for _, refused := range j.Refusals {
			outcome.AddReject(refused.cause(), refused, j.From, record, text)
		}
	}
	if fate == Taken && j.idSlots != nil && !j.HasID {
		outcome.WithoutID++
	}
}

// Try reports whether a rollup would take any event of some records. If not,
// outcome holds what would become of them.
func (j *Evaluator) Try(records []event.Record, outcome *event.Outcome) bool {
	return !event.Each(j.Scanner, records, outcome.TallyNonEvents(j.From), func(record *event.Record, _ int, text []byte) bool {
		j.Clear()
		fate := j.Evaluate(record)
		j.Tally(outcome, fate, record, text)
		return fate != Taken
	})
}

// Measure returns how many events some records hold, and about how many bytes their rows
// would take if no two were alike. It stops once those are over a limit.
func (j *Evaluator) Measure(records []event.Record, limit int64) (events, size int64) {
	event.Each(j.Scanner, records, func(*event.Record, []byte, string, error) {}, func(record *event.Record, _ int, _ []byte) bool {
		j.Clear()
		j.Evaluate(record)
		events, size = events+1, size+int64(j.eventSize())
		return size <= limit
	})
	return events, size
}

// applyRules appends the event's rows and refusals, and reports whether the stream's `where` skips it.
func (j *Evaluator) applyRules(record *event.Record) (skipped bool) {
	j.Refusals, j.lapsed = j.Refusals[:0], false
	clear(j.results)
	for _, d := range j.derived {
		j.Scanner.Values[d.slot] = d.derive(j.Scanner, &j.deriving)
	}
	j.testEqualities()
	badTime := j.readTime(record)
	j.Timed, j.second = badTime == nil, j.Time/1000
	refused := badTime
	if len(j.where) > 0 {
		if wanted, unread := j.passes(j.where); unread != nil {
			refused = unread
		} else if !wanted {
			return true
		}
	}
	if refused != nil {
		j.Refusals = append(j.Refusals, refused)
		return false
	}
	for i, r := range j.Rules {
		if j.DateOnly {
			j.second = j.buckets[i].startOfDate(r, j.Time/1000)
		}
		if r.each == nil {
			refused = j.addRow(i, r)
		} else {
			refused = j.tryItems(i, r)
		}
		if refused != nil {
			refused.Rule = r
			j.Refusals = append(j.Refusals, refused)
		}
	}
	return false
}

func (j *Evaluator) testEqualities() {
	j.passed, j.unreadable = alwaysBit, 0
	slot, isText := -1, false
	var text []byte
	for _, t := range j.equalities {
		if t.slot != slot {
			v := j.Scanner.Values[t.slot]
			if slot, isText = t.slot, v.Kind == event.Text; isText {
				text = j.Scanner.Text(v)
			}
		}
		if isText {
			if want := t.in.few[0]; len(text) == len(want) && (want == "" || text[0] == want[0] && string(text) == want) ||
				t.in.whole && t.in.hasAsFraction(text) {
				j.passed |= t.bit
			}
		} else if result := t.run(j.Scanner, j.Scanner.Values[slot]); result == passed {
			j.passed |= t.bit
		} else if result == unreadable {
			j.unreadable |= t.bit
		}
	}
}

func (j *Evaluator) badValue(slot int) *refusal {
	problem := "is an object; name one of its fields, as in a.b"
	switch j.Scanner.Values[slot].Kind {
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
	return refuse(event.ReasonBadValue, "field %q %s", j.fields[slot].name, problem)
}

// passes runs tests. An unreadable value refuses the event only if no other test rules it out.
func (j *Evaluator) passes(tests []*test) (bool, *refusal) {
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
				j.results[t.index] = t.run(j.Scanner, j.Scanner.Values[t.slot])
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

// readID sets the event's id. It has none if any of its fields is missing
// or empty: otherwise all such events would be taken for one.
func (j *Evaluator) readID() *refusal {
	text := j.idText[:0]
	j.HasID = true
	for _, slot := range j.idSlots {
		switch v := j.Scanner.Values[slot]; {
		case v.Missing():
			j.HasID = false
		case v.Kind != event.Text:
			j.HasID = false
			return j.badValue(slot)
		default:
			part := j.Scanner.Text(v)
			j.HasID = j.HasID && len(part) > 0
			text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
		}
	}
	hash := xxh3.Hash128(text)
	j.ID, j.idText = event.ID{Hi: hash.Hi, Lo: uint32(hash.Lo)}, text
	return nil
}
