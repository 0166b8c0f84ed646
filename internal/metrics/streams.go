package metrics

import (
	"context"
	"strconv"

	v1 "counterd/api/counterd/v1"
)

// WatchStreams adds what the status says of each stream. The tallies are
// stored with the counts, so they run on through restarts.
func (m *Metrics) WatchStreams(getStatus func(context.Context, *v1.GetStatusRequest) (*v1.GetStatusResponse, error)) {
	m.OnScrape(func(s Scrape) error {
		status, err := getStatus(context.Background(), &v1.GetStatusRequest{})
		for _, stream := range status.GetStreams() {
			collectStream(s, stream)
		}
		return err
	})
}

func collectStream(s Scrape, stream *v1.StreamStatus) {
	name := stream.Name
	for outcome, events := range map[string]int64{
		"counted": stream.Counted, "rejected": stream.Rejected, "duplicate": stream.Duplicates, "skipped": stream.Skipped,
	} {
		s.Counter("events_total", "Events received, by what became of them.", float64(events), "stream", name, "outcome", outcome)
	}
	s.Counter("events_without_id_total", "Events that had no id, in a stream that counts each id once.", float64(stream.WithoutId), "stream", name)
	for _, tally := range stream.Rejects {
		s.Counter("rejects_total", "Rejected events; rollup is empty for those that none could use.", float64(tally.Count),
			"stream", name, "reason", tally.Reason, "rollup", tally.Rollup)
	}
	s.Gauge("lag_records", "Records that Kafka holds and are not counted yet.", float64(stream.Lag), "stream", name)
	s.Flag("lag_known", "0 while Kafka cannot be asked, when the lag is a lower bound.", stream.LagKnown, "stream", name)
	s.Counter("lost_offsets_total", "Offsets that Kafka dropped before they were read.", float64(stream.LostOffsets), "stream", name)
	s.Counter("kafka_throttled_seconds_total", "Time for which Kafka's quotas have held fetches back.", stream.ThrottledSeconds, "stream", name)
	s.Flag("stream_stopped", "1 if the stream reads nothing until an operator acts.", stream.Stopped, "stream", name)
	s.Flag("stream_failing", "1 if the status shows an error for the stream.", stream.Error != "", "stream", name)
	s.Gauge("stream_warnings", "Likely faults in the stream's config or events, as the status lists them.", float64(len(stream.Warnings)), "stream", name)
	for _, p := range stream.Partitions {
		labels := []string{"stream", name, "topic", p.Topic, "partition", strconv.Itoa(int(p.Partition))}
		s.Gauge("partition_lag_records", "Records of one partition that are not counted yet.", float64(p.Lag), labels...)
		if p.EventTime != nil {
			s.Gauge("partition_event_time_seconds", "The latest event time that a partition has brought.", float64(p.EventTime.Seconds), labels...)
		}
	}
}
