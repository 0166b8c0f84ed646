package ingest

import (
	"bytes"
	"fmt"

	"counterd/counters"
	"counterd/counters/event"
	"counterd/engine"
)

// incrementRecord is one request of a stream of increments. Only the commit can
// tell whether it overflows or repeats a request id.
type incrementRecord struct {
	write  engine.Write
	from   counters.Origin
	record counters.Record // its value is the request's own text
	// chunk is the outcome of the chunk that it came in.
	chunk *counters.Outcome
}

// incrementOverhead is about the memory that an operation needs through its commit.
const incrementOverhead = 1024

func checkTables(e *engine.Engine, def *counters.Stream) error {
	for _, name := range def.Def.Tables {
		// A table that does not exist may yet be created; its records are rejected until then.
		if t, err := e.Table(name); err == nil && t.Owner != "" {
			return fmt.Errorf("table %q is written only by %s", name, t.Owner)
		}
	}
	return nil
}

// readIncrements parses records. It tallies those that it cannot hand on.
func (s *Stream) readIncrements(from counters.Origin, records []counters.Record, outcome *counters.Outcome) (parsed []incrementRecord, size int64) {
	scanner, reject := event.NewScanner(new(event.Paths), 0), outcome.TallyNonEvents(from)
	tables, now := s.Definition().Def.Tables, s.service.e.Clock().Read()
	counters.EachEvent(scanner, records, reject, func(record *counters.Record, _ int, text []byte) bool {
		if write, err := s.service.opts.ParseIncrement(text, tables); err != nil {
			reject(record, text, counters.ReasonRefused, err)
		} else {
			write.Time = from.WriteTime(record, now)
			parsed = append(parsed, incrementRecord{write, from, counters.Record{Value: bytes.Clone(text), Time: record.Time, Offset: record.Offset}, outcome})
			size += int64(2*len(text) + incrementOverhead*len(write.Ops))
		}
		return true
	})
	return parsed, size
}

// verdicts are what a commit made of a batch's increments.
type verdicts struct {
	all     counters.Outcome
	byChunk map[*counters.Outcome]*counters.Outcome
}

func judgeIncrements(records []incrementRecord, results []engine.Result) *verdicts {
	v := &verdicts{byChunk: map[*counters.Outcome]*counters.Outcome{}}
	for i := range records {
		r := &records[i]
		if v.byChunk[r.chunk] == nil {
			v.byChunk[r.chunk] = new(counters.Outcome)
		}
		for _, outcome := range [...]*counters.Outcome{&v.all, v.byChunk[r.chunk]} {
			outcome.Received++
			switch result := results[i]; {
			case result.Err != nil:
				outcome.Rejected++
				outcome.AddReject(counters.Cause{Reason: counters.ReasonRefused}, result.Err, r.from, &r.record, r.record.Value)
			case result.Repeated:
				outcome.Duplicates++
			default:
				outcome.Counted++
			}
		}
	}
	return v
}
