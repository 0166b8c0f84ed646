package search

import (
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "counterd/api/counterd/v1"
	"counterd/base/hbytes"
	"counterd/engine"
)

// snapshot is the copy of a mirror's state that other goroutines read.
type snapshot struct {
	progress   progress
	refusals   []refusal
	fieldsFull bool
	// since is when a rebuild began or, failing that, when the index was last known to need none.
	since int64

	err      string
	failures int64
}

func (m *mirror) publish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.snapshot.progress, m.snapshot.refusals, m.snapshot.fieldsFull = m.progress, m.refusals, m.fields.full()
	if r := m.progress.Rebuild; r != nil {
		m.snapshot.since = r.Started
	} else if m.progress.Source != "" {
		m.snapshot.since = m.engine.Now()
	}
}

func (m *mirror) fail(err error) {
	m.mu.Lock()
	news := m.snapshot.err != err.Error()
	m.snapshot.err = err.Error()
	m.snapshot.failures++
	m.mu.Unlock()
	if news {
		m.log.Warn("the index is not being written, and will be tried again", "error", err)
	}
}

func (m *mirror) recovered() {
	m.publish()
	m.mu.Lock()
	failed := m.snapshot.err != ""
	m.snapshot.err = ""
	m.mu.Unlock()
	if failed {
		m.log.Info("the index is being written again")
	}
}

// status measures the lag from the feed itself, so it grows even while the mirror hangs in a call.
func (m *mirror) status() (*v1.IndexStatus, error) {
	m.mu.Lock()
	s := m.snapshot
	m.mu.Unlock()
	v, err := m.engine.View()
	if err != nil {
		return nil, err
	}
	defer v.Close()
	table, missing := v.Table(m.cluster.Table)
	p := s.progress
	status := &v1.IndexStatus{
		Index: m.cluster.Name, Table: m.cluster.Table, Url: m.cluster.URL, Error: s.err, Failures: s.failures,
		Written: p.Written, Refused: p.Refused, Rebuilds: p.Rebuilds, FieldsFull: s.fieldsFull,
		Rebuilding: p.Rebuild != nil || p.onlyUnlistedLeft(s.refusals) || p.Source != sourceOf(table) || table != nil && !table.Feed,
	}
	if missing != nil && (s.err == "" || s.err == errNoTable.Error()) {
		status.Error = missing.Error()
	}
	for _, r := range slices.Backward(s.refusals) {
		row := string(r.Key)
		if !utf8.ValidString(row) {
			row = hbytes.Escape(row)
		}
		status.RefusedRows = append(status.RefusedRows, &v1.RefusedRow{Row: row, Reason: r.Reason, Time: timestamppb.New(time.UnixMilli(r.Time))})
	}

	oldest, newest, err := v.FeedExtent()
	if err != nil {
		return nil, err
	}
	behindSince := v.Time().Now
	reached, _, err := v.Changes(p.Position, []string{m.cluster.Table}, func(c *engine.Change) bool {
		behindSince = c.Time
		return false
	})
	if errors.Is(err, engine.ErrCursorLost) {
		reached, status.Rebuilding = oldest, true
	} else if err != nil {
		return nil, err
	}
	if status.Rebuilding {
		behindSince = min(behindSince, s.since)
	}
	status.Lag, status.LagSeconds = int64(newest.Seq-reached.Seq), float64(max(0, v.Time().Now-behindSince))/1000
	return status, nil
}
