package kafka

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"counterd/counters/event"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// These tests are of brokers that behave as some versions and settings of Kafka do.

func (r *rig) refuseFetches(count int) *kfake.FaultHandle {
	return r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange, Count: count})
}

// onFetch lets answer see each fetch, and replace the response by returning one.
func (r *rig) onFetch(answer func(*kmsg.FetchRequest) *kmsg.FetchResponse) {
	r.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		response := answer(request.(*kmsg.FetchRequest))
		return response, nil, response != nil
	})
}

func TestRetriesAnOffsetThatIsRefusedButInRange(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*rig) string{
		"at the start": func(*rig) string { return "a b" },
		"after records": func(r *rig) string {
			r.start()
			r.expect("a")
			r.stop()
			return "a b"
		},
		"after start: latest": func(r *rig) string {
			r.options.Latest = true
			r.start()
			r.expect("")
			r.stop()
			return "b"
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := fakeRig(t)
			r.create(1)
			r.send(0, "a")
			want := setUp(r)
			r.send(0, "b")
			refusals := r.refuseFetches(-1)
			r.start()
			if status := r.await("an error", func(s Status) bool { return s.Error != "" }); status.Stopped || !containsAll(status.Error, "OFFSET_OUT_OF_RANGE") {
				t.Fatalf("%+v", status)
			}
			refusals.Remove()
			r.expect(want)
			r.awaitHealthy()
		})
	}
}

// countedInTwoFetches returns a position after two records that each fill a response.
func (r *rig) countedInTwoFetches() Position {
	r.create(1)
	r.config.Memory = 8 << 20
	producer := r.producer(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 2 {
		r.must(producer.ProduceSync(r.ctx, &kgo.Record{Value: make([]byte, 700<<10)}).FirstErr())
	}
	r.start()
	r.expect()
	r.stop()
	return r.Status().Partitions[0].Position
}

// replayWith replays a position with a client of its own, and calls between after the first record.
func (r *rig) replayWith(until Position, between func()) (taken int, err error) {
	client, err := NewClient(r.config)
	r.must(err)
	defer client.Close()
	_, err = client.Replay(r.ctx, until, 0, func(records []event.Record) error {
		if taken += len(records); taken == 1 {
			between()
		}
		return nil
	})
	return taken, err
}

func TestAReplayTellsARefusalFromALoss(t *testing.T) {
	r := fakeRig(t)
	until := r.countedInTwoFetches()
	var refusal *kfake.FaultHandle
	if taken, err := r.replayWith(until, func() { refusal = r.refuseFetches(1) }); taken != 2 || err != nil || refusal.Hits() != 1 {
		t.Fatalf("after a refusal: took %d, %v", taken, err)
	}
	longer := until
	longer.Offset++
	if _, err := r.replayWith(longer, func() {}); !errors.Is(err, ErrGone) {
		t.Fatalf("of a truncated log: %v", err)
	}
	if _, err := r.replayWith(until, func() { r.trim(0, 2) }); !errors.Is(err, ErrGone) {
		t.Fatalf("overtaken by retention: %v", err)
	}
}

// Kafka 3.6 and 3.7 answer with nothing if a read from tiered storage outlasts the fetch's wait.
func TestWaitsForTieredStorage(t *testing.T) {
	r := fakeRig(t)
	until := r.countedInTwoFetches()
	r.onFetch(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		if request.MaxWaitMillis < 2000 && request.Topics[0].Partitions[0].FetchOffset < until.Offset {
			return request.ResponseKind().(*kmsg.FetchResponse)
		}
		return nil
	})
	if taken, err := r.replayWith(until, func() {}); taken != 2 || err != nil {
		t.Fatalf("replayed %d, %v", taken, err)
	}
	r.sink = newSink(t)
	r.start()
	r.expect()
}

func TestResumesOnBrokersThatCannotCheckEpochs(t *testing.T) {
	t.Parallel()
	for name, newest := range map[string]int16{"without the request": -1, "with the version for brokers only": 2} {
		t.Run(name, func(t *testing.T) {
			versions := kversion.V3_0_0()
			versions.SetMaxKeyVersion(int16(kmsg.OffsetForLeaderEpoch), newest)
			r := fakeRig(t, kfake.MaxVersions(versions))
			r.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetForLeaderEpoch}, Err: kerr.ClusterAuthorizationFailed, Count: -1})
			r.create(1)
			for _, want := range []string{"a", "a a"} {
				r.send(0, "a")
				r.start()
				if status := r.await("an outcome", func(s Status) bool { return s.Error != "" || r.counted(0) == want }); status.Error != "" {
					t.Fatal(status.Error)
				}
				r.stop()
			}
		})
	}
}

func TestIgnoresTheEpochsInOldMetadata(t *testing.T) {
	r := fakeRig(t, kfake.MaxVersions(kversion.V2_3_0()))
	r.create(1)
	r.send(0, "a")
	r.onFetch(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		if epoch := request.Topics[0].Partitions[0].CurrentLeaderEpoch; epoch != -1 {
			t.Errorf("a fetch names the epoch %d, which may be stale", epoch)
		}
		return nil
	})
	r.start()
	r.expect("a")
}

func throttledResponse(request *kmsg.FetchRequest, delay time.Duration) *kmsg.FetchResponse {
	response := request.ResponseKind().(*kmsg.FetchResponse)
	response.ThrottleMillis = int32(delay.Milliseconds())
	return response
}

func TestHonoursAThrottle(t *testing.T) {
	const delay = 400 * time.Millisecond
	r := fakeRig(t)
	r.create(1)
	r.send(0, "a")
	var first time.Time
	r.onFetch(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		if first.IsZero() {
			first = time.Now()
			return throttledResponse(request, delay)
		}
		if since := time.Since(first); since < delay {
			t.Errorf("fetched again after %s", since)
		}
		return nil
	})
	r.start()
	r.expect("a")
}

func TestTheLagStaysKnownDuringAThrottle(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.onFetch(func(request *kmsg.FetchRequest) *kmsg.FetchResponse { return throttledResponse(request, time.Hour) })
	r.start()
	r.awaitNotice("quota", "1h")
	r.send(0, "a b")
	if status := r.await("the lag", func(s Status) bool { return s.LagKnown && s.Lag == 2 }); status.Fetches != 1 || status.Error != "" {
		t.Fatalf("%+v", status)
	}
}

func TestAReplayOutlastsThrottles(t *testing.T) {
	r := fakeRig(t)
	until := r.countedInTwoFetches()
	var fetches atomic.Int32
	r.onFetch(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		if fetches.Add(1) <= 2*maxReplayFailures {
			return throttledResponse(request, time.Millisecond)
		}
		return nil
	})
	if taken, err := r.replayWith(until, func() {}); taken != 2 || err != nil {
		t.Fatalf("replayed %d, %v", taken, err)
	}
}
