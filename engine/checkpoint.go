package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"counterd/base/fault"
)

// Checkpoint copies one durable instant of the store into a new folder, mostly
// as hard links, and returns its path. [Open] accepts that folder. The caller
// removes it; if it does not, the next Open does.
func (e *Engine) Checkpoint() (dir string, err error) {
	if err := e.enter(); err != nil {
		return "", err
	}
	defer e.users.Done()
	// After a flush the copy does not rest on old logs, whose damage nobody would notice.
	if e.Writable() == nil {
		if err := e.db.Flush(); err != nil {
			return "", err
		}
	}
	dir = e.scratch.NewPath("checkpoint")
	err = e.db.Checkpoint(e.opts.FS.PathJoin(dir, PebbleDir), pebble.WithFlushedWAL())
	e.log.waitForAll() // for the commits that reached the log while it was copied
	if err == nil {
		err = writeFormat(e.opts.FS, e.opts.FS.PathJoin(dir, FormatFile))
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = fault.Unavailable.Errorf("the server's disk has no room to copy the log; free some space")
	}
	if err != nil {
		return "", errors.Join(fmt.Errorf("checkpoint: %w", err), e.opts.FS.RemoveAll(dir))
	}
	return dir, nil
}

// CheckFile verifies every block of a checkpoint's file, if it is a table.
// The store shares that file, so damage in it makes the store corrupt.
func (e *Engine) CheckFile(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil || !strings.HasSuffix(path, ".sst") {
		return err
	}
	file, err := e.opts.FS.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(ctx, readable, e.dbOptions.MakeReaderOptions())
	if err == nil {
		err = errors.Join(table.ValidateBlockChecksums(), table.Close())
	} else {
		_ = readable.Close()
	}
	if pebble.IsCorruptionError(err) {
		e.setCorrupt(fmt.Errorf("%s: %w", e.opts.FS.PathBase(path), err))
	}
	return err
}
