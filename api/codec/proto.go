package codec

import (
	"bytes"
	"context"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"counterd/base/memory"
)

// generated is what vtprotobuf adds to our messages. Well-known types, and those
// of the reflection service, lack it.
type generated interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
}

// Proto is the binary [Codec]. It is also a connect.Codec, for clients.
type Proto struct{}

// Name implements connect.Codec.
func (Proto) Name() string { return "proto" }

// Marshal implements connect.Codec.
func (p Proto) Marshal(message any) ([]byte, error) { return p.MarshalAppend(nil, message) }

// MarshalAppend lets Connect reuse its buffers.
func (p Proto) MarshalAppend(dst []byte, message any) ([]byte, error) {
	m := message.(proto.Message)
	return appendProto(dst, m, p.Size(m))
}

// Unmarshal implements connect.Codec. The message's strings share one copy of
// data, so clone any that is to be kept for long.
func (Proto) Unmarshal(data []byte, message any) error {
	return unmarshalProto(bytes.Clone(data), message.(proto.Message))
}

// Decode implements [Codec].
func (Proto) Decode(ctx context.Context, data []byte, message proto.Message) error {
	size, err := decodedSize(data, message)
	if err != nil {
		return err
	}
	if err := memory.From(ctx).Grow(ctx, size); err != nil {
		return err
	}
	return unmarshalProto(data, message)
}

func unmarshalProto(data []byte, message proto.Message) error {
	if m, ok := message.(generated); ok {
		return m.UnmarshalVTUnsafe(data)
	}
	return proto.Unmarshal(data, message)
}

// Size implements [Codec].
func (Proto) Size(message proto.Message) int {
	if m, ok := message.(generated); ok {
		return m.SizeVT()
	}
	return proto.Size(message)
}

// Encode implements [Codec]. A map, or a list of numbers, is always one piece.
func (p Proto) Encode(dst []byte, message proto.Message, overflow io.Writer) ([]byte, error) {
	size := p.Size(message)
	if size <= pieceSize {
		return appendProto(dst, message, size)
	}
	w := protoWriter{output{out: slices.Grow(dst, pieceSize+2*sliceSize), overflow: overflow}}
	w.message(message, size)
	return w.out, w.err
}

func appendProto(dst []byte, message proto.Message, size int) ([]byte, error) {
	m, ok := message.(generated)
	if !ok {
		return proto.MarshalOptions{}.MarshalAppend(dst, message)
	}
	start := len(dst)
	dst = slices.Grow(dst, size)[:start+size]
	_, err := m.MarshalToSizedBufferVT(dst[start:])
	return dst, err
}

// protoWriter takes a large message apart, down to parts that are small enough to encode whole.
type protoWriter struct{ output }

func (w *protoWriter) message(message proto.Message, size int) {
	if size <= sliceSize {
		w.keep(appendProto(w.out, message, size))
		return
	}
	rest := message.ProtoReflect().New()
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap() || !isDelimited(field.Kind()):
			rest.Set(field, value)
		case field.IsList():
			for list, i := value.List(), 0; i < list.Len(); i++ {
				w.field(field, list.Get(i))
			}
		default:
			w.field(field, value)
		}
		return w.err == nil
	})
	w.keep(Proto{}.MarshalAppend(w.out, rest.Interface()))
}

// isDelimited reports whether each value of this kind is preceded by its length.
func isDelimited(kind protoreflect.Kind) bool {
	return kind == protoreflect.MessageKind || kind == protoreflect.StringKind || kind == protoreflect.BytesKind
}

func (w *protoWriter) field(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	w.spill()
	w.out = protowire.AppendTag(w.out, field.Number(), protowire.BytesType)
	switch field.Kind() {
	case protoreflect.StringKind:
		writeDelimited(w, value.String())
	case protoreflect.BytesKind:
		writeDelimited(w, value.Bytes())
	default:
		message := value.Message().Interface()
		size := Proto{}.Size(message)
		w.out = protowire.AppendVarint(w.out, uint64(size))
		w.message(message, size)
	}
}

func writeDelimited[T string | []byte](w *protoWriter, data T) {
	w.out = protowire.AppendVarint(w.out, uint64(len(data)))
	for ; len(data) > 0; w.spill() {
		n := min(len(data), sliceSize)
		w.out, data = append(w.out, data[:n]...), data[n:]
	}
}
