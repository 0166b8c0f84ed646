package codec

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/memory"
)

var codecs = []Codec{Proto{}, JSON{}}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestDecodeReservesWhatTheMessageTakes(t *testing.T) {
	const n = 20_000
	columns := map[string]int64{}
	for i := range n {
		columns["f:"+strconv.Itoa(i)] = 1
	}
	list := structpb.NewListValue(&structpb.ListValue{Values: slices.Repeat([]*structpb.Value{structpb.NewStringValue("abcdefgh")}, n)})
	for name, m := range map[string]proto.Message{
		"empty items": &v1.BatchIncrementRequest{Increments: slices.Repeat([]*v1.IncrementRequest{{}}, n)},
		"small maps": &v1.BatchIncrementRequest{Increments: slices.Repeat([]*v1.IncrementRequest{{
			Columns: map[string]int64{"f:a": 1}, Limits: map[string]*v1.Limit{"f:a": {Max: new(int64(1))}},
		}}, n/4)},
		"a large map": &v1.IncrementRequest{Columns: columns},
		"numbers":     &v1.CounterList{Deltas: make([]int64, 10*n)},
		"escapes":     &v1.TrackRequest{Events: slices.Repeat([]string{strings.Repeat(`"a"`, 50)}, n)},
		"oneofs":      &v1.PutRequest{Cells: slices.Repeat([]*v1.Cell{{Value: &v1.Cell_BytesValue{BytesValue: make([]byte, 48)}}}, n)},
		"well-known":  &v1.QueryRequest{Where: map[string]*structpb.Value{"a": list}},
	} {
		for _, codec := range codecs {
			data, _ := codec.Encode(nil, m, nil)
			got, reservation := m.ProtoReflect().New().Interface(), memory.NewBudget(1<<30).Reserve()
			err := codec.Decode(memory.With(t.Context(), memory.NewBudget(200<<10).Reserve()), bytes.Clone(data), m.ProtoReflect().New().Interface())
			if fault.KindOf(err) != fault.Limit {
				t.Errorf("%s in %T, with too little memory: %v", name, codec, err)
			}
			before := liveHeap()
			err = codec.Decode(memory.With(t.Context(), reservation), data, got)
			taken := liveHeap() - before
			if reserved := reservation.Used(); err != nil || !proto.Equal(got, m) || reserved < taken*19/20 || reserved > 3*taken {
				t.Errorf("%s in %T takes %d bytes, and reserves %d: %v", name, codec, taken, reserved, err)
			}
			runtime.KeepAlive(data)
		}
	}
}

func TestEncodeHoldsOnePieceOfALargeMessage(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	var text strings.Builder
	for text.Len() < 2*pieceSize {
		text.WriteString(randomText(rng))
	}
	row := &v1.Row{Row: "r", Partial: new(false), Cells: []*v1.Cell{
		{Timestamp: 1, Value: &v1.Cell_StringValue{StringValue: text.String()}},
		{Column: text.String()[:strings.LastIndex(text.String()[:2*sliceSize], "a")], Value: &v1.Cell_StringValue{}},
		{Value: &v1.Cell_BytesValue{BytesValue: []byte(text.String())}},
	}}
	for range 10_000 {
		row.Cells = append(row.Cells, fill(rng, new(v1.Cell).ProtoReflect(), 0).Interface().(*v1.Cell))
	}
	m := &v1.ScanResponse{Rows: []*v1.Row{{}, row}, ResumeToken: "t"}
	for _, codec := range codecs {
		var all bytes.Buffer
		end, err := codec.Encode(nil, m, &all)
		all.Write(end)
		if size := codec.Size(m); err != nil || size != all.Len() || int64(cap(end)) > EncodeMemory(size) {
			t.Errorf("%T wrote %d of %d bytes through a buffer of %d: %v", codec, all.Len(), size, cap(end), err)
		}
		if got := new(v1.ScanResponse); codec.Decode(t.Context(), all.Bytes(), got) != nil || !proto.Equal(got, m) {
			t.Errorf("%T does not read back what it wrote", codec)
		}
	}
	checkWrite(t, m)
}

func TestAFaultInLargeJSONIsLocated(t *testing.T) {
	data := `{"events":["` + strings.Repeat("x", 1<<20) + `"],"straem":"s"}`
	err := JSON{}.Decode(memory.With(t.Context(), memory.NewBudget(2<<20).Reserve()), []byte(data), new(v1.TrackRequest))
	if want := fmt.Sprint("near byte ", strings.LastIndex(data, ":")); !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// Whatever the library reads, Decode reads too, unless a wire type is wrong or it nests too deep.
func FuzzProto(f *testing.F) {
	types, rng := apiTypes(), rand.New(rand.NewPCG(7, 8))
	for i, kind := range types {
		data, _ := proto.Marshal(fill(rng, kind.New(), 1).Interface())
		f.Add(uint(i), data)
	}
	f.Fuzz(func(t *testing.T, i uint, data []byte) {
		m := types[i%uint(len(types))].New().Interface()
		_, err := decodedSize(data, m)
		if err != nil && proto.Unmarshal(data, m) == nil && !strings.Contains(err.Error(), "wire type") && !strings.Contains(err.Error(), "nest") {
			t.Fatalf("%T from %q: %v", m, data, err)
		}
	})
}
