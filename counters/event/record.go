package event

import (
	"errors"
	"fmt"

	"counterd/base/clock"
)

// Record is one message of a source. It holds one JSON event or several,
// separated by white space or in an array.
type Record struct {
	// Value is nil for a tombstone, which is skipped.
	Value []byte
	// Time is the record's own time in Unix milliseconds: Kafka's timestamp, or
	// when a file or a call brought the record. It is zero if there is none.
	Time int64
	// Offset is the record's place in its reader: a Kafka offset or a line number.
	Offset int64
	// Fault, if set, says why the source could not read the record. It is rejected.
	Fault string
}

// The kinds of source that feed a stream.
const (
	SourceKafka = "kafka"
	SourceFile  = "file"
	SourceTrack = "track"
)

// Origin says where records come from.
type Origin struct {
	// Source is the kind: kafka, file or track.
	Source string
	// Reader is empty if the records can never be read again.
	Reader string
}

// Sent returns when a record was sent. It is dated if that is a Kafka timestamp,
// which every reader will see, and can be true. Any other counts as of its arrival.
func (from *Origin) Sent(record *Record, now *clock.Reading) (sent int64, dated bool) {
	if record.Time == 0 || record.Time > now.Limit {
		return now.Now, false
	}
	return record.Time, from.Source == SourceKafka
}

// WriteTime returns the time as of which a record's increments are applied, or
// zero for the present. A producer's clock alone cannot make a cell expire.
func (from Origin) WriteTime(record *Record, now clock.Reading) int64 {
	if sent, dated := from.Sent(record, &now); dated {
		return min(sent, now.Latest)
	}
	return 0
}

// NonEvent is told of a record or a part of one that is rejected before any rule
// sees it or, with a nil error, of a record that is empty.
type NonEvent func(record *Record, text []byte, reason string, why error)

// TallyNonEvents returns what adds those of a reader to o.
func (o *Outcome) TallyNonEvents(from Origin) NonEvent {
	return func(record *Record, text []byte, reason string, why error) {
		if o.Received++; why == nil {
			o.Skipped++
			return
		}
		o.Rejected++
		o.AddReject(Cause{Reason: reason}, why, from, record, text)
	}
}

// Each scans the events of some records and visits each, with its place in
// its record, while visit returns true. It reports whether it reached the end.
func Each(scanner *Scanner, records []Record, other NonEvent, visit func(record *Record, nth int, text []byte) bool) bool {
	for i := range records {
		record := &records[i]
		var rest []byte
		if record.Fault != "" {
			other(record, record.Value, ReasonMalformed, errors.New(record.Fault))
		} else if size := len(record.Value); size > MaxSize {
			other(record, record.Value, ReasonTooLarge, fmt.Errorf("the record has %d bytes, over the limit of %d", size, MaxSize))
		} else if rest = scanner.Start(record.Value); len(rest) == 0 {
			other(record, nil, "", nil)
		}
		for nth := 0; len(rest) > 0; nth++ {
			var text []byte
			var err error
			if text, rest, err = scanner.Next(rest); err != nil {
				other(record, text, ReasonMalformed, err)
			} else if !visit(record, nth, text) {
				return false
			}
		}
	}
	return true
}
