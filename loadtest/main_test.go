package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"counterd/internal/broker"
	"counterd/internal/broker/embedded"
	"counterd/loadtest/report"
	"counterd/loadtest/rig"
	"counterd/loadtest/scenarios"
	"counterd/loadtest/workload"
)

// binary is the counterd that the tests drive.
var binary string

func TestMain(m *testing.M) {
	scenarios.ServeEmptyHandlerIfAsked()
	dir, err := os.MkdirTemp("", "counterd-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "counterd")
	if output, err := exec.Command("go", "build", "-o", binary, "counterd/cmd/counterd").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, output)
	}
	m.Run()
}

const tiny = "--events 4000 --duration 50ms --rate 20000 --callers 4 --groups 200 --live-ids 3000 --scale-events 5000 " +
	"--report-events 20000 --settle 0s --deadline 4m "

func parse(t *testing.T, args string) (*command, error) {
	var c command
	_, err := kong.Must(&c).Parse(append(strings.Fields(tiny+args), "--out", t.TempDir()))
	return &c, err
}

// run runs the load test at a tiny size, and returns its saved report.
func run(t *testing.T, args string) (results report.Report) {
	t.Helper()
	c, err := parse(t, args)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.run(t.Context(), t.Output(), t.Output()); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(filepath.Join(c.Out, "results.json"))
	if err := json.Unmarshal(data, &results); err != nil || results.Checked == 0 {
		t.Fatalf("no cell was checked: %v in %s", err, data)
	}
	return results
}

func TestScenarios(t *testing.T) {
	for _, names := range []string{"ingest shape unique ids scale", "rpc", "steady mixed query"} {
		t.Run(names, func(t *testing.T) {
			t.Parallel()
			for _, target := range run(t, names+" --binary "+binary).Targets {
				needsPeer := slices.ContainsFunc(target.Over, func(rival report.Ref) bool {
					return slices.Contains([]string{"valkey", "kvrocks", "kafka-streams"}, rival.System)
				})
				if needsPeer != (target.Verdict == report.NotMeasured) {
					t.Errorf("%s: %s", target.What, target.Verdict)
				}
			}
		})
	}
}

func TestReports(t *testing.T) {
	t.Parallel()
	measured := 0
	for _, target := range run(t, "reports --binary "+binary).Targets {
		if target.Verdict != report.NotMeasured && !target.Refused {
			measured++
		}
	}
	if measured != 6 {
		t.Errorf("%d targets were measured without peers, want one for each report during ingest", measured)
	}
}

func TestAWrongCountFailsTheRun(t *testing.T) {
	t.Parallel()
	c, _ := parse(t, "--binary "+binary)
	r, err := rig.New(t.Context(), c.Options, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	const events = 1000
	for name, ranges := range map[string][][2]int{
		"dropped": {{0, 500}, {501, events}},
		"doubled": {{0, 501}, {500, events}},
	} {
		r.Failures = nil
		r.Run(t.Context(), name, func(ctx context.Context, r *rig.Rig) error {
			topic, err := r.NewTopic(ctx, workload.Spec{Events: events})
			must(t, err)
			sent := 0
			for _, numbers := range ranges {
				must(t, topic.Fill(ctx, numbers[0], numbers[1]))
				sent += numbers[1] - numbers[0]
			}
			s, err := r.Serve(ctx, topic, "")
			must(t, err)
			_, err = s.Await(ctx, sent)
			must(t, err)
			return s.CrashAndCheck(ctx, topic.Recount(events))
		})
		if got := strings.Join(r.Failures, ""); !strings.HasPrefix(got, name+": 5 cells differ") {
			t.Errorf("one event %s: the failure is %q, want its five cells", name, got)
		}
	}
}

func TestOwnServers(t *testing.T) {
	t.Parallel()
	kafka, err := embedded.Start()
	must(t, err)
	defer kafka.Close()
	for _, name := range []string{"sizing", "production"} {
		must(t, broker.CreateTopic(t.Context(), kafka.Addrs(), broker.Topic{Name: name, Partitions: 3}))
	}

	var config strings.Builder
	c, _ := parse(t, "--print-config --topic sizing --table scratch --binary "+binary)
	must(t, c.run(t.Context(), &config, io.Discard))
	file := filepath.Join(c.Out, "counterd.yaml")
	must(t, os.WriteFile(file, []byte(config.String()), 0o600))
	r, err := rig.New(t.Context(), c.Options, io.Discard)
	must(t, err)
	defer r.Close()
	_, addr, err := r.FreeAddress()
	must(t, err)
	server, err := r.Launch(exec.Command(binary, "serve", "--config", file, "--data", filepath.Join(r.Scratch, "data"),
		"--listen", addr, "--brokers", kafka.Addrs()[0], "--token", "the-operators-own-token"))
	must(t, err)
	defer server.Kill()

	own := fmt.Sprintf("--server %s --token the-operators-own-token --brokers %s --table scratch --topic ", addr, kafka.Addrs()[0])
	must(t, server.Await(t.Context(), func(ctx context.Context) error {
		c, _ := parse(t, own+"sizing")
		attached, err := rig.New(ctx, c.Options, io.Discard) // succeeds once the stream has found its topic
		if err == nil {
			attached.Close()
		}
		return err
	}))
	run(t, own+"sizing ingest-hot")
	// These find counters that earlier scenarios and rounds have left.
	run(t, own+"sizing --rounds 2 ingest-hot rpc-batch-get query")
	run(t, own+"sizing steady mixed")

	c, _ = parse(t, own+"production")
	if err := c.run(t.Context(), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "no partition of topic production") {
		t.Errorf("a topic that the stream does not read: %v", err)
	}
	if ends, err := broker.EndOffsets(t.Context(), kafka.Addrs(), "production"); err != nil || slices.Max(ends) != 0 {
		t.Errorf("another topic ends at %v, %v", ends, err)
	}
}

func TestMisuse(t *testing.T) {
	const own = "--server 127.0.0.1:1 --brokers 127.0.0.1:1 --topic t --table t "
	for args, want := range map[string]string{
		"ingets":                `no scenario is called "ingets"`,
		"--peers redis":         `no peer is called "redis"`,
		"--rounds 0":            "at least 1",
		"--expiry 1s":           "at least 2s",
		"--server 127.0.0.1:1":  "--topic and --table",
		"--brokers 127.0.0.1:1": "needs --server",
		"--print-config":        "needs --topic",
		own + "chaos":           "cannot run with --server",
		own + "--peers all":     "not --server",
	} {
		c, err := parse(t, args)
		if err == nil {
			err = c.run(t.Context(), io.Discard, io.Discard)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
