package counters

import (
	"context"
	"sync/atomic"

	"counterd/base/memory"
	"counterd/counters/dedupe"
)

// step is how much a part may grow before it asks for more memory.
const step = 512 << 10

// Memory is what the batches and the id filters of all streams draw on. An idle stream holds none of it.
type Memory struct {
	batches *memory.Share
	filters *dedupe.Filters
	// waiting counts those who wait to be admitted.
	waiting atomic.Int32
}

// NewMemory gives batches a share of a budget. It must come before the budget is in use.
func NewMemory(budget *memory.Budget) *Memory {
	return &Memory{batches: budget.Share(max(budget.Size()/16, 2*step)), filters: dedupe.NewFilters(budget)}
}

// BatchLimit returns the size at which a batch is full. One batch fills while another
// commits, and that leaves a third of the budget for all else. Row offsets have 32 bits.
func (m *Memory) BatchLimit() int64 {
	return min((m.batches.Budget().Size()-m.filters.Size())/3, 1<<30)
}

// TryAdmit reports whether a goroutine may start to add to a batch now, with a step and
// so many bytes more. If so, it must then call Leave with the same number.
func (m *Memory) TryAdmit(bytes int64) bool {
	return m.batches.Used() < max(m.BatchLimit()*9/4, m.batches.Floor()) && m.batches.TryStart(step+bytes)
}

// Admit waits until TryAdmit succeeds. Meanwhile memory is Short, and Admit keeps
// calling hurry, which should get batches committed.
func (m *Memory) Admit(ctx context.Context, bytes int64, hurry func()) error {
	if m.TryAdmit(bytes) {
		return nil
	}
	m.waiting.Add(1)
	defer m.waiting.Add(-1)
	return memory.Poll(ctx, func() bool {
		hurry()
		return m.TryAdmit(bytes)
	})
}

// Leave ends what was admitted.
func (m *Memory) Leave(bytes int64) { m.Charge(-step - bytes) }

// Charge counts bytes that a batch holds outside parts, or with a negative number gives them back.
func (m *Memory) Charge(bytes int64) { m.batches.Add(bytes) }

// Largest returns the most that anything can hold of the budget.
func (m *Memory) Largest() int64 { return m.batches.Budget().Largest() }

// Short reports whether someone waits for memory that batches hold.
func (m *Memory) Short() bool {
	return m.waiting.Load() > 0 || m.batches.Budget().Contended() && m.batches.Used() > m.batches.Floor()
}

// mayGrow reports whether a part of this size should take more memory rather than spill.
func (m *Memory) mayGrow(size int64) bool {
	return size < m.BatchLimit()/4 || size < m.BatchLimit()*5/4 && !m.batches.Budget().Contended()
}
