package wire

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"counterd/base/memory"
)

// MinMemory is the smallest limit that holds a batch of Kafka's default maximum size.
const MinMemory = 8 << 20

// ErrTooLarge reports a batch that cannot be read within the client's limit on memory.
var ErrTooLarge = errors.New("too large for the memory budget")

const (
	minBuffer     = 16 << 10
	maxFetchBytes = 4 << 20
	// briefPatience is how long memory of an ordinary size is waited for. Stalled clients may hold the budget for long.
	briefPatience = 100 * time.Millisecond
)

// allowances divides a client's limit between responses and decoding. Responses thus
// leave room for the workspaces that decode them, and decoding needs no more responses.
//
// Clients share a budget but not their limits: a recount must be able to read
// while the live readers are blocked in their sinks, with all that they may hold.
type allowances struct {
	responses, decoding allowance
}

// allowance takes memory for one purpose from a share of the server's budget, up to a limit.
type allowance struct {
	limit int64
	free  *semaphore.Weighted
	share *memory.Share
	take  func(context.Context, int64) error // waits for bytes of share
	held  atomic.Int64
}

func newAllowances(share *memory.Share, limit int64) *allowances {
	limit = max(limit, MinMemory)
	if share == nil {
		share = memory.NewBudget(limit).Share(limit)
	}
	responses := int64(1) << (bits.Len64(uint64(limit/4)) - 1)
	return &allowances{
		responses: allowance{limit: responses, free: semaphore.NewWeighted(responses), share: share, take: share.Start},
		decoding:  allowance{limit: limit - responses, free: semaphore.NewWeighted(limit - responses), share: share, take: share.Extend},
	}
}

// acquire waits for n bytes, which must be within the limit.
func (a *allowance) acquire(ctx context.Context, n int64) error {
	if err := a.free.Acquire(ctx, n); err != nil {
		return err
	}
	patience := briefPatience
	if n > maxFetchBytes {
		patience = memory.Patience
	}
	for {
		patient, cancel := context.WithTimeout(ctx, patience)
		err := a.take(patient, n)
		cancel()
		switch {
		case err == nil:
			a.held.Add(n)
			return nil
		case ctx.Err() != nil:
			a.free.Release(n)
			return ctx.Err()
		case a.held.CompareAndSwap(0, n):
			// Whoever holds the budget may be waiting for these very records, as a
			// recount does. So one holder at a time may overdraw it.
			a.share.Add(n)
			return nil
		}
	}
}

func (a *allowance) release(n int64) {
	a.held.Add(-n)
	a.share.Add(-n)
	a.free.Release(n)
}

// fetchBytes is how much a fetch asks for: four responses fit, each with its framing.
func (m *allowances) fetchBytes() int32 {
	return int32(min(m.responses.limit/4, maxFetchBytes) / 16 * 15)
}

// buffer holds a response. Its length is a power of two.
type buffer struct {
	bytes []byte
	owner *allowance
}

var idleBuffers freeList[int, buffer] // by length

// buffer waits until a response of the given size fits.
func (m *allowances) buffer(ctx context.Context, size int64) (*buffer, error) {
	if size > m.responses.limit {
		return nil, fmt.Errorf("a batch of about %d KiB is %w, which holds one of up to %d KiB",
			size>>10, ErrTooLarge, m.responses.limit>>10)
	}
	length := 1 << bits.Len64(uint64(max(size, minBuffer)-1))
	if err := m.responses.acquire(ctx, int64(length)); err != nil {
		return nil, err
	}
	b := idleBuffers.get(length)
	if b == nil {
		b = &buffer{bytes: make([]byte, length)}
	}
	b.owner = &m.responses
	return b, nil
}

func (b *buffer) release() {
	if b != nil {
		owner, length := b.owner, len(b.bytes) // another goroutine may take b at once
		idleBuffers.put(length, b)
		owner.release(int64(length))
	}
}
