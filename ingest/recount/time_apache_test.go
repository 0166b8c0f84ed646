//go:build integration

package recount_test

import (
	"crypto/rand"
	"testing"

	"counterd/internal/broker"
	"counterd/internal/broker/apache"
)

func TestTimeStoriesOnApacheKafka(t *testing.T) {
	t.Parallel()
	cluster, err := apache.Shared(t.Context())
	must(t, err)
	t.Cleanup(cluster.Close)
	for name, story := range timeStories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(func(config string) *rig {
				// Since 4.0 a broker refuses timestamps over an hour ahead, unless told otherwise.
				anyTime := map[string]string{"message.timestamp.after.max.ms": "9223372036854775807", "retention.ms": "-1"}
				name := "time-" + rand.Text()
				must(t, broker.CreateTopic(t.Context(), cluster.Addrs(), broker.Topic{Name: name, Partitions: partitions, Configs: anyTime}))
				return startOn(t, cluster.Addrs(), name, config)
			})
		})
	}
}
