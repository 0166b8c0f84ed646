package codec

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"counterd/base/memory"
)

var bytesType = reflect.TypeFor[[]byte]()

// maxWord bounds a name or a number. Parsing a longer one would copy it.
const maxWord = 1 << 10

// reader fills a message as protojson would. Its methods return false for every
// fault, and for rare forms such as 1e3 for an integer.
type reader struct {
	ctx    context.Context
	tokens *jsontext.Decoder
	// unchecked is the input, until its depth has been checked.
	unchecked []byte

	// prepaid is memory that is reserved and not yet used, and refused is why no more was given.
	prepaid, reserved int64
	refused           error

	// escaped are the string fields and lists that still hold escapes. Those are undone
	// in place, and only at the end, since until then protojson may need the input.
	escaped []reflect.Value
	// scratch has room for the longest string with escapes.
	scratch []byte
}

func newReader(ctx context.Context, data []byte) reader {
	// The reader finds duplicates itself, since a field has two names. Given a
	// bytes.Buffer, the decoder returns slices of data and not copies.
	return reader{ctx: ctx, unchecked: data, tokens: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))}
}

// read fills an empty message. It changes the input only if it succeeds.
func (r *reader) read(message proto.Message) bool {
	v := reflect.ValueOf(message)
	if !r.message(layoutOf(v.Type()), v, maxDepth) {
		return false
	}
	if _, err := r.tokens.ReadToken(); !errors.Is(err, io.EOF) {
		return false
	}
	for _, v := range r.escaped {
		if v.Kind() == reflect.String {
			r.unescape(v)
			continue
		}
		for i := range v.Len() {
			r.unescape(v.Index(i))
		}
	}
	reservation := memory.From(r.ctx)
	reservation.ShrinkTo(reservation.Used() - r.prepaid - int64(cap(r.scratch)))
	return true
}

// reserve comes before each allocation. It asks the budget for a little more, and so seldom.
func (r *reader) reserve(n int64) bool {
	if r.prepaid -= n; r.prepaid < 0 && r.refused == nil {
		step := max(-r.prepaid, r.reserved/16, 1<<10)
		if r.refused = memory.From(r.ctx).Grow(r.ctx, step); r.refused == nil {
			r.prepaid, r.reserved = r.prepaid+step, r.reserved+step
		}
	}
	return r.refused == nil
}

// unescape rewrites a string that points into the input, just inside its quotes.
func (r *reader) unescape(v reflect.Value) {
	text := v.String()
	if strings.IndexByte(text, '\\') < 0 {
		return
	}
	raw := unsafe.Slice((*byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), -1)), len(text)+2)
	plain, _ := jsontext.AppendUnquote(r.scratch[:0], raw) // the decoder has checked it
	v.SetString(text[:copy(raw[1:], plain)])
}

func (r *reader) take(kind jsontext.Kind) bool {
	if r.tokens.PeekKind() != kind {
		return false
	}
	_, err := r.tokens.ReadToken()
	return err == nil
}

// nests reports whether a list or an object is next. To read one whole, the decoder recurses as deep as it goes.
func (r *reader) nests() bool {
	kind := r.tokens.PeekKind()
	return kind == '[' || kind == '{'
}

// next returns the next value as it stands in the input, and whether it is a
// string with escapes. If so, it makes room for it in scratch.
func (r *reader) next() (raw []byte, escaped bool) {
	if r.nests() {
		return nil, false
	}
	raw, err := r.tokens.ReadValue()
	if err != nil || raw[0] != '"' || bytes.IndexByte(raw, '\\') < 0 {
		return raw, false
	}
	if more := len(raw) - cap(r.scratch); more > 0 {
		if !r.reserve(int64(more)) {
			return nil, false
		}
		r.scratch = make([]byte, 0, len(raw))
	}
	return raw, true
}

// text returns the next value's text, without any quotes. It is valid until the next call.
func (r *reader) text() (text []byte, quoted bool) {
	raw, escaped := r.next()
	switch {
	case escaped:
		text, err := jsontext.AppendUnquote(r.scratch[:0], raw)
		return text, err == nil
	case len(raw) > 0 && raw[0] == '"':
		return raw[1 : len(raw)-1], true
	}
	return raw, false
}

// string points v into the input. If it has escapes, holder is noted: v itself, or its list.
func (r *reader) string(v, holder reflect.Value) bool {
	raw, escaped := r.next()
	if len(raw) == 0 || raw[0] != '"' {
		return false
	}
	v.SetString(unsafe.String(&raw[1], len(raw)-2))
	if n := len(r.escaped); !escaped || n > 0 && r.escaped[n-1].UnsafeAddr() == holder.UnsafeAddr() {
		return true
	}
	r.escaped = append(r.escaped, holder)
	return r.reserve(listGrowth * int64(unsafe.Sizeof(holder)))
}

