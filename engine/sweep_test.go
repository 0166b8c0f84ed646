package engine_test

import (
	"fmt"
	"testing"

	"counterd/engine"
	"counterd/engine/enginetest"
)

// Time passes only when the test says so, which leaves the periodic sweep far too slow.
func TestExpiryKeepsUpWithWrites(t *testing.T) {
	enginetest.SkipIfShort(t)
	const live, rounds = 5000, 30
	for _, table := range []string{"hits", ""} { // the latter stands for request ids
		s := openHits(t)
		noError(t, s.AlterTable("hits", func(spec *engine.TableSpec) error {
			spec.Families[0].TTL = engine.RequestWindow
			return nil
		}))
		for round := range rounds {
			writes := make([]engine.Write, live)
			for i := range writes {
				if name := fmt.Sprint(round*live + i); table == "" {
					writes[i].RequestID = name
				} else {
					writes[i].Ops = []engine.Op{addOp(name, "pv:a", 1)}
				}
			}
			s.Advance(engine.RequestWindow)
			_, err := s.Commit(&engine.Batch{Async: true, Writes: writes})
			if noError(t, err); round == 1 {
				s.SweepNow(t.Context())
			}
		}
		if stored := s.StoredKeys(table); stored < live || stored > live*rounds/2 {
			t.Errorf("table %q stores %d cells, of which %d are live", table, stored, live)
		}
	}
}
