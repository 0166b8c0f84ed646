package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"counterd/counters/rollup"
	"counterd/engine"
)

// These waits are multiples of [Service.Pace].
const (
	tableCheck  = 5 // for a table made or altered without a feed
	probeEvery  = 30
	longestWait = 100
)

// mirror keeps one index equal to its table.
//
// The feed only says which rows to look at. What is sent is always the row as
// it is now, under a version above all before, so any step may be done twice,
// and a hot row is sent once a round.
type mirror struct {
	engine  *engine.Engine
	cluster *cluster
	log     *slog.Logger
	pace    time.Duration
	quota   quota
	// switching is that of the [Service].
	switching *sync.Mutex

	// These belong to the goroutine of run.
	progress        progress
	refusals        []refusal // oldest first
	refusalsChanged bool
	saved           engine.FeedPosition
	// These belong to it too, and last for one generation.
	path          string // of its alias
	version       int64  // the last one used
	fields        *fields
	searchOptions searchOptions
	lastPurged    purged
	unwritten     bool // until the first rebuild of an index that had no generation before

	mu       sync.Mutex
	snapshot snapshot
}

func (m *mirror) run(ctx context.Context) {
	defer m.cluster.transport.CloseIdleConnections()
	for attempt := 0; ; attempt++ {
		err := m.generation(ctx, func() { attempt = 0 })
		if ctx.Err() != nil {
			return
		}
		m.fail(err)
		if errors.Is(err, errNoTable) {
			attempt = 1 // looking for it costs nothing
		}
		if m.backOff(ctx, attempt) != nil {
			return
		}
	}
}

func (m *mirror) backOff(ctx context.Context, attempt int) error {
	wait := min(m.pace<<min(attempt, 10), longestWait*m.pace)
	return sleep(ctx, wait/2+rand.N(wait/2))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

var errNoTable = errors.New("the table does not exist; the index waits for it")

// generation claims the index and keeps it in step until something fails.
func (m *mirror) generation(ctx context.Context, succeeded func()) error {
	var us owner
	err := m.read(func(v *engine.View, t *engine.Table) error {
		if t == nil && m.progress.Generation == 0 {
			return errNoTable // a mistyped name makes no index
		}
		_, now, err := v.FeedExtent()
		us = owner{Store: now.Store(), Epoch: now.Epoch, Table: m.cluster.Table}
		return err
	})
	if err != nil {
		return err
	}
	if err := m.claim(ctx, us); err != nil {
		return err
	}
	for probed := time.Now(); ; {
		caughtUp, err := m.follow(ctx)
		// The copy and the feed take turns, so that a long copy does not fall off the feed.
		if err == nil && m.progress.Rebuild != nil {
			err, caughtUp = m.rebuildSome(ctx), false
		}
		if err == nil && time.Since(probed) >= probeEvery*m.pace {
			err, probed = errors.Join(m.probe(ctx), m.saveIfMoved()), time.Now()
		}
		if err != nil {
			return err
		}
		succeeded()
		m.recovered()
		if caughtUp {
			quiet, cancel := context.WithTimeout(ctx, tableCheck*m.pace)
			_ = sleep(quiet, m.pace)
			_ = m.engine.WaitForChanges(quiet, m.progress.Position) // either way, there is another round
			cancel()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// read calls work with a view of the store and the table, which is nil if it does not exist.
// work must not call the cluster, or a stall would pin the view.
func (m *mirror) read(work func(*engine.View, *engine.Table) error) error {
	m.quota.readers <- struct{}{}
	defer func() { <-m.quota.readers }()
	v, err := m.engine.View()
	if err != nil {
		return err
	}
	defer v.Close()
	t, _ := v.Table(m.cluster.Table)
	if t != nil {
		if err := t.Usable(); err != nil {
			return err
		}
	}
	return work(v, t)
}

// sourceOf fingerprints what affects all of a table's documents but is not in the feed: the
// table's id, which changes if it is recreated, and a rollup's definition.
func sourceOf(t *engine.Table) string {
	if t == nil {
		return "none"
	}
	var definition []byte
	if rollup.IsRollup(t) {
		if r, err := rollup.Of(t); err == nil { // the encoder reports it
			definition, _ = json.Marshal([]any{r.Def.By, r.Def.Zone, r.Def.Counters}) // it was read from JSON
		}
	}
	return fmt.Sprintf("%d/%x", t.ID(), xxh3.Hash(definition))
}

// follow brings the index past the next changes, or starts a rebuild if they cannot say what changed.
func (m *mirror) follow(ctx context.Context) (caughtUp bool, err error) {
	if err := m.ensureFeed(ctx); err != nil {
		return false, err
	}
	p, r := &m.progress, round{others: map[string]struct{}{}, memory: m.quota.budget.Reserve(), limit: m.quota.roundBytes}
	defer r.memory.Release()
	var next engine.FeedPosition
	var lost bool
	err = m.read(func(v *engine.View, t *engine.Table) error {
		_, newest, err := v.FeedExtent()
		if err != nil {
			return err
		}
		if source := sourceOf(t); source != p.Source || newest.Epoch != p.Position.Epoch || p.onlyUnlistedLeft(m.refusals) {
			p.Source, r.whole, next = source, true, newest
			return nil
		}
		next, caughtUp, err = v.Changes(p.Position, []string{m.cluster.Table}, r.add)
		if errors.Is(err, engine.ErrCursorLost) {
			m.log.Warn("the index has fallen off the change feed; a larger feed size would spare it a rebuild")
			lost, next, err = true, newest, nil
		} else if r.whole {
			next = newest
		}
		return err
	})
	switch {
	case err != nil:
		return false, err
	case lost:
		m.queueRebuild()
	case r.whole:
		m.startRebuild()
	case r.size == 0 && len(r.ranges) == 0:
		p.Position = next // not worth an fsync
		return caughtUp, nil
	default:
		if err := m.copyRows(ctx, r.rows()); err != nil {
			return false, err
		}
		if err := m.replaceRanges(ctx, r.ranges); err != nil {
			return false, err
		}
	}
	p.Position = next
	return caughtUp, m.save()
}
