// Package rollup keeps the tables of rollups: what they were counted by, which
// edits they can take, what has expired and what they are known to lack.
//
// [Apply] makes the store's rollups those of a config, and refuses an edit that
// would mix two meanings in one counter.
package rollup

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"counterd/base/fault"
	"counterd/base/suggest"
	"counterd/counters/rules"
	"counterd/engine"
)

// Stored is a rollup as its table remembers it.
type Stored struct {
	*rules.Rollup
	// Retired is set once the rollup has left the config. It can still be read.
	Retired bool
	// History and formerUntil are as in its [Note].
	History     map[string]CounterHistory
	FormerUntil int64
}

// IsRollup reports whether a table holds a rollup.
func IsRollup(t *engine.Table) bool { return len(t.Note) > 0 }

// rollups caches the last rollup read from each table's note, by the table's name.
var rollups sync.Map

type cachedRollup struct {
	table  *engine.Table
	rollup *Stored
}

// Of returns the rollup that a table holds.
func Of(t *engine.Table) (*Stored, error) {
	if cached, ok := rollups.Load(t.Name); ok && cached.(cachedRollup).table == t {
		return cached.(cachedRollup).rollup, nil
	}
	n, err := readNote(t)
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(t.Name, "/") // a hidden table is named after its rollup
	checked, err := rules.NewRollup(name, n.Rollup)
	if err != nil {
		return nil, fmt.Errorf("the stored definition of rollup %q: %w", t.Name, err)
	}
	r := &Stored{checked, n.Retired, n.Counters, n.FormerUntil}
	rollups.Store(t.Name, cachedRollup{t, r})
	return r, nil
}

// readNote returns the note of a rollup's table.
func readNote(t *engine.Table) (n Note, err error) {
	if !IsRollup(t) {
		return n, fault.Invalid.Errorf("%q is a plain table, not a rollup; read it with get or scan", t.Name)
	}
	return n, json.Unmarshal(t.Note, &n)
}

// Find returns a rollup and its table as they are in a view.
func Find(v *engine.View, name string) (*Stored, *engine.Table, error) {
	t, err := v.Table(name)
	if err != nil || t.Hidden() {
		var names []string
		for _, t := range v.Tables() {
			if IsRollup(t) && !t.Hidden() {
				names = append(names, t.Name)
			}
		}
		if len(names) == 0 {
			return nil, nil, fault.NotFound.Errorf("no rollup %.100q; the config has none", name)
		}
		return nil, nil, fault.NotFound.Errorf("no rollup %.100q; %s", name, suggest.Hint(name, names))
	}
	r, err := Of(t)
	return r, t, err
}

// Note is what a rollup's table remembers of how it was counted.
type Note struct {
	Rollup rules.RollupDef `json:"rollup"`
	// Stream holds the stream's settings that the rollup uses.
	Stream  rules.StreamDef `json:"stream"`
	Retired bool            `json:"retired,omitempty"`
	// Counters has every counter that may have cells, removed ones too.
	Counters map[string]CounterHistory `json:"counters"`
	// FormerUntil, if set, is a Unix second before which it may hold events as format 1 read them.
	FormerUntil int64 `json:"formerUntil,omitempty"`
}

// Encode returns the note as it is stored.
func (n Note) Encode() []byte { return []byte(rules.Setting(n)) }

// CounterHistory says since when, and until when, a counter has been counted.
type CounterHistory struct {
	Def rules.CounterDef `json:"def"`
	// StoppedAt is the stream's number of events when the counter left the config.
	StoppedAt *int64 `json:"stoppedAt,omitempty"`
	// GapUntil, if set, is a Unix second before which the counter lacks events.
	GapUntil int64 `json:"gapUntil,omitempty"`
}
