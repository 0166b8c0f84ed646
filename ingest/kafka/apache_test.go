//go:build integration

package kafka

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"counterd/internal/broker"
	"counterd/internal/broker/apache"
	"counterd/internal/child"
)

func TestApacheStories(t *testing.T) {
	t.Parallel()
	cluster, err := apache.Shared(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	all := map[string]func(*rig){"broker time": brokerTimeStory, "compaction": compactionStory}
	maps.Copy(all, stories)
	for name, story := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(newRig(t, cluster.Addrs()))
		})
	}
}

func brokerTimeStory(r *rig) {
	r.must(broker.CreateTopic(r.ctx, r.addrs, broker.Topic{
		Name: r.topic, Configs: map[string]string{"message.timestamp.type": "LogAppendTime"},
	}))
	before := time.Now()
	r.must(r.producer().ProduceSync(r.ctx, &kgo.Record{Value: []byte("a"), Timestamp: before.Add(-time.Hour)}).FirstErr())
	r.start()
	r.expect("a")
	if got := r.Status().Partitions[0].Time; got < before.UnixMilli() {
		r.Fatalf("the record has the producer's time, %s", time.UnixMilli(got))
	}
}

// compactionStory leaves batches without their last records, an empty batch and an aborted transaction.
func compactionStory(r *rig) {
	r.must(broker.CreateTopic(r.ctx, r.addrs, broker.Topic{Name: r.topic, Configs: map[string]string{
		"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0",
	}}))
	send := func(producer *kgo.Client, words string) {
		batch := records(0, words)
		for _, record := range batch {
			record.Key = record.Value[:1]
		}
		r.must(producer.ProduceSync(r.ctx, batch...).FirstErr())
		time.Sleep(5 * time.Millisecond) // so that the next batch begins a segment
	}
	batching := kgo.ProducerLinger(50 * time.Millisecond)
	send(r.producer(batching), "a1 b1 c1")
	send(r.producer(batching), "b2 c2")
	aborter := r.producer(kgo.TransactionalID(r.topic))
	r.must(aborter.BeginTransaction())
	send(aborter, "a9")
	r.must(aborter.EndTransaction(r.ctx, kgo.TryAbort))
	last := r.producer(batching)
	send(last, "b3 c3")
	send(last, "z1")

	r.must(broker.Await(r.ctx, func() error {
		r.sink = newSink(r.T)
		r.start()
		defer r.stop()
		r.expect()
		if got := r.counted(0); got != "a1 b3 c3 z1" {
			return fmt.Errorf("counted %q", got)
		}
		if status := r.awaitHealthy(); status.Lost != 0 {
			r.Fatalf("%+v", status)
		}
		return nil
	}))
}

