package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"counterd/base/datum"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	witnessFile = "WITNESS"
	witnessKey  = "witness"
)

// witness detects lost writes that Pebble does not: it takes damage in a log's last
// block for a write that a crash cut off, and does not notice a deleted log.
// So heartbeats are written among the commits, and also counted in a file outside the store.
//
// Invariant: the file never counts a heartbeat that is not durable. It may lag or
// be empty, and so needs no fsync. A store with fewer heartbeats has lost something.
type witness struct {
	heartbeats int64
	// covered is the sequence number of the last commit that has a heartbeat after it.
	covered uint64
}

// heartbeat writes one if there have been commits since the last. Only one goroutine calls it.
func (e *Engine) heartbeat() error {
	issued := e.log.issued.Load()
	if issued == e.witness.covered || e.Corrupt() != nil {
		return nil
	}
	// A merge, so that later heartbeats do not make up for lost ones.
	if err := e.db.Merge(rawKey(metaID, witnessKey), appendStored(nil, datum.IntValue(1), 0), pebble.Sync); err != nil {
		return err
	}
	e.witness.covered = issued
	e.witness.heartbeats++
	file, err := e.opts.FS.Create(e.path(witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, e.witness.heartbeats)
	return errors.Join(err, file.Close())
}

func (e *Engine) loadWitness() error {
	it, err := e.db.NewIter(nil)
	if err != nil {
		return err
	}
	stored, err := seekExact(it, rawKey(metaID, witnessKey))
	if stored != nil {
		heartbeats, _ := decodeStored(stored)
		e.witness.heartbeats = heartbeats.Int()
	}
	if err := errors.Join(err, it.Close()); err != nil {
		return err
	}
	file, err := e.opts.FS.Open(e.path(witnessFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	var seen int64
	if _, _ = fmt.Fscanln(io.LimitReader(file, 32), &seen); seen > e.witness.heartbeats {
		return corruptError(errors.New("it lacks writes that were answered, so a log or the manifest has been damaged or deleted"))
	}
	return nil
}
