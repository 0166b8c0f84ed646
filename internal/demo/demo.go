// Package demo makes up ad traffic, and holds the rules that count it.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/segmentio/kafka-go"

	"counterd/internal/broker"
)

// Config counts the traffic. It names no brokers.
//
//go:embed counterd.yaml
var Config []byte

// Topic carries the traffic. It is trimmed, since the demo's broker keeps it in memory.
var Topic = broker.Topic{Name: "ad-events", Partitions: 4, Configs: map[string]string{"retention.bytes": "16777216"}}

const (
	// eventsPerSecond is the mean rate. History has the same, so charts show no step.
	eventsPerSecond = 1.5
	tick            = 250 * time.Millisecond
	sendBatch       = 2000
)

var (
	campaigns = []string{"winter-sale", "new-arrivals", "app-install", "free-shipping", "gift-cards", "loyalty", "outlet", "newsletter"}
	countries = []string{"US", "DE", "GB", "JP", "BR", "IN", "FR", "CA"}
	devices   = []string{"phone", "desktop", "tablet"}
	pages     = []string{"/", "/news", "/sport", "/weather", "/recipes", "/travel", "/video", "/games", "/health", "/money", "/music", "/books"}
)

// Traffic sends events to [Topic].
type Traffic struct {
	writer *kafka.Writer
	random *rand.Rand
	next   time.Time // of the next event
}

// NewTraffic returns traffic that starts so far in the past. The caller must Close it.
func NewTraffic(brokers []string, history time.Duration) *Traffic {
	return &Traffic{
		writer: &kafka.Writer{
			Addr: kafka.TCP(brokers...), Topic: Topic.Name, Transport: &kafka.Transport{},
			RequiredAcks: kafka.RequireAll, Compression: kafka.Lz4, BatchSize: sendBatch, BatchTimeout: time.Millisecond,
		},
		random: rand.New(rand.NewPCG(rand.Uint64(), 0)),
		next:   time.Now().Add(-history),
	}
}

// CatchUp sends the events up to now.
func (t *Traffic) CatchUp(ctx context.Context) error {
	for now := time.Now(); t.next.Before(now); {
		var messages []kafka.Message
		for ; t.next.Before(now) && len(messages) < sendBatch; t.advance() {
			messages = append(messages, kafka.Message{Value: t.event()})
		}
		if err := t.writer.WriteMessages(ctx, messages...); err != nil {
			return fmt.Errorf("send sample traffic: %w", err)
		}
	}
	return nil
}

// Run sends events as they happen, until ctx is done.
func (t *Traffic) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tick):
		}
		if err := t.CatchUp(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// Close ends the connections.
func (t *Traffic) Close() {
	_ = t.writer.Close() // nothing is buffered
	t.writer.Transport.(*kafka.Transport).CloseIdleConnections()
}

// advance picks the next event's time, at a rate that rises and falls each day.
func (t *Traffic) advance() {
	hour := float64(t.next.Unix()%86400) / 3600
	rate := eventsPerSecond * (1 + 0.55*math.Sin((hour-12)/24*2*math.Pi) + 0.15*math.Sin(hour/6*2*math.Pi))
	t.next = t.next.Add(time.Duration(t.random.ExpFloat64() / rate * float64(time.Second)))
}

func (t *Traffic) event() []byte {
	kind, cost := "impression", fmt.Sprintf("0.%04d", 10+t.random.IntN(60))
	switch chance := t.random.Float64(); {
	case chance < 0.00005:
		cost = `"n/a"` // shows what a reject looks like
	case chance < 0.01:
		kind, cost = "conversion", "0"
	case chance < 0.08:
		kind, cost = "click", fmt.Sprintf("0.%02d", 5+t.random.IntN(90))
	}
	return fmt.Appendf(nil, `{"id":"%016x","type":%q,"time":%q,"campaign":%q,"country":%q,"device":%q,"page":%q,"user":"u%d","cost":%s}`,
		t.random.Uint64(), kind, t.next.UTC().Format("2006-01-02T15:04:05.000Z"),
		t.favour(campaigns), t.favour(countries), t.favour(devices), t.favour(pages), t.random.IntN(40_000), cost)
}

// favour picks a value at random, the first ones more often.
func (t *Traffic) favour(values []string) string {
	return values[int(math.Pow(t.random.Float64(), 2)*float64(len(values)))]
}
