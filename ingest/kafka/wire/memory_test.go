package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"counterd/base/memory"
)

func TestAWorkspaceIsChargedForAllThatItAllocates(t *testing.T) {
	for name, codec := range codecs {
		for _, events := range []int{80, 4000} {
			share := memory.NewBudget(64 << 20).Share(0)
			decoder := NewClient(Options{Share: share, Memory: 16 << 20}).NewDecoder()
			part := fetchedPart(0, made{values: adEvents()[:events], codec: codec}.bytes(), nil)
			var charged int64
			decode := func() {
				if err := decoder.Decode(t.Context(), part, func(Chunk) error { charged = share.Used(); return nil }); err != nil {
					t.Fatal(err)
				}
			}
			decode() // finds the arena's size
			runtime.GC()
			if n := int64(allocated(decode)); n < minArena || n > charged || charged > 2<<20 || share.Used() != 0 {
				t.Errorf("%s, %d events: allocated %d bytes, charged %d, kept %d", name, events, n, charged, share.Used())
			}
		}
	}
}

func TestTheArenaShrinksOnceBatchesStaySmall(t *testing.T) {
	decoder := newDecoder(64 << 20)
	decode := func(value string) {
		if err := decoder.Decode(t.Context(), fetchedPart(0, made{values: []string{value}, codec: codecs["snappy"]}.bytes(), nil), discard); err != nil {
			t.Fatal(err)
		}
	}
	decode(strings.Repeat("x", 3<<20))
	if decode("small"); decoder.arena != 4<<20 {
		t.Fatalf("after one small batch the arena has %d bytes", decoder.arena)
	}
	for range 3 * shrinkAfter {
		decode("small")
	}
	if decoder.arena != minArena {
		t.Fatalf("the arena still has %d bytes", decoder.arena)
	}
}

// The limit is an eighth of the default --memory.
func TestReadsTheLargestDocumentedBatch(t *testing.T) {
	part := fetchedPart(0, made{values: []string{strings.Repeat("x", 47<<20)}, codec: codecs["lz4"]}.bytes(), nil)
	if err := newDecoder(64<<20).Decode(t.Context(), part, discard); err != nil {
		t.Fatal(err)
	}
}

// Java's producer streams a batch. Its zstd frames have no size, and at high levels name a window far larger than the batch.
func TestReadsStreamedBatches(t *testing.T) {
	events := adEvents()
	records := plainBatch(0, events...)[batchHeader:]
	var frame bytes.Buffer
	w, _ := zstd.NewWriter(&frame, zstd.WithWindowSize(8<<20), zstd.WithEncoderConcurrency(1))
	if _, err := w.Write(records); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	for codec, stream := range map[kgo.CompressionCodecType][]byte{kgo.CodecZstd: frame.Bytes(), kgo.CodecSnappy: xerial.Encode(nil, records)} {
		got, _, err := decoded(newDecoder(0), fetchedPart(0, made{claims: len(events), tail: stream, attributes: int16(codec)}.bytes(), nil))
		if err != nil || len(got) != len(events) || got[3999] != "3999="+events[3999] {
			t.Errorf("codec %d: %d records, %v", codec, len(got), err)
		}
	}
}

func TestAnOldMessageSetIsChargedByItsRecords(t *testing.T) {
	for count, want := range map[int64]error{5000: nil, 50_000: ErrTooLarge} {
		var messages []byte
		for i := range count {
			messages = append(messages, legacyMessage(i, "a")...)
		}
		set := legacyMessage(count-1, string(xerial.Encode(nil, messages)))
		set[magicAt+1] = byte(kgo.CodecSnappy)
		binary.BigEndian.PutUint32(set[12:], crc32.ChecksumIEEE(set[magicAt:]))
		got, _, err := decoded(newDecoder(0), fetchedPart(0, set, nil))
		if !errors.Is(err, want) || err == nil && len(got) != int(count) {
			t.Errorf("%d messages: %d records, %v", count, len(got), err)
		}
	}
}

func TestIdleBuffersAreReusedUntilACollection(t *testing.T) {
	var list freeList[int, buffer]
	first := new(buffer)
	if list.put(1, first); list.get(2) != nil || list.get(1) != first || list.get(1) != nil {
		t.Fatal("the buffer was not given out exactly once")
	}
	list.put(1, first)
	gone := weak.Make(first)
	if runtime.GC(); gone.Value() != nil || list.get(1) != nil {
		t.Fatal("the buffer has outlived a collection")
	}
}

func TestClientsWaitForOneBudgetButNeverForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := memory.NewBudget(8 << 20)
		share, call := budget.Share(0), budget.Reserve()
		live, recount := newAllowances(share, 16<<20), newAllowances(share, 16<<20)
		// get returns nil if there is no buffer within the wait.
		get := func(m *allowances, wait time.Duration) *buffer {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			defer cancel()
			b, _ := m.buffer(ctx, 2<<20)
			return b
		}
		held := []*buffer{get(live, time.Second), get(live, time.Second), get(recount, time.Second)}
		if slices.Contains(held, nil) || get(recount, time.Minute) != nil {
			t.Fatalf("a budget of %d bytes gave %d", budget.Largest(), share.Used())
		}
		for _, b := range held {
			b.release()
		}

		if err := call.TryGrow(budget.Largest()); err != nil {
			t.Fatal(err)
		}
		if get(live, briefPatience/2) != nil {
			t.Fatal("did not wait for the call")
		}
		overdrawn := get(live, time.Minute)
		if overdrawn == nil || get(live, time.Minute) != nil {
			t.Fatalf("overdrew the budget by %d bytes, want one buffer", share.Used())
		}
		overdrawn.release()
		if call.Release(); budget.Used() != 0 || share.Used() != 0 {
			t.Fatalf("%d bytes were not given back", budget.Used())
		}
	})
}
