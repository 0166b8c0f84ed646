package clock

import "sync/atomic"

// HighWater is the latest of the times that it has been given. It may be used by many goroutines.
type HighWater struct{ time atomic.Int64 }

// Load returns that time, or zero.
func (h *HighWater) Load() int64 { return h.time.Load() }

// Raise gives it a time.
func (h *HighWater) Raise(t int64) {
	for old := h.Load(); old < t && !h.time.CompareAndSwap(old, t); {
		old = h.Load()
	}
}
