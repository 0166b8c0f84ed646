package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"counterd/engine/runs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// FormatVersion is the version of the stored format that this build writes.
const FormatVersion = 2

// What a store's folder holds.
const (
	FormatFile = "FORMAT"
	// newFormatFile becomes FormatFile once Pebble's files exist. So a crash while
	// creating is harmless, and a store that has lost those files is not made afresh.
	newFormatFile = "FORMAT.new"
	PebbleDir     = "store"
	scratchDir    = "scratch"

	formatLine = "counterd store format %d\n"
)

func (e *Engine) path(names ...string) string {
	return e.opts.FS.PathJoin(append([]string{e.dir}, names...)...)
}

func (e *Engine) openFolder() (err error) {
	format, err := e.claimFolder()
	if err != nil {
		return err
	}
	created := format == 0
	e.dbOptions = e.pebbleOptions()
	e.dbOptions.ErrorIfNotExists = !created
	e.db, err = pebble.Open(e.path(PebbleDir), e.dbOptions)
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return errors.New("another counterd is using it")
	case pebble.IsCorruptionError(err), errors.Is(err, pebble.ErrDBDoesNotExist), errors.Is(err, fs.ErrNotExist),
		err != nil && strings.Contains(err.Error(), "size mismatch"): // which Pebble does not mark
		return corruptError(err)
	case err != nil:
		return err
	}
	defer func() {
		if err != nil {
			_ = e.db.Close()
		}
	}()
	e.log.init(e.db)
	if err := e.loadWitness(); err != nil {
		return err
	}
	// From here on an older store may hold what an older counterd would misread.
	if !created && format < FormatVersion {
		if err := e.checkRoomToUpgrade(); err != nil {
			return err
		}
		if err := writeFormat(e.opts.FS, e.path(newFormatFile)); err != nil {
			return err
		}
	}
	if format < FormatVersion {
		if err := e.opts.FS.Rename(e.path(newFormatFile), e.path(FormatFile)); err != nil {
			return err
		}
	}
	e.runs, err = runs.Open(e.db, e.stepSize())
	err = errors.Join(
		err,
		e.opts.FS.RemoveAll(e.scratch.Path),
		e.opts.FS.MkdirAll(e.scratch.Path, 0o700),
		syncDir(e.opts.FS, e.dir),
		e.loadClock(),
		e.replayRedo(),
		e.loadCatalog(),
		e.dropFeedAhead(),
		e.loadFeed(),
	)
	if err == nil {
		err = e.upgrade()
	}
	if corrupt := e.health.corrupt.Load(); err != nil && corrupt != nil {
		return *corrupt // which says what to do
	}
	return err
}

// claimFolder returns the format of the store in the folder, if this build can
// read it. In an empty folder it starts a store, and returns zero.
func (e *Engine) claimFolder() (format int, err error) {
	names, err := e.opts.FS.List(e.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if slices.Contains(names, FormatFile) {
		return e.readFormat()
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" })
	if len(names) > 0 && !slices.Contains(names, newFormatFile) {
		return 0, fmt.Errorf("the folder holds %q and is not a counterd store; choose an empty one", names[0])
	}
	if err := e.opts.FS.MkdirAll(e.dir, 0o700); err != nil {
		return 0, err
	}
	if err := writeFormat(e.opts.FS, e.path(newFormatFile)); err != nil {
		return 0, err
	}
	return 0, syncDir(e.opts.FS, e.opts.FS.PathDir(e.dir))
}

func (e *Engine) readFormat() (format int, err error) {
	file, err := e.opts.FS.Open(e.path(FormatFile))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := fmt.Fscanf(io.LimitReader(file, 100), formatLine, &format); err != nil || format < 1 {
		return 0, fmt.Errorf("the folder is not a counterd store: its %s file is not ours", FormatFile)
	}
	if format > FormatVersion {
		return 0, fmt.Errorf("it has format %d and this counterd reads up to %d; use a newer counterd", format, FormatVersion)
	}
	return format, nil
}

func writeFormat(disk vfs.FS, path string) error {
	file, err := disk.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatLine, FormatVersion)
	return errors.Join(err, file.Sync(), file.Close(), syncDir(disk, disk.PathDir(path)))
}

func syncDir(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
