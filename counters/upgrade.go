package counters

import "counterd/engine"

// Upgrade gives the rollups of a format 1 store their tables of rejects. rejected
// returns how many events a rollup has lacked so far. It may be cut short and run again.
func Upgrade(e *engine.Engine, rejected func(v *engine.View, r *Rollup) (int64, error)) error {
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	for _, t := range v.Tables() {
		if _, missing := v.Table(rejectedTable(t.Name)); missing == nil || !IsRollup(t) || t.Hidden() {
			continue
		}
		r, err := RollupOf(t)
		if err != nil {
			return err
		}
		var gaps pastGaps
		if gaps.Rejected, err = rejected(v, r); err != nil {
			return err
		} else if gaps.Rejected > 0 {
			gaps.RejectedUntil = v.Time().Now/1000 + 1
		}
		if err := e.Switch(nil, gaps.state(t.Name)); err != nil { // which a low disk does not refuse
			return err
		}
		if err := noteFormerReading(e, v, t, gaps.Rejected); err != nil {
			return err
		}
		if err := e.CreateTable(ownedTable(rejectedTable(t.Name), r.Def.Stream)); err != nil {
			return err
		}
	}
	return nil
}
