package wire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// BatchError reports a batch that cannot be read. Nothing of it was handed over.
type BatchError struct {
	// Offset is the first offset that cannot be read, and Next the one after its batch, or zero if unknown.
	Offset, Next int64
	Err          error
}

func (e *BatchError) Error() string { return fmt.Sprintf("cannot read offset %d: %v", e.Offset, e.Err) }
func (e *BatchError) Unwrap() error { return e.Err }

// batch is one whole record batch, or a message set in the format before Kafka 0.11.
//
//	0       8       12     16     17   21          23           35     43         57      61
//	offset  length  epoch  magic  crc  attributes  last delta…  time   producer…  count   records
type batch []byte

const (
	magicAt      = 16
	checkedFrom  = 21
	batchHeader  = 61
	compressed   = 7
	appendTime   = 1 << 3
	transactions = 1 << 4
	control      = 1 << 5
)

// nextBatch returns nil unless the bytes begin with a whole batch.
func nextBatch(in []byte) (b batch, rest []byte) {
	if len(in) <= magicAt+1 {
		return nil, nil
	}
	size := 12 + int64(binary.BigEndian.Uint32(in[8:]))
	if size > int64(len(in)) || size <= magicAt+1 || in[magicAt] == 2 && size < batchHeader {
		return nil, nil
	}
	return batch(in[:size]), in[size:]
}

func (b batch) modern() bool { return b[magicAt] == 2 }

// first is, in a compressed message set, the offset of its last record.
func (b batch) first() int64 { return int64(binary.BigEndian.Uint64(b)) }

// next is right even if compaction took the batch's last records, or all of them.
func (b batch) next() int64 { return b.first() + int64(b.field(23, 0)) + 1 }

func (b batch) epoch() int32 { return b.field(12, -1) }

func (b batch) count() int { return int(b.field(57, 0)) }

func (b batch) is(attribute byte) bool { return b.modern() && b[22]&attribute != 0 }

func (b batch) time() int64 { return int64(binary.BigEndian.Uint64(b[35:])) }

// timeOf returns the time of a record that the producer sent a delay after the first.
func (b batch) timeOf(delay int64) int64 {
	if b[22]&appendTime != 0 {
		return b.time()
	}
	return int64(binary.BigEndian.Uint64(b[27:])) + delay
}

func (b batch) codec() kgo.CompressionCodecType { return kgo.CompressionCodecType(b[22] & compressed) }

func (b batch) producer() int64 { return int64(binary.BigEndian.Uint64(b[43:])) }

func (b batch) field(at int, legacy int32) int32 {
	if !b.modern() {
		return legacy
	}
	return int32(binary.BigEndian.Uint32(b[at:]))
}

// aborts holds, for each producer, where its aborted transactions begin, in order.
type aborts map[int64][]int64

func newAborts(aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction) aborts {
	if len(aborted) == 0 {
		return nil
	}
	a := aborts{}
	for _, t := range aborted {
		a[t.ProducerID] = append(a[t.ProducerID], t.FirstOffset)
	}
	for _, firsts := range a {
		slices.Sort(firsts) // not every broker sends them in order
	}
	return a
}

// covers reports whether a batch belongs to an aborted transaction.
func (a aborts) covers(b batch) bool {
	if len(a) == 0 || !b.is(transactions) {
		return false
	}
	firsts := a[b.producer()]
	return len(firsts) > 0 && firsts[0] <= b.first()
}

// pass must be called for each batch in turn. A transaction marker ends its producer's open transaction.
func (a aborts) pass(b batch) {
	for b.is(control) && a.covers(b) {
		a[b.producer()] = a[b.producer()][1:]
	}
}