// TestApacheCluster has two brokers of its own, since it needs their settings and kills one.
func TestApacheCluster(t *testing.T) {
	t.Parallel()
	certificate, trusted := newCertificate(t)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	keystore := filepath.Join(t.TempDir(), "broker.pem")
	err = os.WriteFile(keystore, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	securePorts, err := child.FreePorts(2)
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := apache.Start(t.Context(), apache.Options{Nodes: 2, Settings: func(node, port, controllerPort int) []string {
		listeners := fmt.Sprintf("listeners=CLIENT://127.0.0.1:%d,SECURE://127.0.0.1:%d", port, securePorts[node-1])
		if node == 1 {
			listeners += fmt.Sprintf(",CONTROLLER://127.0.0.1:%d", controllerPort)
		}
		const login = "listener.name.secure.%s.sasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required%s;"
		return []string{
			listeners, "listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL",
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + keystore,
			"sasl.enabled.mechanisms=" + strings.Join(mechanisms, ","),
			fmt.Sprintf(login, "plain", "plain.Plain", ` user_reader="sesame"`),
			fmt.Sprintf(login, "scram-sha-256", "scram.Scram", ""),
			fmt.Sprintf(login, "scram-sha-512", "scram.Scram", ""),
			fmt.Sprintf("listener.name.secure.plain.connections.max.reauth.ms=%d", sessionLife.Milliseconds()),
			"quota.window.num=2", // so that a quota allows a burst of only a second
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()

	t.Run("logins", func(t *testing.T) {
		r := newRig(t, cluster.Addrs())
		r.addScramUser()
		r.create(1)
		r.send(0, "a")
		r.addrs = []string{fmt.Sprintf("127.0.0.1:%d", securePorts[0])}
		secure := &tls.Config{RootCAs: trusted}
		_ = r.refused(Config{}, "kafka.tls")
		_ = r.refused(Config{TLS: secure}, "kafka.sasl")
		for _, mechanism := range mechanisms {
			r.sink = newSink(t)
			loginStory(r, mechanism, secure)
		}
	})

	t.Run("sessions expire", func(t *testing.T) {
		sessionStory(newRig(t, cluster.Addrs()), fmt.Sprintf("127.0.0.1:%d", securePorts[0]), &tls.Config{RootCAs: trusted})
	})

	t.Run("quota", func(t *testing.T) { quotaStory(newRig(t, cluster.Addrs())) })

	t.Run("two clusters", func(t *testing.T) {
		other, err := apache.Shared(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer other.Close()
		twoClustersStory(newRig(t, cluster.Addrs()), other.Addrs()[0])
	})

	t.Run("a broker dies", func(t *testing.T) {
		r := newRig(t, cluster.Addrs())
		r.must(broker.CreateTopic(r.ctx, r.addrs, broker.Topic{Name: r.topic, Partitions: 2, Replicas: 2}))
		r.start()
		producer := r.producer()
		round := func(n int) {
			batch := append(records(0, numbers(n*100, n*100+100)), records(1, numbers(n*100, n*100+100))...)
			r.must(producer.ProduceSync(r.ctx, batch...).FirstErr())
			r.expect(numbers(0, n*100+100), numbers(0, n*100+100))
		}
		round(0)
		cluster.Kill(2)
		r.await("that the lag is unknown", func(s Status) bool { return !s.LagKnown })
		round(1)
		r.must(cluster.Restart(r.ctx, 2))
		round(2)
		r.awaitHealthy()
	})
}

// sessionLife is long enough that a busy machine does not see a new session expire unused.
const sessionLife = 3 * time.Second

// sessionStory reads through the end of its connections' SASL sessions.
func sessionStory(r *rig, secureAddr string, secure *tls.Config) {
	r.create(1)
	producer := r.producer()
	r.addrs, r.config.TLS, r.config.SASL = []string{secureAddr}, secure, &SASL{"PLAIN", "reader", "sesame"}
	r.start()
	r.awaitHealthy()
	dials := r.client.wire.Dials()
	for began := time.Now(); time.Since(began) < sessionLife*3/2; time.Sleep(time.Millisecond) {
		if status := r.Status(); !status.LagKnown {
			r.Fatalf("after %s: %+v", time.Since(began), status)
		}
	}
	r.must(producer.ProduceSync(r.ctx, records(0, "a")...).FirstErr())
	if r.expect("a"); r.client.wire.Dials() == dials {
		r.Fatal("no session has expired")
	}
}

func quotaStory(r *rig) {
	const bytesASecond = 100 << 10
	r.create(1)
	producer := r.producer(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(bytesASecond/5))
	setQuota := func(remove bool) {
		request := kmsg.NewPtrAlterClientQuotasRequest()
		request.Entries = []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new("counterd")}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "consumer_byte_rate", Value: bytesASecond, Remove: remove}},
		}}
		response, err := request.RequestWith(r.ctx, producer)
		if r.must(err); response.Entries[0].ErrorCode != 0 {
			r.Fatalf("%+v", response.Entries)
		}
	}
	setQuota(false)
	defer setQuota(true)
	r.start()
	words := strings.Fields(strings.Repeat(strings.Repeat("x", 1<<10)+" ", 2*bytesASecond>>10))
	var sent []string
	// The leader may learn of the quota a little later.
	for round := 0; round < 20 && !strings.Contains(strings.Join(r.Status().Notices, ""), "quota"); round++ {
		r.must(producer.ProduceSync(r.ctx, records(0, strings.Join(words, " "))...).FirstErr())
		sent = append(sent, words...)
		r.expect(strings.Join(sent, " "))
	}
	if status := r.awaitHealthy(); !strings.Contains(strings.Join(status.Notices, ""), "quota") {
		r.Fatalf("%+v", status)
	}
}

func (r *rig) addScramUser() {
	const iterations = 4096
	salt := []byte("salt")
	short, _ := pbkdf2.Key(sha256.New, "sesame", salt, iterations, sha256.Size)
	long, _ := pbkdf2.Key(sha512.New, "sesame", salt, iterations, sha512.Size)
	for i, salted := range [][]byte{short, long} {
		request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
		request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "reader", Mechanism: int8(i + 1), Iterations: iterations, Salt: salt, SaltedPassword: salted},
		}
		response, err := request.RequestWith(r.ctx, r.producer())
		if r.must(err); response.Results[0].ErrorCode != 0 {
			r.Fatalf("%+v", response.Results)
		}
	}
}
