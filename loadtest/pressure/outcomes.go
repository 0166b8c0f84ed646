package pressure

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"counterd/loadtest/report"
	"counterd/loadtest/rig"
)

// How soon a refusal must come. A call that is alone has no one to wait for. One in a crowd may
// queue for long and then be refused after all, so there the bound is on the median.
const (
	promptAlone   = 2 * time.Second
	promptInCrowd = time.Duration(math.MaxInt64)
	promptMedian  = 10 * time.Second
)

var namesLimit = regexp.MustCompile(`--memory|--max-calls|busy with its limit of \d`)

// outcomes counts how calls ended, by their kind. It may be used by many goroutines.
type outcomes struct {
	mu    sync.Mutex
	kinds map[string]tally
	// refusals are how long each took.
	refusals []time.Duration
	// cutOff counts the calls whose connections were closed.
	cutOff int
}

const mostCutOff = 2

type tally struct {
	succeeded, refused int
	slowestRefusal     time.Duration
}

// count takes the result of a call, and returns an error unless the call
// succeeded or was properly refused. The refusal may take as long as prompt.
func (o *outcomes) count(kind string, err error, took, prompt time.Duration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	// A crowded server closes idle connections, and a caller may be just about to use one.
	if prompt == promptInCrowd && connect.CodeOf(err) == connect.CodeUnavailable && o.cutOff < mostCutOff {
		o.cutOff++
		return nil
	}
	if err != nil && connect.CodeOf(err) != connect.CodeResourceExhausted {
		return fmt.Errorf("%s: %.500w", kind, err)
	}
	if o.kinds == nil {
		o.kinds = map[string]tally{}
	}
	sum := o.kinds[kind]
	defer func() { o.kinds[kind] = sum }()
	if err == nil {
		sum.succeeded++
		return nil
	}
	sum.refused, o.refusals = sum.refused+1, append(o.refusals, took)
	sum.slowestRefusal = max(sum.slowestRefusal, took)
	switch {
	case !namesLimit.MatchString(err.Error()):
		return fmt.Errorf("%s: the refusal names no limit of the server: %w", kind, err)
	case took > prompt:
		return fmt.Errorf("%s: the refusal took %v, over %v: %w", kind, took.Round(time.Millisecond), prompt, err)
	}
	return nil
}

// mayRefuse makes a call, which checks its own answer, and counts it.
func (o *outcomes) mayRefuse(kind string, prompt time.Duration, call func() error) error {
	start := time.Now()
	err := call()
	return o.count(kind, err, time.Since(start), prompt)
}

// mustServe is like mayRefuse, for a call that the server has to find room for.
func (o *outcomes) mustServe(kind string, call func() error) error {
	err := call()
	if _ = o.count(kind, err, 0, 0); err != nil {
		return fmt.Errorf("%s must succeed: %.500w", kind, err)
	}
	return nil
}

// report adds the totals to the report and, if there are several kinds, a table of them.
func (o *outcomes) report(r *rig.Rig, name string) {
	if o.cutOff > 0 {
		r.Note("in %s, the server closed the connections of %d calls", name, o.cutOff)
	}
	var all tally
	table := &report.Table{Title: "Calls of " + name, Columns: []string{"call", "succeeded", "refused", "slowest refusal, ms"}}
	for _, kind := range slices.Sorted(maps.Keys(o.kinds)) {
		sum := o.kinds[kind]
		all = tally{all.succeeded + sum.succeeded, all.refused + sum.refused, max(all.slowestRefusal, sum.slowestRefusal)}
		table.Rows = append(table.Rows, []string{kind, strconv.Itoa(sum.succeeded), strconv.Itoa(sum.refused), report.Number(millis(sum.slowestRefusal))})
	}
	if len(table.Rows) > 0 {
		r.Record(name+", succeeded", rig.Counterd, float64(all.succeeded), "calls")
		r.Record(name+", refused", rig.Counterd, float64(all.refused), "calls")
	}
	if all.refused > 0 {
		r.Record(name+", slowest refusal", rig.Counterd, millis(all.slowestRefusal), "ms")
	}
	if len(table.Rows) > 1 {
		r.Tables = append(r.Tables, table)
	}
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// expect returns an error if a part of an answer is wrong.
func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %.100s, want %.100s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}
