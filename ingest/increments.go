package ingest

import (
	"bytes"
	"fmt"

	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/engine"
)

// incrementRecord is one request of a stream of increments. Only the commit can
// tell whether it overflows or repeats a request id.
type incrementRecord struct {
	write  engine.Write
	from   event.Origin
	record event.Record // its value is the request's own text
	// chunk is the outcome of the chunk that it came in.
	chunk *event.Outcome
}

// incrementOverhead is about the memory that an operation needs through its commit.
const incrementOverhead = 1024

func checkTables(e *engine.Engine, def *rules.Stream) error {
	for _, name := range def.Def.Tables {
		// A table that does not exist may yet be created; its records are rejected until then.
		if t, err := e.Table(name); err == nil && t.Owner != "" {
			return fmt.Errorf("table %q is written only by %s", name, t.Owner)
		}
	}
	return nil
}

// readIncrements parses records. It tallies those that it cannot hand on.
func (s *Stream) readIncrements(from event.Origin, records []event.Record, outcome *event.Outcome) (parsed []incrementRecord, size int64) {
	scanner, reject := event.NewScanner(new(event.Paths), 0), outcome.TallyNonEvents(from)
	tables, now := s.Definition().Def.Tables, s.service.e.Clock().Read()
	event.Each(scanner, records, reject, func(record *event.Record, _ int, text []byte) bool {
		if write, err := s.service.opts.ParseIncrement(text, tables); err != nil {
			reject(record, text, event.ReasonRefused, err)
		} else {
			write.Time = from.WriteTime(record, now)
			parsed = append(parsed, incrementRecord{write, from, event.Record{Value: bytes.Clone(text), Time: record.Time, Offset: record.Offset}, outcome})
			size += int64(2*len(text) + incrementOverhead*len(write.Ops))
		}
		return true
	})
	return parsed, size
}

// incrementOutcomes are what a commit made of a batch's increments.
type incrementOutcomes struct {
	all     event.Outcome
	byChunk map[*event.Outcome]*event.Outcome
}

func tallyIncrements(records []incrementRecord, results []engine.Result) *incrementOutcomes {
	v := &incrementOutcomes{byChunk: map[*event.Outcome]*event.Outcome{}}
	for i := range records {
		r := &records[i]
		if v.byChunk[r.chunk] == nil {
			v.byChunk[r.chunk] = new(event.Outcome)
		}
		for _, outcome := range [...]*event.Outcome{&v.all, v.byChunk[r.chunk]} {
			outcome.Received++
			switch result := results[i]; {
			case result.Err != nil:
				outcome.Rejected++
				outcome.AddReject(event.Cause{Reason: event.ReasonRefused}, result.Err, r.from, &r.record, r.record.Value)
			case result.Repeated:
				outcome.Duplicates++
			default:
				outcome.Counted++
			}
		}
	}
	return v
}
