package dedupe

import (
	"counterd/counters/rules"
	"counterd/engine"
)

// History says which of a stream's verdicts hold under its present settings.
type History struct {
	Rule string `json:"rule"`
	// Since is a Unix second. Events before it may have been checked by another rule.
	Since int64 `json:"since,omitempty"`
}

func idHistoryKey(stream string) string { return "id-rule/" + stream }

// ReadHistory returns a stream's.
func ReadHistory(v *engine.View, stream string) (h History, err error) {
	err = v.ReadJSON(idHistoryKey(stream), &h)
	return h, err
}

// NoteRule must be called before a stream is counted by a definition. Rollups that are
// new or empty let a stream's settings change, and a recount must then not trust the
// earlier verdicts. since is a Unix second after the stream's events so far, or zero for none.
func NoteRule(e *engine.Engine, v *engine.View, s *rules.Stream, since int64) error {
	h, err := ReadHistory(v, s.Name)
	if err != nil || rules.SameSetting(h.Rule, s.IDRule()) {
		return err
	}
	if h = (History{Rule: s.IDRule()}); h.Rule != "" {
		h.Since = since
	}
	return e.Switch(nil, engine.JSONState(idHistoryKey(s.Name), h)) // which a low disk does not refuse
}
