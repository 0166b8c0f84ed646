package ingest

import (
	"bytes"
	"errors"
	"fmt"

	"counterd/base/fault"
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

// Increments cannot be spilled as summed rows are. So a chunk of them is read
// within an allowance of memory, and read again with a larger one if that runs out.
var errOverAllowance = errors.New("the increments need more than their allowance")

// ErrTooManyIncrements is wrapped by the error for a chunk that no allowance can hold.
var ErrTooManyIncrements = errors.New("send fewer at a time, or raise --memory")

func (s *Stream) firstAllowance(chunk Chunk) int64 {
	const usualExpansion = 24
	if s.Definition().Def.Format != rules.FormatIncrements {
		return 0
	}
	return min(usualExpansion*chunk.size(), s.service.memory.Largest()/3)
}

func (s *Stream) nextAllowance(chunk Chunk, last int64) (int64, error) {
	most := s.service.memory.Largest() * 7 / 8
	if chunk.Source == event.SourceKafka && len(chunk.Records) > 1 { // its reader can split it
		most = s.service.memory.Largest() / 3
	}
	if last >= most {
		return 0, fault.Limit.Errorf("the increments need over the limit of %d MiB for one commit; %w", most>>20, ErrTooManyIncrements)
	}
	return min(max(last*3/2, 1<<20), most), nil
}

func checkTables(e *engine.Engine, def *rules.Stream) error {
	for _, name := range def.Def.Tables {
		// A table that does not exist may yet be created; its records are rejected until then.
		if t, err := e.Table(name); err == nil && t.Owner != "" {
			return fmt.Errorf("table %q is written only by %s", name, t.Owner)
		}
	}
	return nil
}

// appendIncrements parses records, and adds to size the memory that they need through their
// commit. It stops once that is over a limit. It tallies those that it cannot hand on.
func (s *Stream) appendIncrements(parsed []incrementRecord, size, limit int64, from event.Origin, records []event.Record, outcome *event.Outcome) ([]incrementRecord, int64) {
	const recordSize, opSize = 384, 176
	scanner, reject := event.NewScanner(new(event.Paths), 0), outcome.TallyNonEvents(from)
	tables, now, largest := s.Definition().Def.Tables, s.service.e.Clock().Read(), s.service.memory.Largest()*3/4
	event.Each(scanner, records, reject, func(record *event.Record, _ int, text []byte) bool {
		write, err := s.service.opts.ParseIncrement(text, tables)
		needed := int64(recordSize+2*len(text)+opSize*len(write.Ops)) + engine.WriteMemory([]engine.Write{write})
		switch {
		case err != nil:
			reject(record, text, event.ReasonRefused, err)
		case needed > largest:
			reject(record, text, event.ReasonTooLarge, fmt.Errorf("the increment needs %d MiB, over the limit of %d MiB that --memory leaves for one", needed>>20, largest>>20))
		default:
			write.Time = from.WriteTime(record, now)
			parsed = append(parsed, incrementRecord{write, from, event.Record{Value: bytes.Clone(text), Time: record.Time, Offset: record.Offset}, outcome})
			size += needed
		}
		return size <= limit
	})
	return parsed, size
}

// screenIncrements commits the records that the engine takes. A commit holds its tallies, so these must be known
// beforehand: commit is given some writes, and a result for each record. If the engine finds more to leave out, it is called again.
func screenIncrements(records []incrementRecord, commit func([]engine.Write, []engine.Result) ([]engine.Result, error)) error {
	// Starting afresh could go on for ever while callers keep moving a counter across its limit.
	const mostRestarts = 8
	results := make([]engine.Result, len(records))
	for restarts := 0; ; {
		writes, places := make([]engine.Write, 0, len(records)), make([]int, 0, len(records))
		for i := range records {
			if results[i].Err == nil && !results[i].Repeated {
				writes, places = append(writes, records[i].write), append(places, i)
			}
		}
		found, err := commit(writes, results)
		if !errors.Is(err, engine.ErrScreened) {
			return err
		}
		if len(writes) < len(records) && restarts < mostRestarts { // another writer has come between, so those left out may fit now
			restarts++
			clear(results)
			continue
		}
		progress := false
		for k, at := range places {
			results[at], progress = found[k], progress || found[k].Repeated || found[k].Err != nil
		}
		if !progress {
			return err // it is about a write that is no record's
		}
	}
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
