package codec

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// layout ties a message's JSON names to the fields of its generated struct.
// Using the struct, and not protoreflect, is what saves most of protojson's time.
type layout struct {
	fields []*field // in the order that protojson writes them
	byName map[string]*field
}

// field describes one field, and also the items of a list and the values of a map.
type field struct {
	label    string // the JSON name, quoted, and a colon
	index    int    // in the struct
	bit      uint64 // in a set of the message's fields
	optional bool
	// wrapper is the pointer type that stands for this member in a oneof.
	wrapper reflect.Type
	enum    protoreflect.EnumValueDescriptors
	// message is lazy because a message may contain itself.
	message func() *layout
}

var layouts sync.Map // by reflect.Type

// layoutOf returns nil for a message that is left to protojson, such as a well-known type.
func layoutOf(pointer reflect.Type) *layout {
	l, ok := layouts.Load(pointer)
	if !ok {
		l, _ = layouts.LoadOrStore(pointer, newLayout(pointer))
	}
	return l.(*layout)
}

func newLayout(pointer reflect.Type) *layout {
	sample := reflect.New(pointer.Elem())
	message := sample.Interface().(proto.Message).ProtoReflect()
	descriptors := message.Descriptor().Fields()
	if _, ours := sample.Interface().(generated); !ours || descriptors.Len() > 64 {
		return nil
	}
	// A struct field's tag has its number, or the name of its oneof.
	indexes := map[string]int{}
	for member := range pointer.Elem().Fields() {
		if tag := member.Tag.Get("protobuf"); tag != "" {
			indexes[strings.Split(tag, ",")[1]] = member.Index[0]
		} else {
			indexes[member.Tag.Get("protobuf_oneof")] = member.Index[0]
		}
	}
	l := &layout{byName: map[string]*field{}}
	for i := range descriptors.Len() {
		d := descriptors.Get(i)
		f := &field{label: `"` + d.JSONName() + `":`, index: indexes[strconv.Itoa(int(d.Number()))], bit: 1 << i, optional: d.HasPresence()}
		held := pointer.Elem().Field(f.index).Type
		if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			message.Set(d, message.NewField(d))
			f.index = indexes[string(oneof.Name())]
			f.wrapper = sample.Elem().Field(f.index).Elem().Type()
			held = f.wrapper.Elem().Field(0).Type
		}
		l.fields = append(l.fields, f)
		l.byName[d.TextName()], l.byName[d.JSONName()] = f, f
		if d.IsList() || d.IsMap() {
			held = held.Elem()
		}
		if d.IsMap() {
			d = d.MapValue()
		}
		if d.Enum() != nil {
			f.enum = d.Enum().Values()
		}
		if d.Message() != nil {
			f.message = sync.OnceValue(func() *layout { return layoutOf(held) })
		}
	}
	return l
}
