package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func sendToKafka(t *testing.T, brokers []string, topic string, events ...string) {
	t.Helper()
	sendToKafkaAt(t, time.Now(), brokers, topic, events...)
}

func sendToKafkaAt(t *testing.T, sent time.Time, brokers []string, topic string, events ...string) {
	t.Helper()
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	var records []*kgo.Record
	for _, event := range events {
		records = append(records, &kgo.Record{Value: []byte(event), Timestamp: sent})
	}
	if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func TestServeCountsOnceThroughSignals(t *testing.T) {
	t.Parallel()
	brokers := adTopic(t)
	config := tempFile(t, "c.yaml", adsConfig)
	args := []string{"serve", "--config", config, "--data", filepath.Join(t.TempDir(), "data"), "--brokers", brokers[0]}

	rounds := []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGINT}
	for round, signal := range rounds {
		p := startProcess(t, args...)
		at(t, p.url)("incr hits r pv:1 --format csv").prints(t, fmt.Sprintf("column,value\npv:1,%d\n", round+1))
		sendToKafka(t, brokers, "ads", adEvents[0], adEvents[0], adEvents[0])
		if status := p.end(signal); signal != syscall.SIGKILL && status != 0 {
			t.Errorf("%v gave exit status %d:\n%s", signal, status, p.output)
		}
	}
	p := startProcess(t, args...)
	do := at(t, p.url)
	do("query geo --wait --format csv").prints(t, "events,spend\n12,1.2\n")
	do("status --partitions --format csv").mentions(t, 0, "ads,ads,1,")
	counterd(t, "", "serve", "--memory", "1MB").mentions(t, 2, "at least 128 MiB")

	for _, edit := range [][2]string{{"rolups: {}", "reload refused"}, {"  all: {stream: ads, counters: {n: {}}}", "msg=reloaded"}} {
		if err := os.WriteFile(config, []byte(adsConfig+edit[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := p.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		p.await(edit[1])
		sendToKafka(t, brokers, "ads", adEvents[0])
		do("query geo --wait").mentions(t, 0, "events")
	}
	do("query geo --format csv").prints(t, "events,spend\n14,1.4\n")
	do("query all --format csv").mentions(t, 0, "n\n1\n", "gap:")
}

func TestDemoPrintsLinesThatWork(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "demo")
	curl := p.await(`curl -s (\S+) -H 'Content-Type: application/json' -d '(.*)'`)
	response, err := http.Post(curl[1], "application/json", strings.NewReader(curl[2]))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if reply, _ := io.ReadAll(response.Body); !strings.Contains(string(reply), "winter-sale") {
		t.Errorf("the curl line got %s", reply)
	}
	kcat := p.await(`echo '(.*)' \| kcat -P -b (\S+) -t (\S+)`)
	sendToKafka(t, kcat[2:3], kcat[3], kcat[1])
	counterd(t, "", strings.Fields(p.await(` (query .*)`)[1]+" --format csv --counters clicks,spend")...).prints(t, "clicks,spend\n1,0.25\n")

	rules := p.await(`The rules are in (\S+)\. `)[1]
	if status := p.end(syscall.SIGINT); status != 0 {
		t.Errorf("exit status %d:\n%s", status, p.output)
	}
	if _, err := os.Stat(filepath.Dir(rules)); err == nil {
		t.Error("the demo left its folder behind")
	}
}
