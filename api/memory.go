package api

import (
	"context"
	"unsafe"

	"counterd/api/codec"
	"counterd/base/memory"
)

// The router has charged a call for its request. A handler reserves all else
// before it allocates it, and keeps it until the router has sent the reply.

// reserve waits until the call has n more bytes.
func reserve(ctx context.Context, n int64) error { return memory.From(ctx).Grow(ctx, n) }

// memoryOf returns the memory of an array of n items.
func memoryOf[T any](n int) int64 {
	var item T
	return int64(n) * int64(unsafe.Sizeof(item))
}

// sized is any message of the API.
type sized interface{ SizeVT() int }

// replyMemory estimates the memory of a reply of names and short texts, and of its encoding.
func replyMemory(reply sized) int64 {
	size := reply.SizeVT()
	return int64(size+min(8*size, 1<<20)) + codec.EncodeMemory(size)
}

// reserveReply charges for a reply that is built already. That is only for one which
// is seldom large, and for a call that changes nothing, since it may yet be refused.
func reserveReply[T sized](ctx context.Context, reply T) (T, error) {
	return reply, reserve(ctx, replyMemory(reply))
}

// growMessage reserves n more bytes for a stream's message that holds so many already, and
// reports whether it has. If not, the message must go as it is. So streams send shorter
// messages when memory is short, and those that stall hold little of it.
func growMessage(reservation *memory.Reservation, held, n int64) bool {
	if held+n <= memory.Small/4 {
		return reservation.TryGrow(n) == nil
	}
	return reservation.GrowIfSpare(n)
}

// asString and asBytes share the memory of a request, which nothing changes, to spare a copy.
func asString(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
func asBytes(text string) []byte  { return unsafe.Slice(unsafe.StringData(text), len(text)) }
