package kafka

import (
	"context"
	"maps"
	"time"

	"counterd/counters/event"
	"counterd/ingest/kafka/wire"
)

// publish copies the durable offsets to a consumer group, for lag tools. They are never read back.
func (r *Reader) publish(ctx context.Context) {
	var (
		published   map[wire.Partition]int64
		publishedAt time.Time
		failures    int
	)
	for sleep(ctx, r.client.tick) {
		offsets := r.durableOffsets()
		// Kafka expires the offsets of a group without members unless they are renewed.
		if len(offsets) == 0 || maps.Equal(offsets, published) && time.Since(publishedAt) < time.Minute {
			continue
		}
		err := r.client.wire.Commit(ctx, r.options.Group, offsets)
		if failures++; err == nil {
			published, publishedAt, failures = offsets, time.Now(), 0
		}
		if err == nil || failures >= failuresToReport {
			r.mu.Lock()
			r.publishErr = err
			r.mu.Unlock()
		}
	}
}

// durableOffsets returns the committed offsets of the partitions that the cluster has.
func (r *Reader) durableOffsets() map[wire.Partition]int64 {
	stored, _ := r.sink.Positions(event.SourceKafka)
	partitions, cluster := r.known()
	offsets := map[wire.Partition]int64{}
	for _, p := range partitions {
		position, err := ParsePosition(p.name, stored[p.name].Data)
		lead, exists := cluster.layout.Lead(p.id)
		if err == nil && exists && !position.inOtherCluster(cluster.layout.Cluster) && !position.replaced(lead.TopicID) {
			offsets[p.id] = position.Offset
		}
	}
	return offsets
}
