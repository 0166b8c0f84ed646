package search

import (
	"encoding/json"
	"errors"
	"slices"

	"counterd/engine"
)

const (
	statePrefix = "index/"
	maxRefusals = 100
)

// progress is what the store remembers of an index.
//
// Invariant: each row's document is at least as new as Position, or Rebuild has
// yet to reach it, or it was refused. It is stored only after the cluster has
// answered, so a crash repeats work and skips none.
type progress struct {
	Position engine.FeedPosition `json:"position"`
	Rebuild  *rebuild            `json:"rebuild,omitempty"`
	// Source is the sourceOf the table that was copied; empty if the index holds no copy.
	Source string `json:"source"`

	// Identity, Epoch and Generation are those of the last claim that succeeded. Claimed is the
	// last generation tried. An index whose generation is not between Generation and Claimed has
	// been written by another copy of the store, or restored from a snapshot.
	Identity   string `json:"identity"`
	Epoch      string `json:"epoch"`
	Generation int64  `json:"generation"`
	Claimed    int64  `json:"claimed"`

	// Unlisted is the version of the last refusal that the list had no room for, or
	// zero. Its row, and others before, may be missing until a later rebuild ends.
	Unlisted int64 `json:"unlisted,omitempty"`

	Written  int64 `json:"written"`
	Refused  int64 `json:"refused"`
	Rebuilds int64 `json:"rebuilds"`
}

// onlyUnlistedLeft reports whether it takes a rebuild to find the rows that are still refused.
func (p *progress) onlyUnlistedLeft(listed []refusal) bool {
	return p.Unlisted != 0 && len(listed) == 0 && p.Rebuild == nil
}

type rebuild struct {
	// Floor is above the version of every document from before the rebuild, and below all since.
	Floor int64 `json:"floor"`
	// Next is the first row not copied, until Copied.
	Next   []byte `json:"next"`
	Copied bool   `json:"copied"`
	// First is set if the index had never been written, and so has nothing to purge.
	First bool `json:"first"`
	// Again is set if changes were lost meanwhile.
	Again   bool  `json:"again"`
	Started int64 `json:"started"`
}

// refusal is a row that the index lacks.
type refusal struct {
	ID      string `json:"id"`
	Key     []byte `json:"key"` // the row's first keySize bytes
	Reason  string `json:"reason"`
	Time    int64  `json:"time"`
	Version int64  `json:"version"`
}

func (m *mirror) progressKey() string {
	return statePrefix + m.cluster.Table + " " + m.cluster.URL + "/" + m.cluster.Name
}

func (m *mirror) refusalsKey() string { return m.progressKey() + " refusals" }

func (m *mirror) load() error {
	v, err := m.engine.View()
	if err != nil {
		return err
	}
	defer v.Close()
	err = errors.Join(v.ReadJSON(m.progressKey(), &m.progress), v.ReadJSON(m.refusalsKey(), &m.refusals))
	m.saved, m.snapshot.since = m.progress.Position, v.Time().Now
	m.publish()
	return err
}

func (m *mirror) save() error {
	record := func(key string, value any) engine.State {
		encoded, _ := json.Marshal(value) // plain fields cannot fail
		return engine.State{Key: key, Value: encoded}
	}
	state := []engine.State{record(m.progressKey(), m.progress)}
	if m.refusalsChanged {
		state = append(state, record(m.refusalsKey(), m.refusals))
	}
	if _, err := m.engine.Commit(&engine.Batch{State: state}); err != nil {
		return err
	}
	m.saved, m.refusalsChanged = m.progress.Position, false
	m.publish()
	return nil
}

// saveIfMoved stores a position that has only passed other tables' changes, before they are trimmed.
func (m *mirror) saveIfMoved() error {
	if m.saved == m.progress.Position {
		return nil
	}
	return m.save()
}

// account tallies a page that the cluster has answered.
func (m *mirror) account(p *page) {
	listed := map[string]bool{}
	for _, r := range m.refusals {
		listed[r.ID] = true
	}
	var refused []refusal
	sentAgain, logged := map[string]bool{}, false
	for _, it := range p.items {
		if listed[it.id] {
			sentAgain[it.id] = true
		}
		if it.refusal == "" {
			m.progress.Written++
			continue
		}
		m.progress.Refused++
		refused = append(refused, refusal{it.id, []byte(it.row[:min(len(it.row), keySize)]), it.refusal, m.engine.Now(), p.version})
		if !logged && !listed[it.id] {
			logged = true
			m.log.Warn("a row cannot be indexed; the status lists such rows", "reason", it.refusal)
		}
	}
	m.forgetRefusals(func(r refusal) bool { return sentAgain[r.ID] })
	if len(refused) > 0 {
		all := slices.Concat(m.refusals, refused)
		if over := len(all) - maxRefusals; over > 0 {
			m.progress.Unlisted, all = max(m.progress.Unlisted, all[over-1].Version), slices.Clone(all[over:])
		}
		m.refusals, m.refusalsChanged = all, true
	}
	m.publish()
}

// forgetRefusals makes a new list, since the status shares the old one.
func (m *mirror) forgetRefusals(over func(refusal) bool) {
	if slices.ContainsFunc(m.refusals, over) {
		m.refusals, m.refusalsChanged = slices.DeleteFunc(slices.Clone(m.refusals), over), true
	}
}
