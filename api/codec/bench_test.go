package codec

import (
	"fmt"
	"io"
	"strconv"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	v1 "counterd/api/counterd/v1"
)

func thousand[T any](item func(i int) T) (items []T) {
	for i := range 1000 {
		items = append(items, item(i))
	}
	return items
}

func BenchmarkJSON(b *testing.B) {
	key := func(i int) string { return fmt.Sprintf("campaign-%06d", i) }
	for _, m := range []proto.Message{
		&v1.IncrementRequest{Table: "ads", Row: key(1), Column: "f:clicks", Delta: 1},
		&v1.GetCountersRequest{Counters: thousand(func(i int) *v1.GetCounterRequest {
			return &v1.GetCounterRequest{Table: "ads", Row: key(i), Column: "f:clicks"}
		})},
		&v1.GetCountersResponse{Counters: thousand(func(i int) *v1.GetCounterResponse {
			return &v1.GetCounterResponse{Value: new(int64(i)), Found: true}
		})},
		&v1.BatchIncrementRequest{Increments: thousand(func(i int) *v1.IncrementRequest {
			return &v1.IncrementRequest{Table: "ads", Row: key(i), Columns: map[string]int64{"f:clicks": 1}}
		})},
		&v1.BatchIncrementResponse{Results: thousand(func(i int) *v1.IncrementResponse {
			return &v1.IncrementResponse{Values: map[string]int64{"f:clicks": int64(i)}}
		})},
		&v1.TrackRequest{Events: thousand(func(i int) string {
			return fmt.Sprintf(`{"id":"e%09d","time":"2026-03-01T10:00:00Z","type":"click","campaign":%q,"country":"DE","cost":0.25}`, i, key(i))
		})},
		&v1.QueryResponse{Rows: thousand(func(i int) *v1.QueryRow {
			return &v1.QueryRow{
				Time: new("2026-03-01T10:00:00Z"), Group: map[string]string{"campaign": key(i), "country": "DE"},
				Values: map[string]string{"clicks": strconv.Itoa(i), "views": "1200", "cost": "12.25"},
			}
		})},
	} {
		data, _ := JSON{}.Marshal(m)
		buffer, into := make([]byte, 0, 2*len(data)), m.ProtoReflect().New().Interface()
		run := func(name string, call func() error) {
			b.Run(fmt.Sprint(m.ProtoReflect().Descriptor().Name(), "/", name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := call(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		run("read/codec", func() error {
			proto.Reset(into)
			return JSON{}.Decode(b.Context(), append(buffer, data...), into)
		})
		run("read/protojson", func() error { return protojson.Unmarshal(data, into) })
		run("write/codec", func() error { _, err := JSON{}.Encode(buffer, m, nil); return err })
		run("write/protojson", func() error { _, err := referenceWriter.MarshalAppend(buffer, m); return err })
		binary, _ := Proto{}.Marshal(m)
		run("size/proto", func() error { _, err := decodedSize(binary, into); return err })
		run("read/proto", func() error { proto.Reset(into); return unmarshalProto(binary, into) })
	}
}

// BenchmarkLargeProto shows what it costs to encode a message in pieces, and not in one buffer.
func BenchmarkLargeProto(b *testing.B) {
	m := new(v1.GetResponse)
	for i := range 100_000 {
		m.Cells = append(m.Cells, &v1.Cell{Column: fmt.Sprint("f:", i), Timestamp: 1 << 40, Value: &v1.Cell_IntValue{IntValue: 1}})
	}
	b.Run("pieces", func(b *testing.B) {
		for b.Loop() {
			_, _ = Proto{}.Encode(nil, m, io.Discard)
		}
	})
	b.Run("whole", func(b *testing.B) {
		for b.Loop() {
			_, _ = Proto{}.Marshal(m)
		}
	})
}
