package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"counterd/base/clock"
	"counterd/counters/event"
)

// malformed is the fault of a record that a batch counts but does not hold.
const malformed = "the Kafka record is malformed"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// decode appends a batch's committed records to the chunk.
//
// It reads only each record's offset, time and value. franz-go's decoder, which the tests
// compare it with, costs twice as much and fills the CPU cache with fields that nothing here
// uses.
func (w *workspace) decode(b batch, at *cursor) error {
	switch {
	case !b.modern():
		return w.decodeLegacy(b, at.next)
	case b.count() < 0 || int64(b.count()) > b.next()-b.first():
		return fmt.Errorf("its batch is corrupt: it claims %d records in %d offsets", b.count(), b.next()-b.first())
	case crc32.Checksum(b[checkedFrom:], castagnoli) != binary.BigEndian.Uint32(b[magicAt+1:]):
		return errors.New("its batch is corrupt: the crc does not match")
	case b.is(control) || at.aborts.covers(b) || b.count() == 0:
		return nil
	}
	records := []byte(b[batchHeader:])
	if b.is(compressed) {
		var err error
		if records, err = w.decompress(records, b.codec()); err != nil {
			return w.explain(fmt.Errorf("cannot decompress it: %w", err))
		}
	}
	first, end, left := b.first(), b.next(), b.count()
	next := first
	for ; left > 0; left-- {
		delta, delay, value, rest := cutRecord(records)
		if delta < next-first || delta >= end-first {
			break
		}
		if records, next = rest, first+delta+1; next > at.next {
			w.add(value, b.timeOf(delay), next-1)
		}
	}
	for offset := max(next, at.next, end-int64(left)); offset < end; offset++ {
		w.chunk = append(w.chunk, event.Record{Value: []byte{}, Time: clock.FromEpoch(b.time()), Offset: offset, Fault: malformed})
	}
	return nil
}

func (w *workspace) add(value []byte, sent, offset int64) {
	w.chunk = append(w.chunk, event.Record{})
	record := &w.chunk[len(w.chunk)-1]
	record.Value, record.Time, record.Offset = value, clock.FromEpoch(sent), offset
}

// cutRecord reads the first record. Its offset's delta is negative if it is malformed.
//
//	size | attributes (1) | time's delta | offset's delta | key | value | headers
//
// Numbers are zigzag varints. The key and the value follow their sizes, and a size of -1 is null.
func cutRecord(records []byte) (delta, delay int64, value, rest []byte) {
	size, at := varint(records, 0)
	if size < 0 || size > int64(len(records)-at) {
		return -1, 0, nil, nil
	}
	record, rest := records[at:at+int(size)], records[at+int(size):]
	delay, at = varint(record, 1)
	delta, at = varint(record, at)
	size, at = varint(record, at)
	size, at = varint(record, at+int(min(max(size, 0), int64(len(record)))))
	if max(size, 0) >= int64(len(record)-at) { // the number of headers must follow
		return -1, 0, nil, nil
	}
	if size >= 0 {
		value = record[at : at+int(size)]
	}
	return delta, delay, value, rest
}

// varint returns the number at an index and the index after it, which is past the end if there is none.
func varint(in []byte, at int) (value int64, next int) {
	var u uint64
	for shift := 0; uint(at) < uint(len(in)) && shift < 64; shift += 7 {
		c := in[at]
		at++
		if u |= uint64(c&0x7f) << (shift & 63); c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return -1, len(in)
}

// decodeLegacy reads a message set from before Kafka 0.11, which has no transactions.
func (w *workspace) decodeLegacy(b batch, from int64) error {
	result, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, legacyDecompressor{w}, nil)
	if result.Err != nil {
		return w.explain(result.Err)
	}
	for _, r := range result.Records {
		w.add(r.Value, r.Timestamp.UnixMilli(), r.Offset)
	}
	return nil
}

func (w *workspace) explain(err error) error {
	if _, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](err); tooLarge || errors.Is(err, errNoRoom) {
		return fmt.Errorf("its batch expands to over %d KiB, which is %w", w.arena>>10, ErrTooLarge)
	}
	return fmt.Errorf("its batch is corrupt: %w", err)
}
