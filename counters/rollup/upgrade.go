package rollup

import (
	"errors"

	"counterd/counters/owned"
	"counterd/engine"
)

// Upgrade gives the rollups of a format 1 store their tables of rejects, in one commit.
// rejected returns how many events a rollup has lacked so far.
func Upgrade(e *engine.Engine, rejected func(v *engine.View, r *Stored) (int64, error)) error {
	draft := e.Draft()
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	for _, t := range v.Tables() {
		if _, missing := v.Table(RejectedTable(t.Name)); missing == nil || !IsRollup(t) || t.Hidden() {
			continue
		}
		r, err := Of(t)
		if err != nil {
			return err
		}
		var gaps Gaps
		if gaps.Rejected, err = rejected(v, r); err != nil {
			return err
		} else if gaps.Rejected > 0 {
			gaps.RejectedUntil = v.Time().Now/1000 + 1
		}
		draft.SetState(gaps.State(t.Name))
		if err := errors.Join(noteFormerReading(draft, v, t, gaps.Rejected), draft.Put(owned.Table(RejectedTable(t.Name), r.Def.Stream))); err != nil {
			return err
		}
	}
	return draft.Commit()
}

// noteFormerReading sets a format 1 rollup's FormerUntil, if it has read any event.
func noteFormerReading(draft *engine.Draft, v *engine.View, t *engine.Table, rejected int64) error {
	n, err := readNote(t)
	if err != nil {
		return err
	}
	extent, err := ReadExtent(v, n.Rollup.Stream)
	if err != nil || extent.Events+rejected == 0 {
		return err
	}
	n.FormerUntil = max(extent.Until, v.Time().Now/1000) // events that it could not read are in no extent
	spec := t.TableSpec
	spec.Note = n.Encode()
	return draft.Put(spec)
}
