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
	// passed and unreadable have a bit for each of the equalities that the last event passed, or could not be read for.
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

	// From and Now are the source of the records, and the time at which they are read.
	From event.Origin
	Now  clock.Reading

	// Time is the last event's, in Unix milliseconds, if Timed. Refusals say why rules refused it.
	Time     int64
	Timed    bool
	Refusals []*refusal
	// DateOnly is set if its time is a date in no zone. Time is then that day's start in UTC.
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
	e := &Evaluator{Stream: s, Scanner: event.NewScanner(&s.paths, len(s.fields)), times: event.TimeParser{Zone: s.zone},
		results: make([]testResult, s.lazyTests), buckets: make([]ruleBucket, len(s.Rules)), itemWatch: make([]watchedField, len(s.fields))}
	for slot, f := range s.fields {
		if f.watched && f.itemOf == nil {
			e.watched = append(e.watched, watchedField{slot: slot})
		}
	}
	return e
}

// Begin comes before the records of a source are evaluated. oldest returns the first second that a rule keeps.
func (e *Evaluator) Begin(from event.Origin, now clock.Reading, oldest func(rule int) int64) {
	e.From, e.Now = from, now
	for i, r := range e.Rules {
		b := &e.buckets[i]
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
func (e *Evaluator) Evaluate(record *event.Record) Fate {
	if e.before = e.checkpoint(); e.large.dropped > 0 {
		e.large = largeRules{}
	}
	e.Refusals, e.lapsed = e.Refusals[:0], false
	clear(e.results)
	for _, d := range e.derived {
		e.Scanner.Values[d.slot] = d.derive(e.Scanner, &e.deriving)
	}
	e.noteFields()
	e.testEqualities()
	refused := e.readTime(record)
	e.Timed, e.second = refused == nil, e.Time/1000
	if len(e.where) > 0 {
		if wanted, unread := e.passes(e.where); unread != nil {
			refused = unread
		} else if !wanted {
			return Skipped
		}
	}
	if refused != nil {
		e.Refusals = append(e.Refusals, refused)
		return e.settle()
	}
	for i, r := range e.Rules {
		if e.DateOnly {
			e.second = e.buckets[i].startOfDate(r, e.Time/1000)
		}
		if r.each == nil {
			refused = e.addRow(i, r)
		} else {
			refused = e.tryItems(i, r)
		}
		if refused != nil {
			refused.Rule = r
			e.Refusals = append(e.Refusals, refused)
		}
	}
	if len(e.Refusals) == 0 && e.idSlots == nil {
		return Taken
	}
	return e.settle()
}

// settle returns the fate of an event that the rules have been applied to, and reads its id.
func (e *Evaluator) settle() (fate Fate) {
	if len(e.Refusals) > 0 && !e.Adds() && !e.lapsed {
		fate = Refused
	}
	if e.idSlots != nil {
		if refused := e.readID(); refused != nil && fate == Taken {
			e.TakeBack()
			e.Refusals, fate = append(e.Refusals[:0], refused), Refused
		}
	}
	return fate
}

// Adds reports whether the last event has any row.
func (e *Evaluator) Adds() bool { return len(e.Rows) > e.before.rows || len(e.large.rules) > 0 }

// TakeBack removes the rows of the last event.
func (e *Evaluator) TakeBack() {
	e.rollBack(e.before)
	e.large.rules = e.large.rules[:0]
}

// Size returns the bytes that the evaluator's lists take.
func (e *Evaluator) Size() int {
	return checkpoint{cap(e.Rows), cap(e.Groups), cap(e.Additions)}.size()
}

// Clear removes all rows.
func (e *Evaluator) Clear() { e.rollBack(checkpoint{}) }

// Tally adds the last event, which is no duplicate, to an outcome.
func (e *Evaluator) Tally(outcome *event.Outcome, fate Fate, record *event.Record, text []byte) {
	outcome.Received++
	switch {
	case fate == Skipped:
		outcome.Skipped++
	case len(e.Refusals) == 0:
		outcome.Counted++
	default:
		outcome.Rejected++
		for _, refused := range e.Refusals {
			outcome.AddReject(refused.cause(), refused, e.From, record, text)
		}
	}
	if fate == Taken && e.idSlots != nil && !e.HasID {
		outcome.WithoutID++
	}
}

// Try reports whether a rollup would take any event of some records. If not,
// outcome holds what would become of them.
func (e *Evaluator) Try(records []event.Record, outcome *event.Outcome) bool {
	return !event.Each(e.Scanner, records, outcome.TallyNonEvents(e.From), func(record *event.Record, _ int, text []byte) bool {
		e.Clear()
		fate := e.Evaluate(record)
		e.Tally(outcome, fate, record, text)
		return fate != Taken
	})
}

// Measure returns how many events some records hold, and about how many bytes their rows
// would take if no two were alike. It stops once those are over a limit.
func (e *Evaluator) Measure(records []event.Record, limit int64) (events, size int64) {
	event.Each(e.Scanner, records, func(*event.Record, []byte, string, error) {}, func(record *event.Record, _ int, _ []byte) bool {
		e.Clear()
		e.Evaluate(record)
		events, size = events+1, size+int64(e.eventSize())
		return size <= limit
	})
	return events, size
}

func (e *Evaluator) testEqualities() {
	e.passed, e.unreadable = alwaysBit, 0
	slot, isText := -1, false
	var text []byte
	for _, t := range e.equalities {
		if t.slot != slot {
			v := e.Scanner.Values[t.slot]
			if slot, isText = t.slot, v.Kind == event.Text; isText {
				text = e.Scanner.Text(v)
			}
		}
		if isText {
			if want := t.in.few[0]; len(text) == len(want) && (want == "" || text[0] == want[0] && string(text) == want) ||
				t.in.whole && t.in.hasAsFraction(text) {
				e.passed |= t.bit
			}
		} else if result := t.run(e.Scanner, e.Scanner.Values[slot]); result == passed {
			e.passed |= t.bit
		} else if result == unreadable {
			e.unreadable |= t.bit
		}
	}
}

func (e *Evaluator) badValue(slot int) *refusal {
	problem := "is an object; name one of its fields, as in a.b"
	switch e.Scanner.Values[slot].Kind {
	case event.List:
		problem = "is a list, whose items would count the event more than once or cannot be read; give the rollup `each` to count the items"
	case event.InList:
		problem = "lies inside a list; give the rollup `each` with that list to count its items"
		if _, derived := e.Def.Fields[e.fields[slot].name]; derived {
			problem = "is derived from a field inside a list; name that field itself, in a rollup that has `each` with the list"
		}
	case event.NotUTF8:
		problem = "is not valid UTF-8"
	case event.Invalid:
		problem = "cannot be worked out: it comes from an invalid URL, a list of lists, or too many items"
	}
	return refuse(event.ReasonBadValue, "field %q %s", e.fields[slot].name, problem)
}

// passes runs tests. An unreadable value refuses the event only if no other test rules it out.
func (e *Evaluator) passes(tests []*test) (bool, *refusal) {
	var unread *test
	for _, t := range tests {
		result := failed
		switch {
		case e.passed&t.bit != 0:
			continue
		case e.unreadable&t.bit != 0:
			result = unreadable
		case t.bit == 0:
			if e.results[t.index] == untested {
				e.results[t.index] = t.run(e.Scanner, e.Scanner.Values[t.slot])
			}
			result = e.results[t.index]
		}
		if result == failed {
			return false, nil
		}
		if result == unreadable {
			unread = t
		}
	}
	if unread != nil {
		return false, e.badValue(unread.slot)
	}
	return true, nil
}

// readID sets the event's id. It has none if any of its fields is missing
// or empty: otherwise all such events would be taken for one.
func (e *Evaluator) readID() *refusal {
	text := e.idText[:0]
	e.HasID = true
	for _, slot := range e.idSlots {
		switch v := e.Scanner.Values[slot]; {
		case v.Missing():
			e.HasID = false
		case v.Kind != event.Text:
			e.HasID = false
			return e.badValue(slot)
		default:
			part := e.Scanner.Text(v)
			e.HasID = e.HasID && len(part) > 0
			text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
		}
	}
	hash := xxh3.Hash128(text)
	e.ID, e.idText = event.ID{Hi: hash.Hi, Lo: uint32(hash.Lo)}, text
	return nil
}
