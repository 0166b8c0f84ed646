package server_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"counterd/internal/broker/embedded"
	"counterd/internal/server/servertest"
)

func TestAThrottleShowsInTheStatusAndMetrics(t *testing.T) {
	t.Parallel()
	cluster, err := embedded.Start(kfake.SeedTopics(1, "events"))
	must(t, err)
	defer cluster.Close()
	cluster.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return &kmsg.FetchResponse{Version: request.GetVersion(), ThrottleMillis: 250}, nil, true
	})
	topic{t, cluster.Addrs()}.send(view)
	s := servertest.Start(t, pages, servertest.WithBrokers(cluster.Addrs()))
	expectRows(t, s, byPage, "page=/a views=1")
	s.Expect(getStatus, "{}", "a Kafka quota is slowing reading down", `"throttledSeconds":0.25`)
	contains(t, s.Page("/metrics"), `counterd_kafka_throttled_seconds_total{stream="web"} 0.25`)
}
