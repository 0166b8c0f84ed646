package counters_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"counterd/base/memory"
	"counterd/counters"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/counters/rules"
	"counterd/engine"
	"counterd/internal/config"
	"counterd/loadtest/workload"
)

// BenchmarkCount sums batches of the standard workload on one goroutine and commits them.
func BenchmarkCount(b *testing.B) {
	for _, c := range []struct {
		name string
		spec workload.Spec
	}{
		{"hot", workload.Spec{Keys: workload.Hot}}, {"skewed", workload.Spec{}}, {"wide", workload.Spec{Keys: workload.Wide}},
		{"unique", workload.Spec{Unique: true}}, {"ids", workload.Spec{IDs: true}}, {"nested", workload.Spec{Nested: true}},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkCount(b, workload.New(c.spec)) })
	}
}

func benchmarkCount(b *testing.B, w *workload.Workload) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	parsed, err := config.Parse("counterd.yaml", []byte(w.Config("events", "")))
	must(err)
	plan, err := rules.Compile(parsed.Definitions)
	must(err)
	e, err := engine.Open(b.TempDir(), engine.Options{Logger: slog.New(slog.DiscardHandler)})
	must(err)
	defer e.Close()
	must(rollup.Apply(e, plan, rollup.ApplyOptions{}))
	writer, err := counters.NewWriter(e, plan.Streams["ads"], 0, counters.NewMemory(memory.NewBudget(1<<30)))
	must(err)
	defer writer.Close()

	const batch, chunk = 500_000, 1000
	records := make([]event.Record, chunk)
	var committing time.Duration
	var chunks []time.Duration
	var outcome event.Outcome
	for next := 0; b.Loop(); {
		parts := []*counters.Part{writer.NewPart()}
		for range batch / chunk {
			for i := range records {
				records[i] = event.Record{Value: w.AppendJSON(records[i].Value[:0], next), Time: e.Now()}
				next++
			}
			start := time.Now()
			must(parts[0].Add(event.Origin{Source: "kafka", Reader: "events/0"}, records, &outcome, nil))
			chunks = append(chunks, time.Since(start))
		}
		start := time.Now()
		writer.Seal()
		must(writer.Tend(0))
		runs, spill, _ := writer.Runs(parts)
		_, err := e.Commit(&engine.Batch{Owner: owned.Owner("ads"), Runs: runs, Spill: spill})
		must(err)
		writer.Committed(parts)
		committing += time.Since(start)
	}
	if outcome.Rejected > 0 {
		b.Fatal(outcome.Rejects[0])
	}
	b.ReportMetric(0, "ns/op")
	// A quick chunk shows the code's cost; the mean mostly shows the machine's other work.
	slices.Sort(chunks)
	b.ReportMetric(float64(chunks[len(chunks)/10])/chunk, "sum-ns/event")
	b.ReportMetric(float64(committing)/float64(outcome.Received), "commit-ns/event")
}
