package event

import (
	"fmt"
	"strings"
)

// Tally accounts for events: Received = Counted + Rejected + Duplicates + Skipped.
type Tally struct {
	Received int64 `json:"received"`
	Counted  int64 `json:"counted"`
	// Rejected events were unreadable, or refused by at least one rollup.
	Rejected   int64 `json:"rejected"`
	Duplicates int64 `json:"duplicates"`
	Skipped    int64 `json:"skipped"`
	// WithoutID counts the events that were taken with no id to check.
	WithoutID int64 `json:"withoutId"`
}

// Add adds another tally to t.
func (t *Tally) Add(other Tally) {
	t.Received += other.Received
	t.Counted += other.Counted
	t.Rejected += other.Rejected
	t.Duplicates += other.Duplicates
	t.Skipped += other.Skipped
	t.WithoutID += other.WithoutID
}

// The reasons for a reject.
const (
	ReasonMalformed = "malformed"  // not a JSON object, or not a record of its format
	ReasonTooLarge  = "too_large"  // past a size limit
	ReasonBadTime   = "bad_time"   // absent, unreadable or too far ahead
	ReasonBadValue  = "bad_value"  // a field of the wrong shape, or not text
	ReasonBadNumber = "bad_number" // not a number, or past the limit
	ReasonExpired   = "expired"    // too old for every bucket
	ReasonRefused   = "refused"    // an increment that its table would not take
)

// Cause is what rejects are tallied by.
type Cause struct {
	Reason string `json:"reason"`
	// Rollup is empty if no rollup could use the event.
	Rollup string `json:"rollup,omitempty"`
}

// Reject is an event that could not be read, or that one rollup refused.
type Reject struct {
	Cause
	Message string `json:"message"`
	Source  string `json:"source"`
	Reader  string `json:"reader,omitempty"`
	Offset  int64  `json:"offset"`
	// Time is the record's own, in Unix milliseconds.
	Time int64 `json:"time"`
	// Event is the start of the event's text.
	Event string `json:"event"`
}

// Limits on what is kept of rejects.
const (
	KeptRejects    = 1000
	keptEventBytes = 1024
)

// Outcome is what became of some records.
type Outcome struct {
	Tally
	// Rejects are the first [KeptRejects]; Causes counts them all.
	Rejects []Reject        `json:"rejects,omitempty"`
	Causes  map[Cause]int64 `json:"-"`
	// EventTime is the latest, in Unix milliseconds.
	EventTime int64 `json:"-"`
}

// AddReject notes one cause of rejecting an event, whose tally is the caller's.
func (o *Outcome) AddReject(cause Cause, why error, from Origin, record *Record, text []byte) {
	o.addCause(cause, 1)
	if len(o.Rejects) < KeptRejects {
		text = text[:min(len(text), keptEventBytes)]
		o.Rejects = append(o.Rejects, Reject{cause, why.Error(), from.Source, from.Reader, record.Offset, record.Time,
			strings.ToValidUTF8(string(text), "\uFFFD")})
	}
}

func (o *Outcome) addCause(cause Cause, n int64) {
	if o.Causes == nil {
		o.Causes = map[Cause]int64{}
	}
	o.Causes[cause] += n
}

// Add adds a later outcome to o.
func (o *Outcome) Add(other *Outcome) {
	o.Tally.Add(other.Tally)
	o.Rejects = append(o.Rejects, other.Rejects[:min(len(other.Rejects), KeptRejects-len(o.Rejects))]...)
	for cause, n := range other.Causes {
		o.addCause(cause, n)
	}
	o.EventTime = max(o.EventTime, other.EventTime)
}

// CountOfEvents returns words such as "3 events".
func CountOfEvents(n int64) string {
	if n == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", n)
}
