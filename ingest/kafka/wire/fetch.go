package wire

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const readCommitted = 1

// Want is one partition of a fetch request, and the offset to read from.
type Want struct {
	Lead
	Offset int64
}

// Fetched is a broker's answer to a fetch. It holds memory until it is released.
type Fetched struct {
	// Parts has an entry for each Want, in the same order.
	Parts []Part
	// Bytes is the size of the batches, as they are stored in Kafka.
	Bytes int
	// ByName is set if the request named its topics instead of giving their ids. A recreated topic
	// or another cluster could then have answered.
	ByName bool
	// Throttle is the delay that a quota has imposed. The parts may then be empty, though there are records.
	Throttle time.Duration
	buffer   *buffer
}

// Release gives the memory back. The parts must not be decoded afterwards.
func (f *Fetched) Release() { f.buffer.release() }

// Part is one partition's share of a fetch.
type Part struct {
	Err error
	// From is the offset that was asked for, and Next the one after the last
	// whole batch. Next comes from the batches' headers, so the next fetch
	// need not wait for these to be decoded.
	From, Next int64
	// Stable is the partition's last stable offset, or -1 if the broker did not say.
	Stable int64

	batches []byte
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
}

// Fetch asks one broker for committed records, and lets it wait that long for the
// first. The earlier partitions may use up the response, so vary their order.
func (c *Client) Fetch(ctx context.Context, addr string, wants []Want, wait time.Duration) (*Fetched, error) {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = readCommitted
	request.MaxWaitMillis, request.MinBytes = int32(wait.Milliseconds()), 1
	request.MaxBytes = c.memory.fetchBytes()
	newest := int16(13)
	for i, want := range wants {
		if i == 0 || want.Topic != wants[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: want.Topic, TopicID: want.TopicID})
		}
		if want.TopicID == (TopicID{}) {
			newest = 12 // the last version that names topics
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset = want.Index, want.Epoch, want.Offset
		// A response of several partitions can be decoded on several cores.
		p.PartitionMaxBytes = request.MaxBytes / int32(min(len(wants), 4))
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	answer, held, err := c.send(ctx, addr, call{request: request, oldest: 4, newest: newest, wait: wait, budgeted: true})
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		held.release()
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	fetched := readFetch(response, wants)
	fetched.buffer, fetched.Throttle = held, time.Duration(max(response.ThrottleMillis, 0))*time.Millisecond
	return fetched, nil
}

func readFetch(response *kmsg.FetchResponse, wants []Want) *Fetched {
	fetched := &Fetched{Parts: make([]Part, len(wants)), ByName: response.Version < 13}
	places, names := make(map[Partition]int, len(wants)), map[TopicID]string{}
	for i, want := range wants {
		places[want.Partition], names[want.TopicID] = i, want.Topic
		fetched.Parts[i] = Part{From: want.Offset, Next: want.Offset, Stable: -1}
	}
	advanced := false
	for _, t := range response.Topics {
		if !fetched.ByName {
			t.Topic = names[t.TopicID]
		}
		for j := range t.Partitions {
			p := &t.Partitions[j]
			i, ok := places[Partition{t.Topic, p.Partition}]
			if !ok {
				continue
			}
			part := &fetched.Parts[i]
			if part.Err = kerr.ErrorForCode(p.ErrorCode); part.Err != nil {
				continue
			}
			part.Stable, part.batches, part.aborted = p.LastStableOffset, p.RecordBatches, p.AbortedTransactions
			for b, rest := nextBatch(part.batches); b != nil; b, rest = nextBatch(rest) {
				part.Next = max(part.Next, b.next())
			}
			fetched.Bytes += len(part.batches)
			advanced = advanced || part.Next > part.From
		}
	}
	// A broker cuts batches short to fill a response, but sends the first one whole.
	for i := range fetched.Parts {
		if part := &fetched.Parts[i]; !advanced && len(part.batches) > 0 {
			part.Err = &BatchError{Offset: part.From, Err: fmt.Errorf(
				"the broker sent %d bytes that hold no whole batch from that offset on", len(part.batches))}
		}
	}
	return fetched
}
