package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(int(p.Index)) }

// Compare orders partitions by topic, then by index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// TopicID tells a topic from an earlier one of the same name. It is zero on brokers before Kafka 2.8.
type TopicID [16]byte

// Differs reports whether both ids are known, and are those of different topics.
func (id TopicID) Differs(other TopicID) bool {
	return id != other && id != TopicID{} && other != TopicID{}
}

// Lead says which broker leads a partition.
type Lead struct {
	Partition
	TopicID TopicID
	Addr    string // empty while there is no leader
	Epoch   int32  // -1 on brokers before Kafka 2.4
}

// Layout is the metadata of a cluster and some of its topics, as one broker gives it.
type Layout struct {
	Cluster string
	Brokers []string // their addresses, in order
	Topics  map[string]Topic
}

// Topic lists a topic's partitions in order. One that does not exist has neither partitions nor an error.
type Topic struct {
	Leads []Lead
	Err   error
}

// Lead returns a partition's lead, if the partition exists.
func (l Layout) Lead(p Partition) (Lead, bool) {
	leads := l.Topics[p.Topic].Leads
	if p.Index < 0 || int(p.Index) >= len(leads) {
		return Lead{}, false
	}
	return leads[p.Index], true
}

// Layout asks any broker that answers. It creates no topic, and never answers from a cache.
func (c *Client) Layout(ctx context.Context, topics []string) (layout Layout, err error) {
	err = c.anyBroker(ctx, func(addr string) (err error) {
		layout, err = c.LayoutAt(ctx, addr, topics)
		return err
	})
	return layout, err
}

// anyBroker tries the broker that answered last, then the seeds, then the other members.
func (c *Client) anyBroker(ctx context.Context, ask func(addr string) error) error {
	c.mu.Lock()
	addrs := slices.Concat([]string{c.lastBroker}, c.options.Seeds, c.members)
	c.mu.Unlock()
	var first error
	for i, addr := range addrs {
		if addr == "" || slices.Contains(addrs[:i], addr) {
			continue
		}
		err := ask(addr)
		if err == nil {
			c.mu.Lock()
			c.lastBroker = addr
			c.mu.Unlock()
		}
		if err == nil || errors.Is(err, ErrLogin) || ctx.Err() != nil {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// LayoutAt asks one broker.
func (c *Client) LayoutAt(ctx context.Context, addr string, topics []string) (Layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	answer, _, err := c.send(ctx, addr, call{request: request, oldest: 4, newest: 12})
	if err != nil {
		return Layout{}, err
	}
	response := answer.(*kmsg.MetadataResponse)
	if len(response.Brokers) == 0 {
		return Layout{}, fmt.Errorf("broker %s has not joined its cluster yet", addr)
	}
	addrs, members := map[int32]string{}, []string{}
	for _, b := range response.Brokers {
		addrs[b.NodeID] = hostPort(b.Host, b.Port)
		members = append(members, addrs[b.NodeID])
	}
	slices.Sort(members)
	c.mu.Lock()
	c.members = members
	c.mu.Unlock()

	layout := Layout{Brokers: members, Topics: make(map[string]Topic, len(topics))}
	if response.ClusterID != nil {
		layout.Cluster = *response.ClusterID
	}
	for _, t := range response.Topics {
		if t.Topic != nil {
			layout.Topics[*t.Topic] = readTopic(t, addrs, response.Version >= reliableEpochs)
		}
	}
	return layout, nil
}

// reliableEpochs is the first version of Metadata whose leader epochs can be used. Older
// brokers report stale ones during a reassignment, which the leader then refuses (KAFKA-9212).
const reliableEpochs = 9

func readTopic(t kmsg.MetadataResponseTopic, addrs map[int32]string, withEpochs bool) Topic {
	switch t.ErrorCode {
	case 0:
	case kerr.UnknownTopicOrPartition.Code:
		return Topic{}
	default:
		return Topic{Err: fmt.Errorf("topic %s: %w", *t.Topic, kerr.ErrorForCode(t.ErrorCode))}
	}
	leads := make([]Lead, len(t.Partitions))
	for i := range leads {
		leads[i] = Lead{Partition: Partition{*t.Topic, int32(i)}, TopicID: t.TopicID, Epoch: -1}
	}
	for _, p := range t.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(leads) {
			if leads[p.Partition].Addr = addrs[p.Leader]; withEpochs {
				leads[p.Partition].Epoch = p.LeaderEpoch
			}
		}
	}
	return Topic{Leads: leads}
}

func hostPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
