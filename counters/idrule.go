package counters

import (
	"maps"
	"slices"

	"counterd/engine"
)

// idHistory says which of a stream's verdicts hold under its present settings.
type idHistory struct {
	Rule string `json:"rule"`
	// Since is a Unix second. Events before it may have been judged by another rule.
	Since int64 `json:"since,omitempty"`
}

func idHistoryKey(stream string) string { return "id-rule/" + stream }

// idRule spells the settings that decide which events claim which ids, or is
// empty for a stream without ids.
func (s *Stream) idRule() string {
	if s.Def.ID == nil {
		return ""
	}
	return settingsUsed(StreamDef{ID: &IDDef{Fields: s.Def.ID.Fields}, Where: s.Def.Where}, s.Def.Fields)
}

// settingsUsed spells some of a stream's settings, with the derived fields that they read.
func settingsUsed(some StreamDef, fields map[string]FieldDef) string {
	some.Fields = fields
	read := fieldsRead(some, RollupDef{}, nil)
	some.Fields = maps.Clone(fields)
	maps.DeleteFunc(some.Fields, func(name string, _ FieldDef) bool { return !slices.Contains(read, name) })
	return toJSON(some)
}

func readIDHistory(v *engine.View, stream string) (h idHistory, err error) {
	err = readState(v, idHistoryKey(stream), &h)
	return h, err
}

// NoteIDRule must be called before a stream, which has received so many events,
// is counted by a definition. Rollups that are new or empty let a stream's
// settings change, and a recount must then not trust the earlier verdicts.
func NoteIDRule(e *engine.Engine, s *Stream, received int64) error {
	v, err := e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	h, err := readIDHistory(v, s.Name)
	if err != nil || sameSetting(h.Rule, s.idRule()) {
		return err
	}
	extent, err := readExtent(v, s.Name)
	if err != nil {
		return err
	}
	switch h = (idHistory{Rule: s.idRule()}); {
	case h.Rule == "":
	case extent.events > 0:
		h.Since = extent.until
	case received > 0: // none had a valid time
		h.Since = (v.Time().Now/1000/quarterSeconds + 1) * quarterSeconds
	}
	return e.Switch(nil, engine.State{Key: idHistoryKey(s.Name), Value: []byte(toJSON(h))}) // which a low disk does not refuse
}
