// Package pressure gives a server more work than fits in its --memory, and
// checks from outside that it stays within it.
//
// A case fails if the server's peak resident size is over --memory, if an answer
// is wrong, or if a call ends in any error but a prompt refusal that names its limit.
package pressure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

// Case is one kind of pressure, put on a fresh server.
type Case struct {
	Name, About string
	apply       func(context.Context, *trial) error
}

// Cases are the package's scenarios.
var Cases = []Case{
	{"memory-repeated-cell", "a GetCounters that names a string of 1 MiB 800 times", repeatedCell},
	{"memory-long-row", "an Increment of 4,000 columns of a row whose key has 30 KB", longRow},
	{"memory-track-each", "a Track of 500 events, each with 200 items and a group value of 2 KB", trackEach},
	{"memory-track-rollups", "a Track of 100,000 events into 100 rollups", trackRollups},
	{"memory-wide-gets", "128 Gets at once of a row of 100,000 columns", wideGets},
	{"memory-top-queries", "32 queries at once for the top 10 of 200,000 groups", topQueries},
	{"memory-expiry-paced", "30,000 cells a second with a TTL of 1 s: stored against live cells", expiryPaced},
	{"memory-expiry-flat-out", "the same, as fast as the server takes them", expiryFlatOut},
	{"memory-stalled-exports", "a one-row export beside exports whose readers have stalled", stalledExports},
	{"memory-heavy-queries", "a one-cell query beside eight heavy ones", heavyQueries},
	{"memory-idle-streams", "the CPU of a backlog with ids, alone and beside 19 idle streams", idleStreams},
	{"limits", "a seeded mix of random calls at the stated limits, beside a backlog", limits},
}

// trial is one round of a case.
type trial struct {
	*rig.Rig
	outcomes
	name string
	// targets are the bounds on the figures so far, and missed the errors of those that were passed.
	targets []report.Target
	missed  []error

	// process is held while the server is sampled, started or stopped.
	process sync.Mutex
	server  *rig.Server
	peakMiB float64
}

// Run is the scenario.
func (c Case) Run(ctx context.Context, r *rig.Rig) (err error) {
	var t *trial
	for round := 0; round < r.Rounds && err == nil; round++ {
		t = &trial{Rig: r, name: c.Name}
		err = t.run(ctx, c.apply)
	}
	for _, target := range t.targets {
		r.Evaluate(target)
	}
	return err
}

func (t *trial) run(ctx context.Context, apply func(context.Context, *trial) error) error {
	ctx, stop := context.WithCancel(ctx)
	var guard sync.WaitGroup
	guard.Go(func() { t.killRunaway(ctx) })
	err := apply(ctx, t)
	stop()
	guard.Wait()
	t.closeServer()

	if t.peakMiB == 0 {
		t.Note("peak memory was not checked: it is read on Linux only")
	} else {
		t.atMost("peak memory", t.peakMiB, float64(t.Memory), "MiB")
	}
	if slices.Sort(t.refusals); len(t.refusals) > 0 {
		t.atMost("median refusal", millis(t.refusals[len(t.refusals)/2]), millis(promptMedian), "ms")
	}
	t.report(t.Rig, t.name)
	return errors.Join(append(t.missed, err)...)
}

// record adds a figure of the case to the report.
func (t *trial) record(what string, value float64, unit string) {
	t.Record(t.name+", "+what, rig.Counterd, value, unit)
}

// atMost records a figure, and fails the case if it is over the bound.
func (t *trial) atMost(what string, value, bound float64, unit string) {
	t.record(what, value, unit)
	measure := t.name + ", " + what
	t.targets = append(t.targets, report.Target{What: measure, Of: rig.Ours(measure), AtMost: bound})
	if value > bound {
		t.missed = append(t.missed, fmt.Errorf("%s is %s %s, over %s", what, report.Number(value), unit, report.Number(bound)))
	}
}

// config is what a case adds to a config file: lines of YAML under each of these keys.
type config struct{ tables, streams, rollups string }

// serve replaces the trial's server with a fresh one. It has the rig's plain
// table and, unless the topic is zero, counts the topic by its workload's rules.
func (t *trial) serve(ctx context.Context, topic rig.Topic, more config) (err error) {
	file := fmt.Sprintf("tables:\n  %s: {families: [c]}\nstreams:\nrollups:\n", t.Own.Table)
	if topic.Workload != nil {
		file = rig.Config(topic.Workload, topic.Name, "", t.Own.Table)
	}
	// The feed is never trimmed, so that a watch can always start from the first change.
	file = "feed: {size: 1024GiB}\n" + strings.NewReplacer(
		"tables:\n", "tables:\n"+more.tables, "streams:\n", "streams:\n"+more.streams, "rollups:\n", "rollups:\n"+more.rollups).Replace(file)
	t.closeServer()
	t.process.Lock()
	defer t.process.Unlock()
	t.server, err = t.ServeConfig(ctx, topic, file, t.name)
	return err
}

// restart calls a function that ends the server's process and starts another. The peak covers both.
func (t *trial) restart(ctx context.Context, restart func(context.Context) error) error {
	t.process.Lock()
	defer t.process.Unlock()
	t.sample()
	return restart(ctx)
}

func (t *trial) closeServer() {
	t.process.Lock()
	defer t.process.Unlock()
	if t.sample(); t.server != nil {
		t.server.Close()
		t.server = nil
	}
}

// sample brings the peak up to date. The caller holds t.process.
func (t *trial) sample() {
	if t.server != nil {
		usage, _ := t.server.Usage()
		t.peakMiB = max(t.peakMiB, usage.PeakMiB)
	}
}

// killRunaway ends a server that is so far over its budget that it could take the machine down.
func (t *trial) killRunaway(ctx context.Context) {
	const marginMiB = 3 << 10
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		t.process.Lock()
		if t.sample(); t.server != nil && t.peakMiB > float64(t.Memory+marginMiB) {
			_ = t.server.Signal(os.Kill) // fails only if it has already ended
		}
		t.process.Unlock()
	}
}
