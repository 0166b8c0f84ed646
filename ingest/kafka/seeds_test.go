package kafka

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"counterd/ingest/kafka/wire"
	"counterd/internal/child"
)

// twoClustersStory gives the reader a broker of the rig's cluster and one of another.
func twoClustersStory(r *rig, other string, words ...string) {
	own := r.addrs[0]
	r.create(1)
	r.send(0, "a")
	for _, seeds := range [][]string{{own, other}, {other, own}} {
		r.addrs = seeds
		r.start()
		if err := r.Wait(r.ctx); !errors.Is(err, ErrStopped) {
			r.Fatalf("waiting gave %v", err)
		}
		status := r.awaitError(append(words, "two Kafka clusters", own, other)...)
		if _, err := r.Reposition(r.ctx, Move{To: "start", Partition: new(int32(0))}); !errors.Is(err, ErrStopped) {
			r.Fatalf("repositioning gave %v", err)
		}
		if r.stop(); !status.Stopped || status.LagKnown || len(r.sink.positions) > 0 {
			r.Fatalf("%+v, with the positions %v", status, r.sink.positions)
		}
	}
	r.addrs = []string{own}
	r.start()
	r.expect("a")
}

func TestSeedsOfTwoClustersStopTheStream(t *testing.T) {
	t.Parallel()
	for id, words := range map[string][]string{"second": {`"first"`, `"second"`}, "first": {"share an id"}} {
		t.Run(id, func(t *testing.T) {
			r := fakeRig(t, kfake.ClusterID("first"))
			twoClustersStory(r, startFake(t, kfake.ClusterID(id), kfake.SeedTopics(1, r.topic)).Addrs()[0], words...)
		})
	}
}

func TestASeedThatIsDownBlocksNothingAndIsCheckedLater(t *testing.T) {
	r := fakeRig(t, kfake.NumBrokers(2), kfake.ClusterID("first"))
	r.create(1)
	r.send(0, "a")
	ports, err := child.FreePorts(1)
	r.must(err)
	down := fmt.Sprint("127.0.0.1:", ports[0])
	r.addrs = append([]string{down}, r.addrs...)
	r.start()
	r.expect("a")
	r.awaitNotice(down, "has never answered")

	startFake(t, kfake.ClusterID("second"), kfake.Ports(ports...))
	r.awaitError(`"first"`, `"second"`, down)
}

func TestASilentSeedBlocksNothing(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.send(0, "a")
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer silent.Close()
	r.addrs = append(r.addrs, silent.Addr().String())
	r.start()
	r.expect("a")
	r.awaitNotice(silent.Addr().String(), "no answer")
}

func TestASeedConflictLastsUntilBothAgree(t *testing.T) {
	answer := func(addr, cluster string, topic byte) seed {
		return seed{addr: addr, layout: wire.Layout{Cluster: cluster, Brokers: []string{addr},
			Topics: map[string]wire.Topic{"t": {Leads: []wire.Lead{{TopicID: wire.TopicID{topic}}}}}}}
	}
	var check seedCheck
	for _, step := range []struct {
		name     string
		second   seed
		conflict bool
	}{
		{"another listener of the same cluster", answer("b", "one", 1), false},
		{"down", seed{addr: "b", err: net.ErrClosed}, false},
		{"another cluster", answer("b", "two", 1), true},
		{"down again", seed{addr: "b", err: net.ErrClosed}, true},
		{"mended", answer("b", "one", 1), false},
		{"another cluster of the same id", answer("b", "one", 2), true},
	} {
		if check = check.update([]seed{answer("a", "one", 1), step.second}); (check.conflict != nil) != step.conflict || check.neverAnswered != nil {
			t.Errorf("%s: %+v", step.name, check)
		}
	}
}
