package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"counterd/internal/broker/embedded"
)

// timeout is for the tests that wait for it to pass.
const timeout = time.Second

func connect(t *testing.T, options Options, cluster ...kfake.Opt) (*embedded.Cluster, *Client) {
	t.Parallel()
	broker, err := embedded.Start(append(cluster, kfake.SeedTopics(1, "clicks"))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	options.Seeds, options.Timeout = append(options.Seeds, broker.Addrs()...), cmp.Or(options.Timeout, time.Minute)
	client := NewClient(options)
	t.Cleanup(client.Close)
	return broker, client
}

func lead(t *testing.T, client *Client) Lead {
	t.Helper()
	layout, err := client.Layout(t.Context(), []string{"clicks"})
	for tries := 0; err != nil && tries < 5; tries++ { // a busy machine may miss a short timeout
		layout, err = client.Layout(t.Context(), []string{"clicks"})
	}
	if err != nil {
		t.Fatal(err)
	}
	return layout.Topics["clicks"].Leads[0]
}

func TestAsksForVersionsBeyondKafkaGosAndOnlyForItsOwnTopics(t *testing.T) {
	broker, client := connect(t, Options{})
	broker.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		if m, ok := request.(*kmsg.MetadataRequest); ok && (m.Topics == nil || m.AllowAutoTopicCreation) {
			t.Errorf("asked %+v", m)
		}
		return nil, nil, false
	})
	if lead(t, client).TopicID != broker.TopicInfo("clicks").TopicID {
		t.Fatal("the topic's id is missing")
	}
}

func TestAKafkaErrorKeepsTheConnection(t *testing.T) {
	broker, client := connect(t, Options{})
	at := lead(t, client)
	connections := broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ApiVersions}, Observe: true, TopLevel: true, Count: -1})
	for range 10 {
		fetched, err := client.Fetch(t.Context(), at.Addr, []Want{{at, 99}}, 0)
		if err != nil || !errors.Is(fetched.Parts[0].Err, kerr.OffsetOutOfRange) {
			t.Fatalf("%+v, %v", fetched, err)
		}
		fetched.Release()
	}
	if connections.Hits() >= 9 { // a connection may be reused before it is back in the pool
		t.Fatalf("made %d connections", connections.Hits())
	}
}

func TestRecoversFromAnUnansweredHandshake(t *testing.T) {
	broker, client := connect(t, Options{Timeout: timeout, SASL: plain.Mechanism{Username: "u", Password: "p"}},
		kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
	broker.ControlKey(int16(kmsg.SASLHandshake), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, nil, true })
	if _, err := client.Layout(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "no answer") {
		t.Fatalf("got %v", err)
	}
	lead(t, client)
}

func TestPassesOverASeedThatNeverAnswers(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	_, client := connect(t, Options{Timeout: timeout, Seeds: []string{silent.Addr().String()}})
	lead(t, client)
	conn, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.ReadAll(conn); err != nil { // returns once the client has hung up
		t.Fatal(err)
	}
}

func TestFetchesShareTheBudgetAndGiveItBack(t *testing.T) {
	broker, client := connect(t, Options{Timeout: 2 * timeout, Memory: MinMemory})
	at := lead(t, client)
	fetch := func(limit time.Duration, offset int64) (*Fetched, error) {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return client.Fetch(ctx, at.Addr, []Want{{at, offset}}, time.Minute)
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(at.Addr), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "clicks", Value: make([]byte, 900<<10)}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	// Cancel at every stage: waiting for records, and reading them.
	for limit := time.Microsecond; limit < 20*time.Millisecond; limit += limit / 2 {
		for offset := range int64(2) {
			if fetched, err := fetch(limit, offset); err == nil {
				fetched.Release()
			}
		}
	}
	var held []*Fetched
	for range 2 {
		fetched, err := fetch(time.Minute, 0)
		if err != nil {
			t.Fatal(err)
		}
		held = append(held, fetched)
	}
	if _, err := fetch(50*time.Millisecond, 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a fetch beyond the budget gave %v", err)
	}
	time.AfterFunc(2*timeout+100*time.Millisecond, held[0].Release) // a wait for memory is no timeout
	if fetched, err := fetch(time.Minute, 0); err != nil || fetched.Parts[0].Next != broker.PartitionInfo("clicks", 0).HighWatermark {
		t.Fatalf("%+v, %v", fetched, err)
	}
}

// A broker hangs up at the first request after a connection's SASL session has expired.
func TestReconnectsOnceWhenTheBrokerHangsUp(t *testing.T) {
	broker, client := connect(t, Options{})
	at := lead(t, client)
	for hangUps := 1; hangUps <= 2; hangUps++ {
		for range hangUps {
			broker.ControlKey(int16(kmsg.ListOffsets), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("expired"), true })
		}
		if err := client.Offsets(t.Context(), []Lead{at}, End)[at.Partition].Err; (err != nil) != (hangUps == 2) {
			t.Fatalf("after hanging up %d times: %v", hangUps, err)
		}
	}
}
