package search

import (
	"context"
	"errors"
	"slices"

	"counterd/engine"
)

// configFeedPrefix starts the state keys that record which feeds the config switched on. Only
// those are switched off when they leave the config; a feed set through the API stays on.
const configFeedPrefix = "feed-from-config/"

// draftFeeds switches the wanted feeds on, and the config's other feeds off.
func draftFeeds(e *engine.Engine, draft *engine.Draft, wanted []string) error {
	view, err := e.View()
	if err != nil {
		return err
	}
	defer view.Close()
	err = view.EachState(configFeedPrefix, func(table string, _ []byte) error {
		if slices.Contains(wanted, table) {
			return nil
		}
		draft.SetState(engine.State{Key: configFeedPrefix + table})
		spec, exists := draft.Table(table)
		if spec.Feed = false; !exists {
			return nil
		}
		return draft.Put(spec)
	})
	for _, table := range wanted {
		err = errors.Join(err, draftFeedOn(draft, table))
	}
	return err
}

// draftFeedOn switches on the feed of a table, if it exists.
func draftFeedOn(draft *engine.Draft, table string) error {
	spec, exists := draft.Table(table)
	if !exists || spec.Feed {
		return nil
	}
	spec.Feed = true
	draft.SetState(engine.State{Key: configFeedPrefix + table, Value: []byte{1}})
	return draft.Put(spec)
}

// ensureFeed switches on the feed of a table that was made after the config was read.
func (m *mirror) ensureFeed(ctx context.Context) error {
	m.switching.Lock()
	defer m.switching.Unlock()
	if ctx.Err() != nil {
		return ctx.Err() // a newer config may have switched the feed off
	}
	draft := m.engine.Draft()
	if err := draftFeedOn(draft, m.cluster.Table); err != nil {
		return err
	}
	return draft.Commit()
}
