package codec

import (
	"fmt"
	"reflect"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// decodedSize returns the memory that data will take as a message, beside data
// itself: a list item of two bytes can take a hundred times that. It also
// checks the limits on items and depth.
func decodedSize(data []byte, message proto.Message) (int64, error) {
	var s sizer
	err := s.add(data, costsOf(message), 1)
	return s.bytes, err
}

type sizer struct {
	bytes int64
	items int
}

func (s *sizer) add(data []byte, costs fieldCosts, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	for previous := protowire.Number(0); len(data) > 0; {
		number, kind, content, size := consumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		data = data[size:]
		if int(number) >= len(costs) || !costs[number].known {
			s.bytes += listGrowth * int64(size) // the message keeps a copy
			continue
		}
		cost := &costs[number]
		if cost.delimited && kind != protowire.BytesType {
			return fmt.Errorf("field %d has the wrong wire type", number)
		}
		if s.bytes += cost.each + cost.perByte*int64(len(content)); number != previous {
			s.bytes += cost.first
		}
		previous = number
		if cost.isItem && kind == protowire.BytesType {
			if s.items++; s.items > maxItems {
				return errTooManyItems
			}
		}
		if cost.inner != nil {
			if err := s.add(content, cost.inner, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// consumeField is [protowire.ConsumeField] that also returns the content of a field that has a length.
func consumeField(data []byte) (number protowire.Number, kind protowire.Type, content []byte, size int) {
	// Most fields have a tag and a length of one byte each.
	if len(data) >= 2 && data[0]|data[1] < 0x80 && protowire.Type(data[0]&7) == protowire.BytesType && int(data[1]) <= len(data)-2 {
		size = 2 + int(data[1])
		return protowire.Number(data[0] >> 3), protowire.BytesType, data[2:size], size
	}
	if number, kind, size = protowire.ConsumeField(data); size > 0 && kind == protowire.BytesType {
		_, _, tagSize := protowire.ConsumeTag(data)
		content, _ = protowire.ConsumeBytes(data[tagSize:])
	}
	return number, kind, content, size
}

// fieldCosts describes a type of message, by field number.
type fieldCosts []fieldCost

type fieldCost struct {
	known, delimited, isItem bool
	// The bytes of memory for each occurrence, for the first of a run, and for each byte of content.
	each, first, perByte int64
	inner                fieldCosts
}

var costsByType sync.Map // by reflect.Type

func costsOf(message proto.Message) fieldCosts {
	costs, ok := costsByType.Load(reflect.TypeOf(message))
	if !ok {
		costs = newCosts(message.ProtoReflect().Descriptor(), map[protoreflect.FullName]fieldCosts{})
		costsByType.Store(reflect.TypeOf(message), costs)
	}
	return costs.(fieldCosts)
}

// newCosts notes in begun the types that it has met, since a message may contain itself.
func newCosts(message protoreflect.MessageDescriptor, begun map[protoreflect.FullName]fieldCosts) fieldCosts {
	if costs, ok := begun[message.FullName()]; ok {
		return costs
	}
	fields, last := message.Fields(), protowire.Number(0)
	for i := range fields.Len() {
		last = max(last, fields.Get(i).Number())
	}
	costs := make(fieldCosts, last+1)
	begun[message.FullName()] = costs
	for i := range fields.Len() {
		field := fields.Get(i)
		cost := &costs[field.Number()]
		cost.known, cost.delimited, cost.isItem = true, isDelimited(field.Kind()), field.IsList() || field.Message() != nil
		switch {
		case field.IsMap():
			cost.first, cost.each = mapMemory, mapEntryMemory
		case field.IsList():
			cost.each = listGrowth * slotMemory(field.Kind())
		case field.ContainingOneof() != nil:
			cost.each = boxMemory
		}
		switch {
		case field.Message() != nil:
			cost.inner = newCosts(field.Message(), begun)
			if found, err := protoregistry.GlobalTypes.FindMessageByName(field.Message().FullName()); err == nil { // a map's entry has no type
				cost.each += structMemory(reflect.TypeOf(found.Zero().Interface()).Elem().Size())
			}
		case field.IsList() && !cost.delimited:
			cost.perByte = slotMemory(field.Kind()) // packed numbers
		case message.ParentFile().Package() != "counterd.v1":
			cost.perByte = 1 // only our own decoders share the strings
		}
	}
	return costs
}

// slotMemory is what an item takes in the array of a list.
func slotMemory(kind protoreflect.Kind) int64 {
	switch kind {
	case protoreflect.BytesKind:
		return 24
	case protoreflect.StringKind:
		return 16
	}
	return 8
}
