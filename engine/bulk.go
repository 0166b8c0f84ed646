package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// bulkFiles writes sstables for Pebble to ingest, and keeps its first error.
// Between calls of finish, a table's keys must come in order. It starts a new
// file at each table and each cut, so that a file spans little old data, which
// a compaction would have to rewrite.
type bulkFiles struct {
	e     *Engine
	paths []string
	cuts  []string
	err   error

	current   *sstable.Writer
	table     uint32
	blockSize int
}

// A writer holds its file's index and bloom filter in memory. The index has a key
// for each block, so these two bound it whatever the length of the keys.
const (
	bulkFileSize    = 8 << 20
	minKeysPerBlock = 16
)

// startFileWriter waits until the engine has memory for one more writer of a commit's files.
func (e *Engine) startFileWriter() (done func()) {
	e.fileWriters <- struct{}{}
	return func() { <-e.fileWriters }
}

// cutAt names keys at which a new file begins.
func (f *bulkFiles) cutAt(keys []string) {
	slices.Sort(keys)
	f.cuts = keys
}

// ready opens the file that key belongs in, and reports whether all is well.
func (f *bulkFiles) ready(key []byte) bool {
	table := binary.BigEndian.Uint32(key)
	cut := table != f.table || len(key)*minKeysPerBlock > f.blockSize
	for len(f.cuts) > 0 && string(key) >= f.cuts[0] {
		// Pebble keeps the first and last key of each file in memory, so long keys share files.
		f.cuts, cut = f.cuts[1:], cut || f.blockSize == blockSize
	}
	if f.current != nil && !cut && f.current.Raw().EstimatedSize() < bulkFileSize {
		return f.err == nil
	}
	if f.finish() != nil {
		return false
	}
	path := f.e.scratchPath("run")
	var file vfs.File
	if file, f.err = f.e.opts.FS.Create(path, vfs.WriteCategoryUnspecified); f.err != nil {
		return false
	}
	options := f.e.dbOptions.MakeWriterOptions(0, f.e.db.TableFormat())
	for options.BlockSize < len(key)*minKeysPerBlock {
		options.BlockSize *= 2
	}
	options.IndexBlockSize = max(options.IndexBlockSize, options.BlockSize)
	f.paths, f.table, f.blockSize = append(f.paths, path), table, options.BlockSize
	f.current = sstable.NewWriter(objstorageprovider.NewFileWritable(file), options)
	return true
}

func (f *bulkFiles) merge(key, value []byte) {
	if f.ready(key) {
		f.err = f.current.Merge(key, value)
	}
}

func (f *bulkFiles) set(key, value []byte) {
	if f.ready(key) {
		f.err = f.current.Set(key, value)
	}
}

func (f *bulkFiles) delete(key []byte) {
	if f.ready(key) {
		f.err = f.current.Delete(key)
	}
}

// finish syncs and closes the current file.
func (f *bulkFiles) finish() error {
	if f.current != nil {
		f.err = errors.Join(f.err, f.current.Close())
		f.current = nil
	}
	return f.err
}

// ingest links the files into the store in one step. The caller holds commitLog.order.
func (f *bulkFiles) ingest() error {
	// Files are durable at once, so all earlier commits must be too: a crash may
	// take back only the last commits, and never a position without its cells.
	f.e.log.sync()
	if len(f.paths) == 0 {
		return nil
	}
	err := f.e.db.Ingest(context.Background(), f.paths)
	if err == nil {
		f.paths = nil // Pebble has moved them
	}
	return err
}

// discard deletes the files that have not been ingested.
func (f *bulkFiles) discard() {
	_ = f.finish()
	f.e.removeScratch(f.paths...)
}
