package counters

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"counterd/engine"
)

// Gap is a reason why a result may lack events.
type Gap struct {
	// Counter is empty if all are affected.
	Kind, Counter, Message string
	// Events is how many it lacks, or zero if that is unknown.
	Events int64
}

// pastGaps is what a rollup lacks, in buckets that are not known, until it is recounted.
// Each time is a Unix second after all of them, or zero.
type pastGaps struct {
	// DeletedUntil is for buckets that a wrong clock has deleted.
	DeletedUntil int64 `json:"deletedUntil,omitempty"`
	// Rejected counts the rejects of format 1, which did not store their times.
	Rejected      int64 `json:"rejected,omitempty"`
	RejectedUntil int64 `json:"rejectedUntil,omitempty"`
}

func gapsKey(table string) string { return "gaps/" + table }

func readGaps(v *engine.View, table string) (g pastGaps, err error) {
	err = readState(v, gapsKey(table), &g)
	return g, err
}

// readState decodes a state record, if there is one.
func readState(v *engine.View, key string, into any) error {
	stored, err := v.State(key)
	if stored == nil {
		return err
	}
	return json.Unmarshal(stored, into)
}

func (g pastGaps) state(table string) engine.State {
	if g.DeletedUntil == 0 && g.RejectedUntil == 0 {
		return engine.State{Key: gapsKey(table)}
	}
	return engine.State{Key: gapsKey(table), Value: []byte(toJSON(g))}
}

// before returns what is left once all from a time on has been recounted.
func (g pastGaps) before(t int64) pastGaps {
	return pastGaps{min(g.DeletedUntil, t), g.Rejected, min(g.RejectedUntil, t)}
}

// findGaps lists what the range lacks, as far as the store knows.
func (x *execution) findGaps(v *engine.View) error {
	asked := x.from
	if x.From == "" {
		asked = min(asked, x.oldestKept())
	}
	x.result.Asked = time.Unix(asked, 0)
	// addUntil reports a gap that ends at a time, which is the format's last argument.
	addUntil := func(gap Gap, until int64, format string, args ...any) {
		if until != 0 && asked < until {
			gap.Message = fmt.Sprintf(format, append(args, x.spell(until))...)
			x.result.Gaps = append(x.result.Gaps, gap)
		}
	}
	for _, name := range x.stored {
		addUntil(Gap{Kind: "counter_added", Counter: name}, x.rollup.history[name].GapUntil,
			"counter %q was added after events with times up to %s had been read, and lacks those", name)
	}
	past, err := readGaps(v, x.rollup.Name)
	if err != nil {
		return err
	}
	addUntil(Gap{Kind: "deleted_early"}, past.DeletedUntil, "a wrong clock has deleted buckets up to %s; `counterd recount` brings back what the sources still hold")
	addUntil(Gap{Kind: "rejected"}, past.RejectedUntil,
		"up to %s may have been rejected in this range, before %s; `counterd recount` finds out when", countOfEvents(past.Rejected))
	return x.findRejected(v, asked)
}

func (x *execution) findRejected(v *engine.View, asked int64) error {
	// Rejects may be the reason why nothing is stored before x.from.
	spans, whole := x.cover(nil, x.sizes, asked, x.to, &x.cutoffs)
	if !whole {
		spans, _ = x.cover(nil, x.sizes, x.from, x.to, &x.cutoffs)
	}
	byReason, err := x.rollup.rejectedIn(v, spans)
	if len(byReason) == 0 {
		return err
	}
	gap := Gap{Kind: "rejected"}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		gap.Events, parts = gap.Events+byReason[reason], append(parts, fmt.Sprintf("%d as %s", byReason[reason], reason))
	}
	gap.Message = fmt.Sprintf("the rollup rejected %s in this range, of any group (%s); `counterd rejects` shows the latest",
		countOfEvents(gap.Events), strings.Join(parts, ", "))
	x.result.Gaps = append(x.result.Gaps, gap)
	return err
}

func countOfEvents(n int64) string {
	if n == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", n)
}
