package recount_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"counterd/counters/dedupe"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/ingest"
	"counterd/ingest/kafka"
	"counterd/internal/broker"
	"counterd/internal/server"
)

func tidyOften(o *server.Options) { o.TidyPause = 5 * time.Millisecond }

func withID(day, id int) string { return hit(day, "a", fmt.Sprint(`"id":`, id)) }

var firstPartition = event.Origin{Source: event.SourceKafka, Reader: topic + "/0"}

func (r *rig) awaitForgetting() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	must(r.t, broker.Await(ctx, func() error {
		if !strings.Contains(r.Log(), "forgot the duplicates") {
			return errors.New("no duplicate has been forgotten")
		}
		return nil
	}))
}

func TestDuplicatesAreForgottenWithTheirRecords(t *testing.T) {
	t.Parallel()
	r := start(t, config(withIDs, "pages: by: [page], every: [day], counters: {views: {}}"), tidyOften)
	r.send(withID(1, 1), withID(1, 1), withID(2, 2), withID(2, 2), withID(2, 1))
	r.expireFromKafka(2)
	r.awaitForgetting()
	r.audits("pages", "pages day/2025-03-01: 2 events can no longer be read from Kafka")
	r.recount(true, "pages")
	r.days("pages", "", "2025-03-01 views=1", "2025-03-02 views=1")
	r.inStore(func(e *engine.Engine) {
		for before, want := range map[int64]bool{3: false, 4: true} {
			if found, err := dedupe.HasVerdicts(e, "web", firstPartition, before); found != want || err != nil {
				t.Errorf("verdicts before offset %d: %v, %v", before, found, err)
			}
		}
	})

	// The offsets of a new topic owe nothing to the old one's.
	must(t, broker.DeleteTopic(t.Context(), r.brokers, topic))
	must(t, broker.CreateTopic(t.Context(), r.brokers, broker.Topic{Name: topic, Partitions: partitions}))
	r.producer = r.newProducer()
	r.Restart()
	r.send(withID(5, 3), withID(5, 3))
	r.audits("pages", "pages day/2025-03-01 to day/2025-03-02: 5 events can no longer be read from Kafka")
}

// A replica that becomes the leader may still hold what the last one had dropped.
func TestRecordsWithForgottenVerdictsAreNotReadAgain(t *testing.T) {
	t.Parallel()
	r := start(t, config(withIDs, "pages: by: [page], every: [day], counters: {views: {}}"))
	r.send(withID(1, 1), withID(1, 1), withID(2, 2))
	r.inStore(func(e *engine.Engine) {
		v, err := e.View()
		must(t, err)
		defer v.Close()
		stored, err := ingest.Boundary{View: v, Definition: &rules.Stream{Name: "web"}}.Positions(event.SourceKafka)
		must(t, err)
		positions, err := kafka.Positions(stored)
		must(t, err)
		must(t, dedupe.ForgetVerdicts(e, "web", firstPartition, dedupe.Horizon{Log: positions[0].Log(), Offset: 2}))
	})
	r.Restart()
	r.audits("pages", "pages day/2025-03-01: 2 events can no longer be read from Kafka")
	r.recount(true, "pages")
	r.days("pages", "", "2025-03-01 views=1", "2025-03-02 views=1")
}
