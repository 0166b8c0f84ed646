package api

import (
	"context"
	"fmt"
	"slices"
	"sync"

	v1 "counterd/api/counterd/v1"
	"counterd/api/increments"
	"counterd/base/fault"
	"counterd/engine"
)

// Increment implements CounterService.
func (s *CounterService) Increment(_ context.Context, request *v1.IncrementRequest) (*v1.IncrementResponse, error) {
	ops, err := increments.AppendOps(nil, request)
	if err != nil {
		return nil, err
	}
	values, err := commit(s.Engine, ops, request.RequestId, request.Durability)
	if err != nil {
		return nil, err
	}
	reply := new(v1.IncrementResponse)
	answerIncrement(reply, request, values)
	return reply, nil
}

// BatchIncrement implements CounterService.
func (s *CounterService) BatchIncrement(_ context.Context, request *v1.BatchIncrementRequest) (*v1.BatchIncrementResponse, error) {
	list := request.List
	size := len(list.GetRows())
	if len(list.GetDeltas()) != size {
		return nil, fault.Invalid.Errorf("list has %d rows and %d deltas; give a delta for each row", size, len(list.Deltas))
	}
	for _, increment := range request.Increments {
		size += max(len(increment.Columns), 1)
	}
	if size > engine.MaxOps {
		return nil, fault.Limit.Errorf("a batch of %d columns is over the limit of %d", size, engine.MaxOps)
	}
	room := opBuffers.Get().(*[]engine.Op)
	ops := slices.Grow(*room, size)
	defer func() {
		if clear(ops); cap(ops) <= 4096 {
			*room = ops[:0]
			opBuffers.Put(room)
		}
	}()
	for i, increment := range request.Increments {
		var err error
		if increment.RequestId != "" || increment.Durability != v1.Durability_DURABILITY_UNSPECIFIED {
			err = fault.Invalid.Errorf("set requestId and durability on the batch, which lands whole")
		} else {
			ops, err = increments.AppendOps(ops, increment)
		}
		if err != nil {
			return nil, fmt.Errorf("increments[%d]: %w", i, err)
		}
	}
	family, qualifier := engine.SplitColumn(list.GetColumn())
	for i, row := range list.GetRows() {
		ops = append(ops, engine.Op{Table: list.Table, Row: row, Family: family, Qualifier: qualifier, Delta: list.Deltas[i]})
	}
	values, err := commit(s.Engine, ops, request.RequestId, request.Durability)
	if err != nil {
		return nil, err
	}
	results := newMessages[v1.IncrementResponse](len(request.Increments))
	for i, increment := range request.Increments {
		values = answerIncrement(results[i], increment, values)
	}
	reply := &v1.BatchIncrementResponse{Results: results}
	if list != nil {
		reply.List = &v1.CountList{Values: values}
	}
	return reply, nil
}

// opBuffers spares each batch fresh memory, whose cache misses cost a twentieth of the call.
var opBuffers = sync.Pool{New: func() any { return new([]engine.Op) }}

// newMessages returns n empty messages for two allocations.
func newMessages[T any](n int) []*T {
	messages, pointers := make([]T, n), make([]*T, n)
	for i := range messages {
		pointers[i] = &messages[i]
	}
	return pointers
}

// commit applies ops as one write, and returns each one's counter.
func commit(e *engine.Engine, ops []engine.Op, requestID string, durability v1.Durability) ([]int64, error) {
	if durability < v1.Durability_DURABILITY_UNSPECIFIED || durability > v1.Durability_DURABILITY_ASYNC {
		return nil, fault.Invalid.Errorf("durability %d is not DURABILITY_SYNC or DURABILITY_ASYNC", durability)
	}
	results, err := e.Commit(&engine.Batch{
		Async:  durability == v1.Durability_DURABILITY_ASYNC,
		Writes: []engine.Write{{Ops: ops, RequestID: requestID}},
	})
	if err != nil {
		return nil, err
	}
	return results[0].Values, nil
}

// answerIncrement fills reply from the first values, which are those of the
// request's operations, and returns the rest. It uses the request up.
func answerIncrement(reply *v1.IncrementResponse, request *v1.IncrementRequest, values []int64) []int64 {
	if len(request.Columns) == 0 {
		reply.Value = &values[0]
		return values[1:]
	}
	reply.Values = request.Columns // it has the right keys, and a new map is dear
	for i, column := range increments.Columns(make([]string, 0, 8), request) {
		reply.Values[column] = values[i]
	}
	return values[len(reply.Values):]
}
