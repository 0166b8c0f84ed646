package codec

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var referenceWriter = protojson.MarshalOptions{EmitDefaultValues: true}

// writer writes what referenceWriter would.
type writer struct{ output }

// separate writes a comma, unless a list or an object has just been opened.
func (w *writer) separate() {
	if n := len(w.out); n > 0 && w.out[n-1] != '{' && w.out[n-1] != '[' {
		w.out = append(w.out, ',')
	}
}

func (w *writer) message(l *layout, pointer reflect.Value) {
	if l == nil || pointer.IsNil() {
		w.keep(referenceWriter.MarshalAppend(w.out, pointer.Interface().(proto.Message)))
		return
	}
	w.out = append(w.out, '{')
	message := pointer.Elem()
	for _, f := range l.fields {
		v := message.Field(f.index)
		if f.optional && v.IsNil() {
			continue
		}
		if f.wrapper != nil {
			if v = v.Elem(); v.Type() != f.wrapper || v.IsNil() {
				continue
			}
			v = v.Elem().Field(0)
		}
		w.separate()
		w.out = append(w.out, f.label...)
		w.value(f, v)
	}
	w.out = append(w.out, '}')
}

func (w *writer) value(f *field, v reflect.Value) {
	w.spill()
	switch kind := v.Kind(); {
	case kind == reflect.String:
		w.string(v.String())
	case kind == reflect.Int64:
		w.int64(v.Int())
	case kind == reflect.Bool:
		w.out = strconv.AppendBool(w.out, v.Bool())
	case kind == reflect.Pointer && f.message != nil:
		w.message(f.message(), v)
	case kind == reflect.Pointer:
		w.value(f, v.Elem())
	case kind == reflect.Map && v.Len() == 0:
		w.out = append(w.out, "{}"...)
	case kind == reflect.Map:
		w.entries(f, v)
	case kind == reflect.Slice && v.Type() == bytesType:
		w.bytes(v.Bytes())
	case kind == reflect.Slice:
		w.out = append(w.out, '[')
		for i := range v.Len() {
			w.separate()
			w.value(f, v.Index(i))
		}
		w.out = append(w.out, ']')
	case kind == reflect.Int32 && f.enum != nil && f.enum.ByNumber(protoreflect.EnumNumber(v.Int())) != nil:
		w.string(string(f.enum.ByNumber(protoreflect.EnumNumber(v.Int())).Name()))
	case kind == reflect.Int32:
		w.out = strconv.AppendInt(w.out, v.Int(), 10)
	case kind == reflect.Float64:
		w.float(v.Float())
	default:
		w.keep(w.out, fmt.Errorf("cannot write a %s as JSON", v.Type()))
	}
}

func (w *writer) float(n float64) {
	if token := jsontext.Float(n); token.Kind() == '"' { // NaN or an infinity
		w.string(token.String())
	} else {
		w.out = append(w.out, token.String()...)
	}
}

func (w *writer) bytes(data []byte) {
	w.out = append(w.out, '"')
	for slice := range slices.Chunk(data, sliceSize) {
		w.out = base64.StdEncoding.AppendEncode(w.out, slice)
		w.spill()
	}
	w.out = append(w.out, '"')
}

func (w *writer) string(s string) {
	if len(s) <= sliceSize {
		w.keep(jsontext.AppendQuote(w.out, s))
		return
	}
	w.out = append(w.out, '"')
	for ; len(s) > 0; w.spill() {
		start, end := len(w.out), min(len(s), sliceSize)
		for end < min(len(s), sliceSize+utf8.UTFMax) && !utf8.RuneStart(s[end]) {
			end++
		}
		w.keep(jsontext.AppendQuote(w.out, s[:end]))
		w.out, s = append(w.out[:start], w.out[start+1:len(w.out)-1]...), s[end:] // without the slice's own quotes
	}
	w.out = append(w.out, '"')
}

func (w *writer) int64(n int64) {
	w.out = append(strconv.AppendInt(append(w.out, '"'), n, 10), '"')
}

func (w *writer) entries(f *field, v reflect.Value) {
	// Large replies hold one of the first two for each item, and reflection would allocate for each entry.
	switch m := v.Interface().(type) {
	case map[string]string:
		writeSorted(w, m, w.string, w.string)
	case map[string]int64:
		writeSorted(w, m, w.string, w.int64)
	case map[int64]string:
		writeSorted(w, m, w.int64, w.string)
	default: // its keys are strings
		values := make(map[string]reflect.Value, v.Len())
		for key, value := range v.Seq2() {
			values[key.String()] = value
		}
		writeSorted(w, values, w.string, func(value reflect.Value) { w.value(f, value) })
	}
}

func writeSorted[K cmp.Ordered, V any](w *writer, m map[K]V, writeKey func(K), writeValue func(V)) {
	keys := slices.Grow(make([]K, 0, 16), len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	w.out = append(w.out, '{')
	for _, key := range keys {
		w.spill()
		w.separate()
		writeKey(key)
		w.out = append(w.out, ':')
		writeValue(m[key])
	}
	w.out = append(w.out, '}')
}
