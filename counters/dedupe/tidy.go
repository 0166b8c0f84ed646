package dedupe

import (
	"errors"
	"strconv"
	"strings"

	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/counters/rules"
	"counterd/engine"
)

// DropIdleIDs gives back what was stored for the ids of streams that no longer
// check them. The ids stay until their window has passed, in case the setting comes
// back. No plan may be applied meanwhile, and no replay may be running.
func DropIdleIDs(e *engine.Engine, running []*rules.Stream) (err error) {
	checking := map[string]bool{} // by owner
	for _, s := range running {
		if checking[owned.Owner(s.Name)] = s.Def.ID != nil; s.Def.ID == nil && s.Def.Format == rules.FormatEvents {
			err = errors.Join(err, dropVerdicts(e, s.Name))
		}
	}
	for _, t := range e.Tables() {
		if !strings.HasPrefix(t.Name, "ids/") || strings.HasSuffix(t.Name, owned.ScratchSuffix) || checking[t.Owner] {
			continue
		}
		if expiry, _ := strconv.ParseInt(string(t.Note), 10, 64); expiry <= e.Clock().Read().Passed {
			err = errors.Join(err, e.DropTable(t.Name, t.Owner))
		}
	}
	return err
}

// dropVerdicts is for a stream without an id. If it gets one again, [NoteRule] distrusts them all.
func dropVerdicts(e *engine.Engine, stream string) error {
	if found, err := hasVerdicts(e, stream, nil, nil); !found {
		return err
	}
	return e.TruncateTable(owned.DuplicatesTable(stream), owned.Owner(stream))
}

func hasVerdicts(e *engine.Engine, stream string, start, end []byte) (found bool, err error) {
	err = eachInRange(e, stream, start, end, func(Place, Verdict) bool {
		found = true
		return false
	})
	return found, err
}

// HasVerdicts reports whether a stream holds any verdict on a reader's records before an offset.
func HasVerdicts(e *engine.Engine, stream string, from event.Origin, before int64) (bool, error) {
	return hasVerdicts(e, stream, appendVerdictPrefix(nil, from, 0), appendVerdictPrefix(nil, from, before))
}

// Horizon is the offset before which the verdicts on a reader's records are forgotten.
//
// Invariant: no replay reads Log before Offset. A replica may hold records that
// its leader has dropped, and their duplicates would otherwise count.
type Horizon struct {
	// Log tells these offsets from those of a log that has taken the same name.
	Log    string `json:"log"`
	Offset int64  `json:"offset"`
}

func horizonKey(stream string, from event.Origin) string {
	return "horizon/" + stream + "/" + from.Source + "/" + from.Reader
}

// ReplayFrom returns the first offset of a log that a replay may read.
func ReplayFrom(e *engine.Engine, stream string, from event.Origin, log string) (int64, error) {
	v, err := e.View()
	if err != nil {
		return 0, err
	}
	defer v.Close()
	var h Horizon
	err = v.ReadJSON(horizonKey(stream, from), &h)
	if h.Log != log {
		return 0, err
	}
	return h.Offset, err
}

// ForgetVerdicts deletes those on records that their source has dropped. No replay may be running.
func ForgetVerdicts(e *engine.Engine, stream string, from event.Origin, h Horizon) error {
	reached, err := ReplayFrom(e, stream, from, h.Log)
	if err != nil || reached >= h.Offset {
		return err
	}
	_, err = e.Commit(&engine.Batch{
		Owner: owned.Owner(stream), Async: true,
		Writes: owned.Writes([]engine.Op{{Kind: engine.OpDeleteRange, Table: owned.DuplicatesTable(stream),
			Row: string(appendVerdictPrefix(nil, from, 0)), End: string(appendVerdictPrefix(nil, from, h.Offset))}}),
		State: []engine.State{engine.JSONState(horizonKey(stream, from), h)},
	})
	return err
}
