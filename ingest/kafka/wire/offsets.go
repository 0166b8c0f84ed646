package wire

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoLeader reports a partition that no broker leads at present.
var ErrNoLeader = errors.New("the partition has no leader")

var errUnanswered = errors.New("the broker left the partition out of its answer")

// Boundary is a place in a partition's log.
type Boundary int

// The boundaries that [Client.Offsets] looks up.
const (
	Start  Boundary = iota // the oldest record kept
	Stable                 // the end, or the first record of the oldest open transaction
	End                    // after the last replicated record
)

// Offset is a broker's answer about one partition.
type Offset struct {
	At  int64
	Err error
}

// Offsets asks each partition's leader for a boundary. It answers for every lead.
func (c *Client) Offsets(ctx context.Context, leads []Lead, boundary Boundary) map[Partition]Offset {
	return askLeaders(leads, func(addr string, leads []Lead, answer func(Partition, int64, int16)) error {
		request := kmsg.NewPtrListOffsetsRequest()
		if boundary == Stable {
			request.IsolationLevel = readCommitted
		}
		for i, lead := range leads {
			if i == 0 || lead.Topic != leads[i-1].Topic {
				request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: lead.Topic})
			}
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.CurrentLeaderEpoch, p.Timestamp = lead.Index, lead.Epoch, -1
			if boundary == Start {
				p.Timestamp = -2
			}
			topic := &request.Topics[len(request.Topics)-1]
			topic.Partitions = append(topic.Partitions, p)
		}
		response, _, err := c.send(ctx, addr, call{request: request, oldest: 2, newest: 7})
		if err != nil {
			return err
		}
		for _, t := range response.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				answer(Partition{t.Topic, p.Partition}, p.Offset, p.ErrorCode)
			}
		}
		return nil
	})
}

// EpochEnds asks each partition's leader where an epoch ends in its log, and
// gets -1 if the leader cannot tell. Whatever was read of that epoch beyond
// this offset has been truncated. It answers for every lead.
func (c *Client) EpochEnds(ctx context.Context, leads []Lead, epochs map[Partition]int32) map[Partition]Offset {
	return askLeaders(leads, func(addr string, leads []Lead, answer func(Partition, int64, int16)) error {
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for i, lead := range leads {
			if i == 0 || lead.Topic != leads[i-1].Topic {
				request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: lead.Topic})
			}
			topic := &request.Topics[len(request.Topics)-1]
			topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: lead.Index, CurrentLeaderEpoch: lead.Epoch, LeaderEpoch: epochs[lead.Partition],
			})
		}
		// Before version 3 the request was for brokers, and needs their permissions.
		response, _, err := c.send(ctx, addr, call{request: request, oldest: 3, newest: 4})
		if errors.Is(err, errUnsupported) {
			for _, lead := range leads {
				answer(lead.Partition, -1, 0)
			}
			return nil
		}
		if err != nil {
			return err
		}
		for _, t := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
			for _, p := range t.Partitions {
				answer(Partition{t.Topic, p.Partition}, p.EndOffset, p.ErrorCode)
			}
		}
		return nil
	})
}

// askLeaders asks all leaders at once, each about its own partitions.
func askLeaders(leads []Lead, ask func(string, []Lead, func(Partition, int64, int16)) error) map[Partition]Offset {
	byAddr := map[string][]Lead{}
	for _, lead := range leads {
		byAddr[lead.Addr] = append(byAddr[lead.Addr], lead)
	}
	var (
		group   sync.WaitGroup
		mu      sync.Mutex
		offsets = make(map[Partition]Offset, len(leads))
	)
	for addr, leads := range byAddr {
		group.Go(func() {
			answers, err := map[Partition]Offset{}, ErrNoLeader
			if addr != "" {
				err = ask(addr, leads, func(p Partition, at int64, code int16) {
					answers[p] = Offset{at, kerr.ErrorForCode(code)}
				})
			}
			if err == nil {
				err = errUnanswered
			}
			mu.Lock()
			defer mu.Unlock()
			for _, lead := range leads {
				answer, ok := answers[lead.Partition]
				if !ok {
					answer.Err = err
				}
				offsets[lead.Partition] = answer
			}
		})
	}
	group.Wait()
	return offsets
}

// Commit stores offsets for a consumer group without joining it.
func (c *Client) Commit(ctx context.Context, group string, offsets map[Partition]int64) error {
	coordinator, err := c.coordinator(ctx, group)
	if err != nil {
		return err
	}
	byTopic := map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	for partition, offset := range offsets {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = partition.Index, offset
		byTopic[partition.Topic] = append(byTopic[partition.Topic], p)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Generation = group, -1
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	response, _, err := c.send(ctx, coordinator, call{request: request, oldest: 2, newest: 8})
	if err != nil {
		return err
	}
	for _, t := range response.(*kmsg.OffsetCommitResponse).Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return fmt.Errorf("%s: %w", Partition{t.Topic, p.Partition}, err)
			}
		}
	}
	return nil
}

func (c *Client) coordinator(ctx context.Context, group string) (string, error) {
	var response *kmsg.FindCoordinatorResponse
	err := c.anyBroker(ctx, func(addr string) error {
		request := kmsg.NewPtrFindCoordinatorRequest()
		request.CoordinatorKey = group
		answer, _, err := c.send(ctx, addr, call{request: request, newest: 3})
		response, _ = answer.(*kmsg.FindCoordinatorResponse)
		return err
	})
	if err != nil {
		return "", err
	}
	return hostPort(response.Host, response.Port), kerr.ErrorForCode(response.ErrorCode)
}
