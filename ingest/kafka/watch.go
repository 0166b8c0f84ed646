package kafka

import (
	"context"
	"time"

	"counterd/ingest/kafka/wire"
)

// watch keeps the lag true while nothing is fetched, as when the stream has
// stopped or the sink is blocked, and logs each change of the stream's error.
func (r *Reader) watch(ctx context.Context) {
	logged := ""
	for sleep(ctx, r.client.tick) {
		if now := r.Status().Error; now != logged {
			if logged = now; now == "" {
				r.log.Info("reading from Kafka again")
			} else {
				r.log.Error("not reading from Kafka", "error", now)
			}
		}
		partitions, cluster := r.known()
		var quiet []wire.Lead
		for _, p := range partitions {
			state := p.state()
			lead, exists := cluster.layout.Lead(p.id)
			if exists && time.Since(state.seen) > r.client.tick && !state.position.inOtherCluster(cluster.layout.Cluster) {
				quiet = append(quiet, lead)
			}
		}
		ends := r.client.wire.Offsets(ctx, quiet, wire.Stable)
		for _, lead := range quiet {
			if end := ends[lead.Partition]; end.Err == nil {
				r.partition(lead.Partition).update(func(s *partitionState) {
					// Keep the old log's end until the fetcher has switched to the new log: it tells how many records were lost.
					if !s.absent && !s.position.replaced(lead.TopicID) {
						s.observe(lead.TopicID, end.At)
					}
				})
			}
		}
	}
}
