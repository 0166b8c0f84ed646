package api

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/counters/event"
	"counterd/counters/query"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/ingest"
)

// maxCounters bounds one GetCounters.
const maxCounters = 100_000

// CounterService changes and reads counters.
type CounterService struct {
	Engine  *engine.Engine
	Ingest  *ingest.Service
	Sources Sources
	Queries *query.Runner
}

// GetCounter implements CounterService.
func (s *CounterService) GetCounter(ctx context.Context, request *v1.GetCounterRequest) (*v1.GetCounterResponse, error) {
	replies, _, err := readCounters(ctx, s.Engine, nil, request)
	if bad, ok := errors.AsType[*engine.ReadError](err); ok {
		return nil, bad.Err
	} else if err != nil {
		return nil, err
	}
	return replies[0], nil
}

// GetCounters implements CounterService.
func (s *CounterService) GetCounters(ctx context.Context, request *v1.GetCountersRequest) (*v1.GetCountersResponse, error) {
	if size := len(request.Counters) + len(request.List.GetRows()); size > maxCounters {
		return nil, fault.Limit.Errorf("a read of %d counters is over the limit of %d", size, maxCounters)
	}
	if len(request.List.GetDeltas()) > 0 {
		return nil, fault.Invalid.Errorf("a read takes no deltas; BatchIncrement adds them")
	}
	if err := reserve(ctx, countersMemory(len(request.Counters), len(request.List.GetRows()))); err != nil {
		return nil, err
	}
	if request.Wait || len(request.WaitFor) > 0 {
		if err := s.Sources.Wait(ctx, s.streamsFeeding(request), request.Wait, request.WaitFor); err != nil {
			return nil, err
		}
	}
	replies, listed, err := readCounters(ctx, s.Engine, request.List, request.Counters...)
	if bad, ok := errors.AsType[*engine.ReadError](err); ok && bad.Index >= len(request.Counters) {
		return nil, fmt.Errorf("list.rows[%d]: %w", bad.Index-len(request.Counters), bad.Err)
	}
	reply := &v1.GetCountersResponse{Counters: replies}
	if request.List != nil {
		reply.List = &v1.CountList{Values: listed}
	}
	return reply, err
}

// countersMemory is for the references and the reply of a read of counters that are named one by one, or listed.
func countersMemory(named, listed int) int64 {
	const perCounter, perDecimal, onTheWire = 24, 64, 16
	all := named + listed
	return memoryOf[engine.CounterRef](all) + memoryOf[v1.GetCounterResponse](named) +
		int64(perCounter*all+perDecimal*named) + codec.EncodeMemory(onTheWire*all)
}

// streamsFeeding returns the streams that write to any of the counters, or all if there are none.
func (s *CounterService) streamsFeeding(request *v1.GetCountersRequest) (names []string) {
	tables := map[string]bool{}
	for _, counter := range request.Counters {
		tables[counter.Table] = true
	}
	if request.List != nil {
		tables[request.List.Table] = true
	}
	for _, stream := range s.Ingest.Streams() {
		def := stream.Definition()
		if len(tables) == 0 ||
			slices.ContainsFunc(def.Def.Tables, func(table string) bool { return tables[table] }) ||
			slices.ContainsFunc(def.Rules, func(rule *rules.Rule) bool { return tables[rule.Name] }) {
			names = append(names, def.Name)
		}
	}
	return names
}

// readCounters reads the requests' counters and then those of the list, which may be nil.
func readCounters(ctx context.Context, e *engine.Engine, list *v1.CounterList, requests ...*v1.GetCounterRequest) (replies []*v1.GetCounterResponse, listed []int64, err error) {
	refs := make([]engine.CounterRef, 0, len(requests)+len(list.GetRows()))
	for i, request := range requests {
		row, err := textOrBytes("row", request.Row, request.RowBytes)
		if err != nil {
			return nil, nil, &engine.ReadError{Index: i, Err: err}
		}
		refs = append(refs, engine.CounterRef{Table: request.Table, Row: row, Column: request.Column})
	}
	for _, row := range list.GetRows() {
		refs = append(refs, engine.CounterRef{Table: list.Table, Row: row, Column: list.Column})
	}
	if err := reserve(ctx, engine.ReadMemory(refs)); err != nil {
		return nil, nil, err
	}
	replies = newMessages[v1.GetCounterResponse](len(requests))
	counts, inexact := make([]int64, len(refs)), -1
	err = query.Read(e, refs, func(i int, figure query.Figure, found bool) {
		if counts[i] = figure.Count; i >= len(requests) {
			if !figure.Whole || figure.Estimated {
				inexact = i
			}
			return
		}
		reply := replies[i]
		switch {
		case !figure.Valid:
			return
		case figure.Whole:
			reply.Value = &counts[i]
		default:
			reply.Decimal = new(figure.String())
		}
		if reply.Found = found; figure.Estimated {
			reply.Estimated = new(true)
		}
	})
	if err == nil && inexact >= 0 {
		err = &engine.ReadError{Index: inexact, Err: fault.Invalid.Errorf("%.100q is a decimal or an estimate, which a list cannot hold; ask for it in counters", list.Column)}
	}
	return replies, counts[len(requests):], err
}

// Track implements CounterService.
func (s *CounterService) Track(ctx context.Context, request *v1.TrackRequest) (*v1.TrackResponse, error) {
	stream, err := s.Ingest.Stream(request.Stream)
	if err != nil {
		return nil, err
	}
	if err := reserve(ctx, outcomeMemory(len(request.Events))); err != nil {
		return nil, err
	}
	outcome, err := stream.Track(ctx, request.Events, request.RequestId)
	if err != nil {
		return nil, err
	}
	return describeOutcome(request.Stream, outcome), nil
}

// outcomeMemory is for the rejects in the answer to so many records. It must be reserved
// before they are counted, since the call cannot be refused after that.
func outcomeMemory(records int) int64 {
	const shown, perReject = 100, 1 << 10
	return int64(min(records, shown) * perReject)
}

func describeOutcome(stream string, outcome *event.Outcome) *v1.TrackResponse {
	return &v1.TrackResponse{
		Received: outcome.Received, Counted: outcome.Counted, Rejected: outcome.Rejected,
		Duplicates: outcome.Duplicates, Skipped: outcome.Skipped, Rejects: describeRejects(stream, outcome.Rejects),
	}
}
