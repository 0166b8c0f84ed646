package server

import (
	"counterd/base/memory"
	"counterd/engine"
)

// Options.Memory is divided into the program itself, the store's caches, one
// budget for all work, and room for the garbage collector.
const (
	// codeMemory is the part of the executable that comes to be resident.
	codeMemory = 38 << 20
	// idleMemory is that and the heap of an idle server.
	idleMemory = codeMemory + 10<<20
)

func (o *Options) cacheMemory() int64 { return (o.Memory - 64<<20) * 5 / 14 }
func (o *Options) workMemory() int64  { return (o.Memory - idleMemory) * 15 / 32 }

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
	limit := o.Memory*15/16 - codeMemory
	if engine.PebbleIsOffHeap {
		limit -= engine.PebbleMemory(o.cacheMemory()) * 9 / 8 // with malloc's own waste
	}
	return limit
}
