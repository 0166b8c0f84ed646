// Package codec encodes and decodes the API's messages, within the memory of a call.
//
// [Proto] is ordinary protobuf. [JSON] writes zeros out and refuses unknown
// fields, so a misspelt one is never ignored.
package codec

import (
	"context"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"
)

// Codec is one encoding of messages.
type Codec interface {
	// Decode fills an empty message. It reserves the message's memory before it
	// allocates it, from the reservation in ctx. The message takes data over: its
	// strings point into it, so clone any that is to be kept for long.
	Decode(ctx context.Context, data []byte, message proto.Message) error
	// Encode appends a message to dst. Of a large message it returns only the end,
	// having written the rest to overflow in pieces, so that no buffer holds it all.
	Encode(dst []byte, message proto.Message, overflow io.Writer) ([]byte, error)
	// Size returns the length of a message's encoding.
	Size(message proto.Message) int
}

// EncodeMemory returns the most that Encode needs for a message of about this
// size in protobuf. In JSON a byte may take six.
func EncodeMemory(size int) int64 { return int64(min(6*size, pieceSize*3/2)) }

// Limits on a request.
const (
	maxItems = 400_000
	// maxDepth protects the stack, since the generated decoders recurse without limit.
	maxDepth = 100
)

var (
	errTooManyItems = fmt.Errorf("a request may hold at most %d list items and objects; send it in parts", maxItems)
	errTooDeep      = fmt.Errorf("a request may nest at most %d deep", maxDepth)
)

// The memory that Go takes for the parts of a decoded message.
const (
	// boxMemory is for an optional field or a member of a oneof.
	boxMemory      = 24
	mapMemory      = 256
	mapEntryMemory = 72
	// listGrowth allows for the spare capacity of a list that is built by append.
	listGrowth = 2
)

// structMemory allows for the allocator's size classes.
func structMemory(size uintptr) int64 { return int64(size + size/8) }

const (
	// pieceSize is how much of an encoding is gathered before it overflows.
	pieceSize = 256 << 10
	// sliceSize is how much of a long string is encoded at a time. Base64 needs a multiple of three.
	sliceSize = 6 << 10
)

// output gathers an encoding, and keeps the first error.
type output struct {
	out      []byte
	overflow io.Writer
	err      error
}

func (o *output) keep(out []byte, err error) {
	if o.out = out; o.err == nil {
		o.err = err
	}
}

// spill writes out a full piece. The last byte stays, since JSON looks back at it.
func (o *output) spill() {
	if last := len(o.out) - 1; last >= pieceSize && o.overflow != nil {
		if o.err == nil {
			_, o.err = o.overflow.Write(o.out[:last])
		}
		o.out = append(o.out[:0], o.out[last])
	}
}
