package rollup

import (
	"counterd/counters/rules"
	"counterd/engine"
)

// RejectedTable names the hidden table that counts the events which a rollup lacks because
// they were rejected. Its rows are the rollup's buckets, without groups, and its
// qualifiers the reasons. So it expires, and is recounted or kept, as the rollup is.
func RejectedTable(table string) string { return "rejected/" + table }

// Tables returns those that hold a rule's buckets.
func Tables(r *rules.Rule) [2]string { return [...]string{r.Table, RejectedTable(r.Table)} }

// Gaps is what a rollup lacks, in buckets that are not known, until it is recounted.
// Each time is a Unix second after all of them, or zero.
type Gaps struct {
	// DeletedUntil is for buckets that a wrong clock has deleted.
	DeletedUntil int64 `json:"deletedUntil,omitempty"`
	// Rejected counts the rejects of format 1, which did not store their times.
	Rejected      int64 `json:"rejected,omitempty"`
	RejectedUntil int64 `json:"rejectedUntil,omitempty"`
}

func gapsKey(table string) string { return "gaps/" + table }

// ReadGaps returns those of a rollup's table.
func ReadGaps(v *engine.View, table string) (g Gaps, err error) {
	err = v.ReadJSON(gapsKey(table), &g)
	return g, err
}

// State returns the record that stores them.
func (g Gaps) State(table string) engine.State {
	if g.DeletedUntil == 0 && g.RejectedUntil == 0 {
		return engine.State{Key: gapsKey(table)}
	}
	return engine.JSONState(gapsKey(table), g)
}

// Before returns what is left once all from a time on has been recounted.
func (g Gaps) Before(t int64) Gaps {
	return Gaps{min(g.DeletedUntil, t), g.Rejected, min(g.RejectedUntil, t)}
}
