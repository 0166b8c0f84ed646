package ingest

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"counterd/counters"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/engine"
)

// ledger is a stream's durable account of itself. It is replaced, never modified.
// Its state records, under stream/NAME/, are:
//
//	ledger                  the exported fields, in JSON
//	position/SOURCE/READER  event time (8, big-endian), then the source's own bytes
//	reject/SLOT             a event.Reject in JSON; the slots form a ring
type ledger struct {
	// Commits makes each ledger differ from the last, so that expecting it also
	// vouches for the positions committed with it.
	Commits int64 `json:"commits"`
	event.Tally
	Causes []CauseCount `json:"causes,omitempty"`
	// Rejects counts those ever put in the ring.
	Rejects int64            `json:"rejects"`
	Fields  rules.FieldWatch `json:"fields,omitempty"`

	prefix  string
	encoded []byte
	// positions leaves out those of files, which are many and are read from the store.
	positions map[readerKey]Position
	replaced  chan struct{}
}

type readerKey struct{ source, reader string }

// CauseCount is how many rejects have had a cause.
type CauseCount struct {
	event.Cause
	Count int64 `json:"count"`
}

func statePrefix(stream string) string { return "stream/" + stream + "/" }

func loadLedger(e *engine.Engine, stream string) (*ledger, error) {
	v, err := e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	l, err := readLedger(v, stream)
	if err != nil {
		return nil, err
	}
	return l, v.EachState(l.prefix+"position/", func(key string, value []byte) error {
		if source, reader, _ := strings.Cut(key, "/"); source != event.SourceFile {
			position := decodePosition(value)
			if position.EventTime > v.Time().Limit { // format 1 took any time that its record agreed with
				position.EventTime = 0
			}
			l.positions[readerKey{source, reader}] = position
		}
		return nil
	})
}

const filePrefix = "position/" + event.SourceFile + "/"

func decodePosition(value []byte) Position {
	return Position{slices.Clone(value[8:]), int64(binary.BigEndian.Uint64(value))}
}

func readLedger(v *engine.View, stream string) (l *ledger, err error) {
	l = &ledger{prefix: statePrefix(stream), positions: map[readerKey]Position{}, replaced: make(chan struct{})}
	if l.encoded, err = v.State(l.prefix + "ledger"); l.encoded != nil {
		err = json.Unmarshal(l.encoded, l)
	}
	return l, err
}

func (l *ledger) expect() []engine.State {
	return []engine.State{{Key: l.prefix + "ledger", Value: l.encoded}}
}

func (l *ledger) rejectKey(n int64) string {
	return fmt.Sprintf("%sreject/%04d", l.prefix, n%event.KeptRejects)
}

// after returns the ledger that follows a batch, and the records that store it.
func (l *ledger) after(b *batch, outcome *event.Outcome) (*ledger, []engine.State) {
	next := *l
	next.replaced = make(chan struct{})
	next.Commits++
	next.Add(outcome.Tally)
	next.Fields = counters.WatchFields(l.Fields, b.idle)
	if len(outcome.Causes) > 0 {
		next.Causes = addCauses(l.Causes, outcome.Causes)
	}
	var state []engine.State
	for _, reject := range outcome.Rejects {
		state = append(state, engine.State{Key: next.rejectKey(next.Rejects), Value: encode(reject)})
		next.Rejects++
	}
	if len(b.positions) > 0 {
		next.positions = maps.Clone(l.positions)
	}
	for key, position := range b.positions {
		position.EventTime = max(position.EventTime, l.positions[key].EventTime)
		if key.source != event.SourceFile {
			next.positions[key] = position
		}
		state = append(state, engine.State{Key: l.prefix + "position/" + key.source + "/" + key.reader,
			Value: append(binary.BigEndian.AppendUint64(nil, uint64(position.EventTime)), position.Data...)})
	}
	next.encoded = encode(&next)
	return &next, append(state, engine.State{Key: l.prefix + "ledger", Value: next.encoded})
}

func encode(v any) []byte {
	encoded, _ := json.Marshal(v) // plain data cannot fail
	return encoded
}

func addCauses(before []CauseCount, more map[event.Cause]int64) (after []CauseCount) {
	sums := maps.Clone(more)
	for _, c := range before {
		sums[c.Cause] += c.Count
	}
	for cause, count := range sums {
		after = append(after, CauseCount{cause, count})
	}
	slices.SortFunc(after, func(a, b CauseCount) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Rollup, b.Rollup))
	})
	return after
}

// Status is a stream's durable tallies, and what is amiss.
type Status struct {
	event.Tally
	Causes []CauseCount
	// Warnings name the fields that the rules read and events lack.
	Warnings []string
	// Err is why nothing is being committed. Stopped says that only a restart will help.
	Err     error
	Stopped bool
}

// Status returns the stream's status.
func (s *Stream) Status() Status {
	stored := s.stored.Load()
	status := Status{Tally: stored.Tally, Causes: stored.Causes}
	for _, name := range stored.Fields.Lacking() {
		status.Warnings = append(status.Warnings, stored.Fields.Warning(name))
	}
	if err := s.failed.Load(); err != nil {
		status.Err, status.Stopped = *err, true
	} else if err := s.stalled.Load(); err != nil {
		status.Err = *err
	}
	return status
}

// Rejects returns up to limit of the last [event.KeptRejects] rejects, newest first.
func (s *Stream) Rejects(limit int) ([]event.Reject, error) {
	v, err := s.service.e.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	l, err := readLedger(v, s.name)
	if err != nil {
		return nil, err
	}
	rejects := make([]event.Reject, max(0, min(int64(limit), l.Rejects, event.KeptRejects)))
	for i := range rejects {
		encoded, err := v.State(l.rejectKey(l.Rejects - 1 - int64(i)))
		if err := errors.Join(err, json.Unmarshal(encoded, &rejects[i])); err != nil {
			return nil, err
		}
	}
	return rejects, nil
}
