package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"counterd/counters/event"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var codecs = map[string]kgo.CompressionCodec{
	"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func newDecoder(budget int64) *Decoder { return NewClient(Options{Memory: budget}).NewDecoder() }

func discard(Chunk) error { return nil }

// decoded lists each record as offset=value, and returns the last chunk's place.
func decoded(d *Decoder, part *Part) (records []string, last Chunk, err error) {
	if last.Next = part.From; part.Err != nil {
		return nil, last, part.Err
	}
	err = d.Decode(context.Background(), part, func(chunk Chunk) error {
		for _, r := range chunk.Records {
			records = append(records, fmt.Sprintf("%d=%s", r.Offset, cmp.Or(r.Fault, string(r.Value))))
		}
		last = chunk
		return nil
	})
	return records, last, err
}

func TestDecode(t *testing.T) {
	corrupt := plainBatch(1, "b")
	corrupt[len(corrupt)-2] ^= 1
	backwards := plainBatch(1, "b")
	backwards[23] = 0xff
	cut := plainBatch(1, "b")[:30]
	for name, test := range map[string]struct {
		from    int64
		batches [][]byte
		aborted abortedList
		want    string
		next    int64
		epoch   int32
		err     string
	}{
		"from the middle of a batch": {from: 1, batches: [][]byte{plainBatch(0, "a", "b")}, want: "1=b", next: 2},
		"a batch cut short":          {batches: [][]byte{plainBatch(0, "a"), cut}, want: "0=a", next: 1},
		"only a batch cut short":     {from: 1, batches: [][]byte{cut}, next: 1, err: "no whole batch"},
		"only what was read before":  {from: 1, batches: [][]byte{plainBatch(0, "a")}, next: 1, err: "no whole batch"},
		"only a marker":              {from: 4, batches: [][]byte{marker(4, 1, true)}, next: 5, epoch: 7},
		"only empty batches": {
			batches: [][]byte{made{offsets: 3}.bytes(), made{first: 3, offsets: 2, epoch: 2}.bytes()}, next: 5, epoch: 2,
		},
		"a compacted tail":       {batches: [][]byte{made{offsets: 4, values: []string{"a"}}.bytes()}, want: "0=a", next: 4},
		"from within that tail":  {from: 2, batches: [][]byte{made{offsets: 4, values: []string{"a"}}.bytes()}, next: 4},
		"messages of Kafka 0.10": {batches: [][]byte{legacyMessage(0, "a"), legacyMessage(2, "b")}, want: "0=a 2=b", next: 3, epoch: -1},
		"a corrupt byte": {
			batches: [][]byte{plainBatch(0, "a"), corrupt, plainBatch(2, "c")}, want: "0=a", next: 1, err: "offset 1: its batch is corrupt",
		},
		"a corrupt last offset": {
			batches: [][]byte{plainBatch(0, "a"), backwards, plainBatch(2, "c")}, want: "0=a", next: 1, err: "offset 1: its batch is corrupt",
		},
		"not lz4, though it says so": {
			batches: [][]byte{plainBatch(0, "a"), made{first: 1, values: []string{"b"}, attributes: 3}.bytes()},
			want:    "0=a", next: 1, err: "decompress",
		},
		"a malformed record under a valid checksum": {
			batches: [][]byte{made{values: []string{"a"}, claims: 2, tail: []byte{0x7f, 1}}.bytes(), plainBatch(3, "d")},
			want:    "0=a 1=" + malformed + " 2=" + malformed + " 3=d", next: 4,
		},
		"aborts listed out of order": {
			batches: [][]byte{
				inTransaction(0, 1, "no"), inTransaction(1, 2, "a"), marker(2, 1, false), inTransaction(3, 1, "b"),
				marker(4, 1, true), inTransaction(5, 1, "no"), marker(6, 1, false), marker(7, 2, true),
			},
			aborted: abortedList{{ProducerID: 1, FirstOffset: 5}, {ProducerID: 1, FirstOffset: 0}},
			want:    "1=a 3=b", next: 8, epoch: 7,
		},
	} {
		records, last, err := decoded(newDecoder(0), fetchedPart(test.from, slices.Concat(test.batches...), test.aborted))
		if got := strings.Join(records, " "); got != test.want || last.Next != test.next || last.Epoch != test.epoch {
			t.Errorf("%s: got %q up to %d in epoch %d", name, got, last.Next, last.Epoch)
		}
		if (err != nil) != (test.err != "") || !strings.Contains(fmt.Sprint(err), test.err) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTakesTheBrokersTimeWhereTheTopicSaysSo(t *testing.T) {
	batches := slices.Concat(plainBatch(0, "a"), made{first: 1, values: []string{"b"}, attributes: appendTime}.bytes())
	err := newDecoder(0).Decode(t.Context(), fetchedPart(0, batches, nil), func(chunk Chunk) error {
		if r := chunk.Records; r[0].Time != producerTime || r[1].Time != brokerTime {
			t.Errorf("%+v", r)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Aborts must be followed from chunk to chunk, and from any offset.
func TestInterleavedTransactionsMatchAModel(t *testing.T) {
	random, decoder := rand.New(rand.NewPCG(1, 1)), newDecoder(0)
	padding := strings.Repeat("x", 20<<10)
	type write struct {
		offset int64
		batch  []byte
		counts bool
	}
	var (
		log     []*write
		open    = map[int64][]*write{}
		aborted abortedList
		ends    []int64
	)
	for offset := int64(0); offset < 300 || len(open) > 0; offset++ {
		producer := random.Int64N(4)
		if writes := open[producer]; len(writes) > 0 && (offset >= 300 || random.IntN(4) == 0) {
			commit := random.IntN(2) == 0
			for _, w := range writes {
				w.counts = commit
			}
			if !commit {
				aborted, ends = append(aborted, abortedList{{ProducerID: producer, FirstOffset: writes[0].offset}}...), append(ends, offset)
			}
			delete(open, producer)
			log = append(log, &write{offset, marker(offset, producer, commit), false})
		} else if producer == 0 || offset >= 300 {
			log = append(log, &write{offset, plainBatch(offset, padding), true})
		} else {
			log = append(log, &write{offset, inTransaction(offset, producer, padding), false})
			open[producer] = append(open[producer], log[offset])
		}
	}
	for from := int64(0); from < int64(len(log)); from += 17 {
		var batches []byte
		var want []string
		for _, w := range log[from:] {
			if batches = append(batches, w.batch...); w.counts {
				want = append(want, fmt.Sprintf("%d=%s", w.offset, padding))
			}
		}
		ended, _ := slices.BinarySearch(ends, from)
		got, last, err := decoded(decoder, fetchedPart(from, batches, aborted[ended:]))
		if !slices.Equal(got, want) || last.Next != int64(len(log)) || err != nil {
			t.Fatalf("from %d: %d records up to %d, %v; want %d", from, len(got), last.Next, err, len(want))
		}
	}
}

func TestALargeBatchArrivesInPiecesThatCanBeResumed(t *testing.T) {
	const count = 30_000
	for name, codec := range codecs {
		batch := made{values: slices.Repeat([]string{strings.Repeat("v", 200)}, count), codec: codec}.bytes()
		next := int64(0)
		err := newDecoder(64<<20).Decode(t.Context(), fetchedPart(0, batch, nil), func(chunk Chunk) error {
			if n := len(chunk.Records); chunk.Records[0].Offset != next || chunk.Next != next+int64(n) || n*200 > 2<<20 {
				t.Errorf("%s: %d records from %d up to %d, after %d", name, n, chunk.Records[0].Offset, chunk.Next, next)
			}
			next = chunk.Next
			return nil
		})
		if next != count || err != nil {
			t.Errorf("%s: reached %d, %v", name, next, err)
		}
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestABombStaysNearTheBudget(t *testing.T) {
	const budget = 16 << 20
	lz4 := kgo.Lz4Compression()
	bombs := map[string]made{
		"records": {values: make([]string, 400_000), codec: lz4},
		"headers": {values: []string{"a", "b"}, headers: 800_000, codec: lz4},
	}
	for name, codec := range codecs {
		bombs[name] = made{claims: 1, tail: make([]byte, 64<<20), codec: codec}
	}
	for name, bomb := range bombs {
		part := fetchedPart(0, bomb.bytes(), nil)
		var err error
		// This sums the attempts, each garbage before the next.
		if n := allocated(func() { err = newDecoder(budget).Decode(t.Context(), part, discard) }); n > 2*budget+4<<20 {
			t.Errorf("%s: allocated %d MiB", name, n>>20)
		}
		blocked, _ := errors.AsType[*BatchError](err)
		if name == "headers" && err != nil || name != "headers" && (!errors.Is(err, ErrTooLarge) || blocked.Next != part.Next) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRecordCostCoversTheDecodedForms(t *testing.T) {
	if size := unsafe.Sizeof(event.Record{}); size > recordCost {
		t.Fatalf("a record takes %d bytes", size)
	}
}

func TestAllocatesByTheBatchAndNotByTheRecord(t *testing.T) {
	batch := made{values: slices.Repeat([]string{"value"}, 5000), headers: 2, codec: kgo.Lz4Compression()}.bytes()
	part, decoder := fetchedPart(0, batch, nil), newDecoder(0)
	if n := testing.AllocsPerRun(20, func() { _ = decoder.Decode(t.Context(), part, discard) }); n > 500 {
		t.Fatalf("%v allocations for 5000 records", n)
	}
}

// FuzzDecode compares decoding by the batch with kgo's decoding of the whole response.
func FuzzDecode(f *testing.F) {
	f.Add(slices.Concat(plainBatch(0, "a", "b"), marker(2, 1, true)))
	f.Add(legacyMessage(0, "a"))
	f.Add(made{values: []string{"a", "b"}, headers: 2, codec: kgo.SnappyCompression()}.bytes())
	decoder := newDecoder(0)
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		for b, rest := nextBatch(data); b != nil; b, rest = nextBatch(rest) {
			if b.modern() {
				seal(b)
			}
		}
		part := fetchedPart(0, data, nil)
		got, last, err := decoded(decoder, part)
		if err != nil || slices.ContainsFunc(got, func(r string) bool { return strings.HasSuffix(r, malformed) }) {
			return
		}
		if last.Next != part.Next {
			t.Fatalf("decoded up to %d, but the next fetch is from %d", last.Next, part.Next)
		}
		if b, rest := nextBatch(data); b != nil && len(rest) == 0 && !b.is(compressed) && part.Next > 0 {
			whole, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
				&kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
			// It stops at malformed headers too, which are not read here.
			var ours []event.Record
			_ = decoder.Decode(t.Context(), part, func(chunk Chunk) error {
				ours = append(ours, chunk.Records...)
				return nil
			})
			for i, want := range whole.Records {
				if i >= len(ours) || ours[i].Offset != want.Offset || !reflect.DeepEqual(ours[i].Value, want.Value) {
					t.Fatalf("record %d of %v differs from %+v", i, ours, want)
				}
			}
		}
	})
}

// adEvents returns 4,000 events of about 200 bytes.
func adEvents() []string {
	random := rand.New(rand.NewPCG(1, 1))
	values := make([]string, 4000)
	for i := range values {
		values[i] = fmt.Sprintf(`{"id":"%016x%016x","type":"impression","time":"2026-12-01T00:00:%02d.%03dZ","campaign":"c%d",`+
			`"ad":"a%[5]d","page":"/p/%d","user":"u%d","country":"CN","device":"tablet","cost":0.3300}`,
			random.Uint64(), random.Uint64(), i/500, i%500*2, random.IntN(1000), random.IntN(1000), random.IntN(1e6))
	}
	return values
}

func BenchmarkDecode(b *testing.B) {
	values := adEvents()
	for _, shape := range []struct {
		name  string
		codec kgo.CompressionCodec
		size  int
	}{
		{"plain", kgo.NoCompression(), 4000}, {"lz4", kgo.Lz4Compression(), 4000}, {"zstd", kgo.ZstdCompression(), 4000},
		{"lz4-small", kgo.Lz4Compression(), 80}, {"single", kgo.NoCompression(), 1},
	} {
		var batches []byte
		for first := 0; first < len(values); first += shape.size {
			batches = append(batches, made{first: int64(first), values: values[first : first+shape.size], codec: shape.codec}.bytes()...)
		}
		b.Run(shape.name, func(b *testing.B) {
			part, decoder := fetchedPart(0, batches, nil), newDecoder(0)
			b.ReportAllocs()
			for b.Loop() {
				if err := decoder.Decode(b.Context(), part, discard); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(values)), "ns/record")
		})
	}
}
