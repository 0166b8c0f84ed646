package server

import (
	"counterd/base/cores"
	"counterd/base/memory"
	"counterd/engine"
)

// Options.Memory is divided into the program's code, the store's caches, one
// budget for all work, and room for the runtime and the garbage collector.
// docs/memory.md has the sizes.

// codeMemory is the executable's code and constants. Linux may map them all, in huge pages.
const codeMemory = 46 << 20

func (o *Options) cacheMemory() int64 { return (o.Memory - 92<<20) * 8 / 21 }
func (o *Options) workMemory() int64  { return (o.Memory - 66<<20) * 31 / 64 }

// kafkaMemory bounds the buffers of one Kafka client, and so the size of a batch.
func (o *Options) kafkaMemory() int64 { return o.Memory / 8 }

// budget is the memory for work, and the share of it that all Kafka clients draw on.
type budget struct {
	*memory.Budget
	kafka *memory.Share
}

func newBudget(size int64) budget {
	b := memory.NewBudget(size)
	return budget{b, b.Share(size / 32)}
}

// GoMemoryLimit is the limit for Go's runtime that keeps the process within
// Memory, beside the program's code and what Pebble holds outside the heap.
func (o *Options) GoMemoryLimit() int64 {
	overshoot := 3<<19 + int64(min(cores.Count, 16))<<18 // the limit is soft, and more so with more threads
	limit := o.Memory*15/16 - codeMemory - overshoot
	if engine.PebbleIsOffHeap {
		limit -= engine.PebbleMemory(o.cacheMemory()) * 9 / 8 // with malloc's own waste
	}
	return limit
}
