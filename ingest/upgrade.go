package ingest

import (
	"counterd/counters/event"
	"counterd/counters/rollup"
	"counterd/engine"
)

// Upgrade brings what streams have stored in an older format up to date. It comes before any plan is applied.
func Upgrade(e *engine.Engine) error {
	return rollup.Upgrade(e, func(v *engine.View, r *rollup.Stored) (rejected int64, err error) {
		l, err := readLedger(v, r.Def.Stream)
		for _, c := range l.Causes {
			if (c.Rollup == "" || c.Rollup == r.Name) && c.Reason != event.ReasonExpired {
				rejected += c.Count
			}
		}
		return rejected, err
	})
}
