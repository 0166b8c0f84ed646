package api

import (
	"context"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/engine"
)

// reserveOps refuses a write that is too large, before its operations are built.
func reserveOps(ctx context.Context, n int) error {
	if n > engine.MaxOps {
		return fault.Limit.Errorf("a write may name at most %d cells and rows, not %d; send it in parts", engine.MaxOps, n)
	}
	const perOp = 48 // a small value, and a place in sorted lists of columns
	return reserve(ctx, memoryOf[engine.Op](n)+perOp*int64(n))
}

// commit applies ops as one write, and returns each one's counter. The memory that it
// reserves then serves for the reply, which takes less, and must not be refused.
func commit(ctx context.Context, e *engine.Engine, ops []engine.Op, requestID string, durability v1.Durability) ([]int64, error) {
	if durability < v1.Durability_DURABILITY_UNSPECIFIED || durability > v1.Durability_DURABILITY_ASYNC {
		return nil, fault.Invalid.Errorf("durability %d is not DURABILITY_SYNC or DURABILITY_ASYNC", durability)
	}
	writes := []engine.Write{{Ops: ops, RequestID: requestID}}
	if err := reserve(ctx, engine.WriteMemory(writes)); err != nil {
		return nil, err
	}
	results, err := e.Commit(&engine.Batch{Async: durability == v1.Durability_DURABILITY_ASYNC, Writes: writes})
	if err != nil {
		return nil, err
	}
	return results[0].Values, nil
}
