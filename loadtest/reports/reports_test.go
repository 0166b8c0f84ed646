package reports

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"connectrpc.com/connect"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

func TestOnlyARefusalIsNoError(t *testing.T) {
	f := &fixture{Rig: &rig.Rig{Watcher: io.Discard}, refused: map[string]bool{}}
	queries := []expected{{query{definition: definitions[0]}, map[string][]int64{"c0": {1, 0, 1}}}}
	ask := func(failure error) ([]float64, error) {
		return f.callEach(t.Context(), system{rig.Counterd, func(context.Context, query) ([]row, time.Duration, error) {
			return nil, time.Second, failure
		}}, queries)
	}
	if _, err := ask(nil); err == nil {
		t.Error("an empty answer passes")
	}
	if _, err := ask(connect.NewError(connect.CodeInternal, errors.New("broken"))); err == nil {
		t.Error("an internal error passes")
	}
	if times, err := ask(connect.NewError(connect.CodeResourceExhausted, errors.New("too large"))); err != nil || times != nil {
		t.Errorf("a refusal gives %v, %v", times, err)
	}
	if f.summarize(); f.Targets[0].Verdict != report.Missed || f.Targets[1].Verdict != report.NotMeasured {
		t.Errorf("the refused report's target is %s, and the next one's %s", f.Targets[0].Verdict, f.Targets[1].Verdict)
	}
}

func TestNoRangeRepeatsInThreeRounds(t *testing.T) {
	seen := map[span]bool{}
	for _, s := range spans(1) {
		seen[s] = true
	}
	// Live asks most: a warm-up, and then idle and during ingest in each round.
	if want := 1 + 3*2*callsPerRound; len(seen) < want {
		t.Errorf("%d ranges for %d calls", len(seen), want)
	}
}
