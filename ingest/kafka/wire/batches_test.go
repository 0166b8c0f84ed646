package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// made describes a batch that no producer would send, but that a log can hold.
type made struct {
	first      int64
	offsets    int // how many it spans; as many as values if zero
	values     []string
	attributes int16
	producer   int64
	epoch      int32
	codec      kgo.CompressionCodec
	headers    int
	claims     int    // records beyond those it has
	tail       []byte // after its records
}

const (
	producerTime = 1796101200_000
	brokerTime   = 1796101201_000
)

func (m made) bytes() []byte {
	var records []byte
	for i, value := range m.values {
		record := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value), Headers: make([]kmsg.Header, m.headers)}
		if m.attributes&control != 0 {
			record.Key, record.Value = []byte(value), nil
		}
		records = kbin.AppendVarintBytes(records, record.AppendTo(nil)[1:])
	}
	records = append(records, m.tail...)
	if compressor, _ := kgo.DefaultCompressor(m.codec); compressor != nil {
		var codec kgo.CompressionCodecType
		records, codec = compressor.Compress(new(bytes.Buffer), records)
		m.attributes |= int16(codec)
	}
	count := len(m.values) + m.claims
	b := (&kmsg.RecordBatch{
		FirstOffset: m.first, Length: int32(batchHeader - 12 + len(records)), PartitionLeaderEpoch: m.epoch, Magic: 2,
		Attributes: m.attributes, LastOffsetDelta: int32(max(m.offsets, count) - 1),
		FirstTimestamp: producerTime, MaxTimestamp: brokerTime, ProducerID: m.producer,
		NumRecords: int32(count), Records: records,
	}).AppendTo(nil)
	return seal(b)
}

// seal gives a batch a valid checksum.
func seal(b []byte) []byte {
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func plainBatch(first int64, values ...string) []byte {
	return made{first: first, values: values}.bytes()
}

func inTransaction(first, producer int64, values ...string) []byte {
	return made{first: first, producer: producer, values: values, attributes: transactions}.bytes()
}

func marker(offset, producer int64, commit bool) []byte {
	key := string(kbin.AppendBool([]byte{0, 0, 0}, commit))
	return made{first: offset, producer: producer, values: []string{key}, attributes: transactions | control, epoch: 7}.bytes()
}

func legacyMessage(offset int64, value string) []byte {
	b := (&kmsg.MessageV1{Offset: offset, Magic: 1, Timestamp: producerTime, Value: []byte(value)}).AppendTo(nil)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[12:], crc32.ChecksumIEEE(b[16:]))
	return b
}

type abortedList = []kmsg.FetchResponseTopicPartitionAbortedTransaction

// fetchedPart is what a fetch from an offset makes of these batches.
func fetchedPart(from int64, batches []byte, aborted abortedList) *Part {
	response := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
		Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: batches, AbortedTransactions: aborted}},
	}}}
	return &readFetch(response, []Want{{Offset: from}}).Parts[0]
}
