package engine

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/clock"
)

const (
	clockKey = "clock"
	// clockSavePause bounds how much of its running time a crash makes the store forget.
	clockSavePause = time.Minute
)

// Clock returns the store's clock.
func (e *Engine) Clock() *clock.Clock { return e.clock }

// Now returns the present in Unix milliseconds. It may stamp, but not delete; see [clock.Reading].
func (e *Engine) Now() int64 { return e.clock.Read().Now }

func (e *Engine) loadClock() error {
	var saved clock.Saved
	stored, closer, err := e.db.Get(rawKey(metaID, clockKey))
	if err == nil {
		err = errors.Join(json.Unmarshal(stored, &saved), closer.Close())
	} else if errors.Is(err, pebble.ErrNotFound) {
		err = nil
		// Format 1 saved no time, but its last commit left one on this file.
		if file, err := e.opts.FS.Stat(e.path(witnessFile)); err == nil {
			saved.Time = min(file.ModTime().UnixMilli(), e.opts.Machine.Wall().UnixMilli())
		}
	}
	if err != nil {
		return err
	}
	if e.opts.TrustClock {
		saved = clock.Saved{Time: e.opts.Machine.Wall().UnixMilli()}
	}
	e.clock = clock.New(e.opts.Machine, saved, e.opts.Logger)
	return e.saveClock()
}

func (e *Engine) saveClock() error {
	if e.Corrupt() != nil {
		return nil
	}
	saved, _ := json.Marshal(e.clock.Save()) // plain fields cannot fail
	return e.db.Set(rawKey(metaID, clockKey), saved, pebble.Sync)
}
