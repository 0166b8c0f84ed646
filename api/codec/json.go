package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"counterd/base/memory"
)

// JSON is the [Codec] for JSON, as protojson defines it.
//
// It has a reader and a writer of its own. By BenchmarkJSON they are about 3 and
// 10 times as fast as protojson, which also needs a second copy of a whole message.
// The reader gives up on anything unusual; protojson then starts afresh, and words every error.
type JSON struct{}

// Marshal returns the whole encoding of a message.
func (j JSON) Marshal(message proto.Message) ([]byte, error) { return j.Encode(nil, message, nil) }

// Encode implements [Codec].
func (JSON) Encode(dst []byte, message proto.Message, overflow io.Writer) ([]byte, error) {
	w, v := writer{output{out: dst, overflow: overflow}}, reflect.ValueOf(message)
	w.message(layoutOf(v.Type()), v)
	return w.out, w.err
}

// Size implements [Codec].
func (j JSON) Size(message proto.Message) int {
	var written byteCounter
	end, _ := j.Encode(nil, message, &written) // the Encode that follows reports it
	return int(written) + len(end)
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// Decode implements [Codec].
func (JSON) Decode(ctx context.Context, data []byte, message proto.Message) error {
	if len(data) == 0 {
		return errors.New("the body is empty; send a JSON object, at least {}")
	}
	if len(data) > maxItems {
		if err := checkLimits(data); err != nil {
			return err
		}
	}
	reservation := memory.From(ctx)
	before := reservation.Used()
	r := newReader(ctx, data)
	if r.read(message) || r.refused != nil {
		return r.refused
	}
	stoppedAt := r.tokens.InputOffset()
	proto.Reset(message)
	reservation.ShrinkTo(before)
	if err := reservation.Grow(ctx, protojsonMemory(data)); err != nil {
		return fmt.Errorf("the JSON is wrong or unusual near byte %d, and too large to examine: %w", stoppedAt, err)
	}
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(data, message); err != nil {
		return fmt.Errorf("read JSON: %w", err)
	}
	return nil
}

// protojsonMemory returns the most that protojson needs for data. It copies every
// string, and an error quotes one whole. Any object may hold maps.
func protojsonMemory(data []byte) int64 {
	return int64(4*len(data) + 512*bytes.Count(data, []byte("{")) + 160*(1+bytes.Count(data, []byte(","))+bytes.Count(data, []byte("["))))
}

// checkLimits applies the limits on items and depth.
func checkLimits(data []byte) error {
	var open []byte
	items, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if open = append(open, c); len(open) > maxDepth {
				return errTooDeep
			}
			items++
		case len(open) == 0:
		case c == ']' || c == '}':
			open = open[:len(open)-1]
		case c == ',' && open[len(open)-1] == '[':
			items++
		}
	}
	if items > maxItems {
		return errTooManyItems
	}
	return nil
}
