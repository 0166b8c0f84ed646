package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "counterd/api/counterd/v1"
)

// apiTypes returns every message type of the API, by name.
func apiTypes() (types []protoreflect.MessageType) {
	protoregistry.GlobalTypes.RangeMessages(func(t protoreflect.MessageType) bool {
		if strings.HasPrefix(string(t.Descriptor().FullName()), "counterd.") {
			types = append(types, t)
		}
		return true
	})
	slices.SortFunc(types, func(a, b protoreflect.MessageType) int {
		return strings.Compare(string(a.Descriptor().FullName()), string(b.Descriptor().FullName()))
	})
	return types
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func randomText(rng *rand.Rand) (text string) {
	for range rng.IntN(4) {
		text += pick(rng, "a", "Z", "10", " ", `"`, `\`, "/", "{", "[", "<&>", "\n", "\b", "\x00", "\x1f", "\x7f", "é", "\u2028", "\uFFFD", "😀")
	}
	return text
}

// randomValue returns a value for d; blank makes an empty one, should d be a message.
func randomValue(rng *rand.Rand, d protoreflect.FieldDescriptor, blank func() protoreflect.Value, depth int) protoreflect.Value {
	switch d.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOf(randomText(rng))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte(randomText(rng) + pick(rng, "", "\xff\xfe\xfb")))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(pick(rng, false, true))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(pick(rng, 0, -1, 10, math.MinInt32, math.MaxInt32, rng.Int32()))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(pick(rng, 0, -1, 9, 10, math.MinInt64, math.MaxInt64, rng.Int64()))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(pick(rng, 0, math.Copysign(0, -1), 1e6, 1e21, 1e-7, math.MaxFloat64, math.SmallestNonzeroFloat64, rng.NormFloat64()))
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(protoreflect.EnumNumber(rng.IntN(d.Enum().Values().Len()+2) - 1))
	case protoreflect.MessageKind:
		return protoreflect.ValueOf(fill(rng, blank().Message(), depth+1))
	}
	panic(fmt.Sprintf("%s is the API's first %s: teach it to the codec and to this test", d.FullName(), d.Kind()))
}

func fill(rng *rand.Rand, m protoreflect.Message, depth int) protoreflect.Message {
	switch m.Interface().(type) {
	case *timestamppb.Timestamp:
		return (&timestamppb.Timestamp{Seconds: rng.Int64N(1 << 32), Nanos: pick[int32](rng, 0, 1, 5e8)}).ProtoReflect()
	case *durationpb.Duration:
		return (&durationpb.Duration{Seconds: rng.Int64N(1 << 32)}).ProtoReflect()
	case *structpb.Value:
		value, _ := structpb.NewValue(pick[any](rng, nil, true, 1.5, randomText(rng), []any{"a", nil}, map[string]any{"a": 1}))
		return value.ProtoReflect()
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch d := fields.Get(i); {
		case rng.IntN(5) <= depth:
		case d.IsList():
			list := m.Mutable(d).List()
			for range rng.IntN(3) {
				list.Append(randomValue(rng, d, list.NewElement, depth))
			}
		case d.IsMap():
			entries := m.Mutable(d).Map()
			for range pick(rng, 0, 1, 3, 30) {
				entries.Set(randomValue(rng, d.MapKey(), nil, depth).MapKey(), randomValue(rng, d.MapValue(), entries.NewValue, depth))
			}
		default:
			m.Set(d, randomValue(rng, d, func() protoreflect.Value { return m.NewField(d) }, depth))
		}
	}
	return m
}

// compact takes out the spaces that protojson adds at random.
func compact(t *testing.T, data []byte) string {
	var out bytes.Buffer
	if err := json.Compact(&out, data); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return out.String()
}

func checkWrite(t *testing.T, m proto.Message) {
	t.Helper()
	want, wantErr := referenceWriter.MarshalAppend([]byte(" "), m)
	got, err := JSON{}.Encode([]byte(" "), m, nil)
	if (err == nil) != (wantErr == nil) || err == nil && (got[0] != ' ' || compact(t, got) != compact(t, want)) {
		t.Fatalf("%T\n got %s, %v\nwant %s, %v", m, got, err, want, wantErr)
	}
}

func checkRead(t *testing.T, kind protoreflect.MessageType, data []byte) {
	t.Helper()
	want, got := kind.New().Interface(), kind.New().Interface()
	wantErr := protojson.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(data, want)
	err := JSON{}.Decode(t.Context(), bytes.Clone(data), got)
	switch {
	case (err == nil) != (wantErr == nil), err != nil && len(data) > 0 && !strings.HasSuffix(err.Error(), wantErr.Error()):
		t.Fatalf("%T from %q\n got %v\nwant %v", got, data, err, wantErr)
	case err == nil && !proto.Equal(got, want):
		t.Fatalf("%T from %q\n got %v\nwant %v", got, data, got, want)
	}
}

var (
	jsonToken = regexp.MustCompile(`"(\\.|[^"\\])*"|[^\s"{}\[\],:]+|\S`)
	oddTokens = []string{
		``, `null`, `true`, `"true"`, `False`, `0`, `-0`, `1`, `01`, `"01"`, `"-01"`, `"+1"`, `"-"`, `" 1"`, `"1_0"`, `"\u0031"`, `1.0`, `1.5`, `1e3`, `"1e3"`,
		`1e999`, `2147483648`, `9223372036854775808`, `"NaN"`, `"Infinity"`, `""`, `"YQ"`, `"YQ=="`, `"YQ==\n"`, `"YQ==\n\n\n\n"`, `"-_-_"`, `"DURABILITY_SYNC"`,
		"\"\xff\"", "\"\n\"", `"\ud800"`, `"\ud83d\ude00"`, `"\x"`, `"\/"`, `[]`, `[null]`, `{}`, `{"a":null}`, `{"a":1,"a":1}`, `{"1":"","01":""}`, `,`, `}`, `]`, `{}{}`,
	}
)

// damage replaces one token by an odd one, or by another of the same text.
func damage(rng *rand.Rand, data []byte, tokens [][]int) []byte {
	at, other := pick(rng, tokens...), pick(rng, tokens...)
	return slices.Concat(data[:at[0]], pick(rng, []byte(pick(rng, oddTokens...)), data[other[0]:other[1]]), data[at[1]:])
}

func TestJSONAgreesWithProtojson(t *testing.T) {
	styles := []protojson.MarshalOptions{{}, referenceWriter, {UseProtoNames: true, UseEnumNumbers: true, Multiline: true}}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, kind := range apiTypes() {
		for range 20 {
			m := fill(rng, kind.New(), 0).Interface()
			checkWrite(t, m)
			data, err := pick(rng, styles...).Marshal(m)
			if err != nil {
				t.Fatal(err)
			}
			checkRead(t, kind, data)
			if r := newReader(t.Context(), bytes.Clone(data)); !r.read(kind.New().Interface()) {
				t.Fatalf("an ordinary %T was left to protojson: %s", m, data)
			}
			data = []byte(compact(t, data))
			tokens := jsonToken.FindAllIndex(data, -1)
			for range 5 {
				checkRead(t, kind, damage(rng, data, tokens))
			}
		}
	}
}

func TestJSONReadsEveryFieldAsProtojsonDoes(t *testing.T) {
	for _, kind := range apiTypes() {
		fields := kind.Descriptor().Fields()
		for i := range fields.Len() {
			d := fields.Get(i)
			form := `{%q:%s}`
			if d.IsList() {
				form = `{%q:[%s]}`
			} else if d.IsMap() {
				form = `{%q:{"1":%s}}`
			}
			for _, token := range oddTokens {
				checkRead(t, kind, fmt.Appendf(nil, form, d.JSONName(), token))
				if d.Cardinality() == protoreflect.Repeated {
					checkRead(t, kind, fmt.Appendf(nil, `{%q:%s}`, d.JSONName(), token))
				}
			}
			checkRead(t, kind, fmt.Appendf(nil, `{%q:null,%q:null}`, d.JSONName(), d.TextName()))
		}
	}
}

func TestJSONOneofsAndDepth(t *testing.T) {
	for _, text := range []string{`{"intValue":1,"boolValue":true}`, `{"intValue":null,"boolValue":true}`, `{"intValue":0,"boolValue":null}`, `{} x`} {
		checkRead(t, new(v1.Cell).ProtoReflect().Type(), []byte(text))
	}
	for depth := maxDepth - 3; depth <= maxDepth+1; depth++ {
		nest := func(open, end string) string { return strings.Repeat(open, depth) + strings.Repeat(end, depth) }
		checkRead(t, new(v1.Filter).ProtoReflect().Type(), []byte(nest(`{"all":[`, `]}`)))
		checkRead(t, new(v1.QueryRequest).ProtoReflect().Type(), []byte(`{"where":{"a":`+nest("[", "]")+`}}`))
	}
}

func TestJSONWritesOddMessagesAsProtojsonDoes(t *testing.T) {
	for _, m := range []proto.Message{
		(*v1.Row)(nil),
		&v1.Row{Row: "\xff"},
		&v1.Row{Cells: []*v1.Cell{nil, {Value: &v1.Cell_UniqueValue{}}, {Value: (*v1.Cell_IntValue)(nil)}}},
		&v1.QueryRow{Group: map[string]string{"\xff": ""}},
		&v1.Cell{Value: &v1.Cell_DoubleValue{DoubleValue: math.NaN()}},
		&v1.Cell{Value: &v1.Cell_DoubleValue{DoubleValue: math.Inf(-1)}},
		&v1.Cell{Value: &v1.Cell_DoubleValue{DoubleValue: math.Inf(1)}},
		&v1.Row{Row: strings.Repeat("\x80", 2*sliceSize)},
		&v1.Change{Time: &timestamppb.Timestamp{Seconds: math.MaxInt64}, Table: "t"},
		&durationpb.Duration{Seconds: 1},
	} {
		checkWrite(t, m)
	}
}

func FuzzJSON(f *testing.F) {
	types, rng := apiTypes(), rand.New(rand.NewPCG(3, 4))
	for i, kind := range types {
		data, _ := protojson.Marshal(fill(rng, kind.New(), 1).Interface())
		f.Add(uint(i), data)
	}
	f.Fuzz(func(t *testing.T, i uint, data []byte) {
		kind := types[i%uint(len(types))]
		checkRead(t, kind, data)
		if m := kind.New().Interface(); (JSON{}).Decode(t.Context(), bytes.Clone(data), m) == nil {
			checkWrite(t, m)
		}
	})
}
