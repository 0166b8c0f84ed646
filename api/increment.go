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
func (s *CounterService) Increment(ctx context.Context, request *v1.IncrementRequest) (*v1.IncrementResponse, error) {
	size := increments.CountOps(request)
	if err := reserveOps(ctx, size); err != nil {
		return nil, err
	}
	ops, err := increments.AppendOps(make([]engine.Op, 0, size), request)
	if err != nil {
		return nil, err
	}
	values, err := commit(ctx, s.Engine, ops, request.RequestId, request.Durability)
	if err != nil {
		return nil, err
	}
	reply := new(v1.IncrementResponse)
	answerIncrement(reply, request, values)
	return reply, nil
}

// BatchIncrement implements CounterService.
func (s *CounterService) BatchIncrement(ctx context.Context, request *v1.BatchIncrementRequest) (*v1.BatchIncrementResponse, error) {
	list := request.List
	size := len(list.GetRows())
	if len(list.GetDeltas()) != size {
		return nil, fault.Invalid.Errorf("list has %d rows and %d deltas; give a delta for each row", size, len(list.Deltas))
	}
	for _, increment := range request.Increments {
		size += increments.CountOps(increment)
	}
	if err := reserveOps(ctx, size); err != nil {
		return nil, err
	}
	pooled := opBuffers.Get().(*[]engine.Op)
	ops := slices.Grow(*pooled, size)
	defer func() {
		if clear(ops); cap(ops) <= 4096 {
			*pooled = ops[:0]
			opBuffers.Put(pooled)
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
	values, err := commit(ctx, s.Engine, ops, request.RequestId, request.Durability)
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

// opBuffers lets batches reuse their operations. Cache misses in fresh memory cost 5% of a call.
var opBuffers = sync.Pool{New: func() any { return new([]engine.Op) }}

// newMessages returns n empty messages, in only two allocations.
func newMessages[T any](n int) []*T {
	messages, pointers := make([]T, n), make([]*T, n)
	for i := range messages {
		pointers[i] = &messages[i]
	}
	return pointers
}

// answerIncrement fills reply from the first values, which are those of the
// request's operations, and returns the rest. The reply takes over the request's map.
func answerIncrement(reply *v1.IncrementResponse, request *v1.IncrementRequest, values []int64) []int64 {
	if len(request.Columns) == 0 {
		reply.Value = &values[0]
		return values[1:]
	}
	reply.Values = request.Columns // it has the right keys, and a new map is slow to build
	for i, column := range increments.Columns(make([]string, 0, 8), request) {
		reply.Values[column] = values[i]
	}
	return values[len(reply.Values):]
}
