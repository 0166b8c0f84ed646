package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rollup"
	"counterd/engine"
)

// Gap is a reason why a result may lack events.
type Gap struct {
	// Counter is empty if all are affected.
	Kind, Counter, Message string
	// Events is how many it lacks, or zero if that is unknown.
	Events int64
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
			gap.Message = fmt.Sprintf(format, append(args, x.format(until))...)
			x.result.Gaps = append(x.result.Gaps, gap)
		}
	}
	for _, name := range x.stored {
		addUntil(Gap{Kind: "counter_added", Counter: name}, x.rollup.History[name].GapUntil,
			"counter %q was added after events with times up to %s had been read, and lacks those", name)
	}
	past, err := rollup.ReadGaps(v, x.rollup.Name)
	if err != nil {
		return err
	}
	addUntil(Gap{Kind: "deleted_early"}, past.DeletedUntil, "a wrong clock has deleted buckets up to %s; `counterd recount` brings back what the sources still hold")
	addUntil(Gap{Kind: "rejected"}, past.RejectedUntil,
		"up to %s may have been rejected in this range, before %s; `counterd recount` finds out when", event.CountOfEvents(past.Rejected))
	return x.findRejected(v, asked)
}

func (x *execution) findRejected(v *engine.View, asked int64) error {
	// Rejects may be the reason why nothing is stored before x.from.
	spans, whole := x.cover(nil, x.sizes, asked, x.to, &x.cutoffs)
	if !whole {
		spans, _ = x.cover(nil, x.sizes, x.from, x.to, &x.cutoffs)
	}
	byReason, err := rejectedIn(v, x.rollup, spans)
	if len(byReason) == 0 {
		return err
	}
	gap := Gap{Kind: "rejected"}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		gap.Events, parts = gap.Events+byReason[reason], append(parts, fmt.Sprintf("%d as %s", byReason[reason], reason))
	}
	gap.Message = fmt.Sprintf("the rollup rejected %s in this range, of any group (%s); `counterd rejects` shows the latest",
		event.CountOfEvents(gap.Events), strings.Join(parts, ", "))
	x.result.Gaps = append(x.result.Gaps, gap)
	return err
}

// rejectedIn returns how many events some of a rollup's buckets lack, by reason.
func rejectedIn(v *engine.View, r *rollup.Stored, spans []span) (map[string]int64, error) {
	cursor, err := owned.Cursor(v, rollup.RejectedTable(r.Name))
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	byReason := map[string]int64{}
	for _, s := range spans {
		rows := s.rows(r)
		cursor.Within(rows.start, rows.end)
		for more := cursor.First(); more; more = cursor.Next() {
			byReason[string(cursor.Qualifier)] += cursor.Value.Int()
		}
	}
	return byReason, cursor.Err()
}