// message reads a message that may nest depth deep, itself included.
func (r *reader) message(l *layout, pointer reflect.Value, depth int) bool {
	if depth == 0 {
		return false
	}
	if l == nil {
		return r.wellKnown(pointer.Interface().(proto.Message), depth)
	}
	if !r.take('{') {
		return false
	}
	for seen := uint64(0); !r.take('}'); {
		name, _ := r.text()
		f := l.byName[string(name)]
		if f == nil || seen&f.bit != 0 {
			return false
		}
		seen |= f.bit
		// To a well-known type, null may be a value.
		if (f.message == nil || f.message() != nil) && r.take('n') {
			continue
		}
		v := pointer.Elem().Field(f.index)
		if f.wrapper != nil {
			if !v.IsNil() || !r.reserve(boxMemory) {
				return false
			}
			v.Set(reflect.New(f.wrapper.Elem()))
			v = v.Elem().Elem().Field(0)
		}
		if !r.value(f, v, depth-1) {
			return false
		}
	}
	return true
}

func (r *reader) wellKnown(message proto.Message, depth int) bool {
	if r.nests() {
		if checkLimits(r.unchecked) != nil {
			return false
		}
		r.unchecked = nil
	}
	raw, err := r.tokens.ReadValue()
	return err == nil && r.reserve(protojsonMemory(raw)) && protojson.UnmarshalOptions{RecursionLimit: depth}.Unmarshal(raw, message) == nil
}

func (r *reader) value(f *field, v reflect.Value, depth int) bool {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return r.string(v, v)
	case kind == reflect.Pointer:
		if !r.reserve(structMemory(v.Type().Elem().Size())) {
			return false
		}
		v.Set(reflect.New(v.Type().Elem()))
		if f.message != nil {
			return r.message(f.message(), v, depth)
		}
		return r.value(f, v.Elem(), depth)
	case kind == reflect.Slice && v.Type() != bytesType:
		return r.list(f, v, depth)
	case kind == reflect.Map:
		return r.entries(f, v, depth)
	}
	return r.scalar(f.enum, v)
}

func (r *reader) list(f *field, v reflect.Value, depth int) bool {
	ok, itemMemory := r.take('['), listGrowth*int64(v.Type().Elem().Size())
	for n := 0; ok && !r.take(']'); n++ {
		v.Grow(1)
		v.SetLen(n + 1)
		if item := v.Index(n); item.Kind() == reflect.String {
			ok = r.reserve(itemMemory) && r.string(item, v)
		} else {
			ok = r.reserve(itemMemory) && r.value(f, item, depth)
		}
	}
	return ok
}

func (r *reader) entries(f *field, v reflect.Value, depth int) bool {
	ok := r.take('{') && r.reserve(mapMemory)
	v.Set(reflect.MakeMap(v.Type()))
	key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for n := 0; ok && !r.take('}'); n++ {
		if ok = r.reserve(mapEntryMemory) && r.scalar(nil, key); value.Kind() == reflect.String {
			ok = ok && r.scalar(nil, value)
		} else {
			ok = ok && r.value(f, value, depth)
		}
		v.SetMapIndex(key, value)
		ok = ok && v.Len() > n // or the key is a duplicate
	}
	return ok
}

// scalar reads a value that does not point into the input. A map's strings cannot, since a key must be final at once.
func (r *reader) scalar(enum protoreflect.EnumValueDescriptors, v reflect.Value) bool {
	text, quoted := r.text()
	switch kind := v.Kind(); {
	case kind == reflect.String && quoted && r.reserve(int64(len(text))):
		v.SetString(string(text))
		return true
	case kind == reflect.Slice && quoted && r.reserve(int64(base64.StdEncoding.DecodedLen(len(text)))):
		decoded, err := base64.StdEncoding.AppendDecode([]byte{}, text)
		v.SetBytes(decoded)
		return err == nil && len(text)%4 == 0
	case len(text) > maxWord:
	case enum != nil && quoted:
		value := enum.ByName(protoreflect.Name(text))
		if value != nil {
			v.SetInt(int64(value.Number()))
		}
		return value != nil
	case v.CanInt():
		n, err := strconv.ParseInt(string(text), 10, 64)
		v.SetInt(n)
		// ParseInt also takes a plus sign and leading zeros.
		return err == nil && !v.OverflowInt(n) && (len(text) == 1 || bytes.TrimPrefix(text, []byte("-"))[0] > '0')
	case kind == reflect.Bool && !quoted:
		v.SetBool(string(text) == "true")
		return v.Bool() || string(text) == "false"
	case kind == reflect.Float64 && !quoted:
		n, err := strconv.ParseFloat(string(text), 64)
		v.SetFloat(n)
		return err == nil
	}
	return false
}
