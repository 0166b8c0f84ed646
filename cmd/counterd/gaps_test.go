package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"counterd/internal/broker"
	"counterd/internal/broker/embedded"
	"counterd/internal/server/servertest"
)

const spendConfig = `
streams:
  ads: {topics: spend, time: time}
rollups:
  spend: {stream: ads, every: [day], counters: {spend: {sum: cost}}}
  recent: {stream: ads, every: [day], keep: {day: 2d}, counters: {spend: {sum: cost}}}
`

func TestHistoryDroppedBeforeTheFirstReadIsAGap(t *testing.T) {
	t.Parallel()
	cluster, err := embedded.Start(kfake.SeedTopics(1, "spend"))
	check(t, err)
	defer cluster.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("spend"))
	check(t, err)
	defer producer.Close()
	spend := func(cost int, at time.Time) {
		event := fmt.Appendf(nil, `{"time":%d,"cost":%d}`, at.Unix(), cost)
		check(t, producer.ProduceSync(t.Context(), &kgo.Record{Value: event, Timestamp: at}).FirstErr())
	}
	day := time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)
	spend(5, day.Add(9*time.Hour))
	spend(1, day.Add(22*time.Hour))
	spend(7, day.Add(30*time.Hour))
	spend(2, time.Now())
	check(t, broker.DeleteRecords(t.Context(), cluster.Addrs(), "spend", 0, 1))

	s := servertest.Start(t, spendConfig, servertest.WithBrokers(cluster.Addrs()))
	const (
		query = "CounterService/Query"
		gap   = "Kafka had dropped the oldest records before the stream first read the topic (offsets not counted: 1). " +
			"They were written before 2025-03-01T22:00:00Z"
	)
	s.Expect(query, `{"rollup":"spend","from":"2025-03-01","to":"2025-03-02","wait":true}`, `"spend":"1"`, `"kind":"before_first_record"`, gap)
	s.Expect(query, `{"rollup":"spend","from":"2025-03-02","to":"2025-03-03"}`, `"spend":"7"`, `"gaps":[]`)
	s.Expect("AdminService/GetStatus", "{}", `"lostOffsets":"0"`, gap)
	run := at(t, s.URL)
	run("query spend").mentions(t, 0, gap)
	run("audit spend").mentions(t, 0, gap, "differing: 0")
	run("audit spend --strict").mentions(t, 1, gap, "lacks those in the gaps")
	run("audit recent --strict").mentions(t, 0, "cells checked: 1; differing: 0") // the gap's days have expired

	s.Stop()
	spend(3, time.Now())
	check(t, broker.DeleteRecords(t.Context(), cluster.Addrs(), "spend", 0, 5))
	s.Restart()
	s.Expect(query, `{"rollup":"recent","wait":true}`, `"kind":"lost_offsets"`)
	at(t, s.URL)("audit recent").mentions(t, 1, "gap: spend/0: offsets 4 to 4 were lost")

	s.Options.Brokers = nil
	s.Restart()
	s.Expect(query, `{"rollup":"spend"}`, gap)
}
