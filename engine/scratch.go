package engine

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/cockroachdb/crlib/crbytes"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/s2"
)

// A scratch file holds records that do not fit in memory, until a commit reads
// them back in order. It is never synced, and [Open] deletes it. It is an S2
// stream, which has checksums, of
//
//	bytes shared with the key before (uvarint) | rest of the key (sized) | value (sized)
//
// An sstable would do, but that its writer and readers hold an index in memory,
// which with long keys is as large as the file.
const scratchBlockSize = 32 << 10

// scratchWriter writes a scratch file, and keeps its first error.
type scratchWriter struct {
	e               *Engine
	path            string
	file            vfs.File
	stream          *s2.Writer
	lastKey, header []byte
	err             error
}

func (e *Engine) newScratchWriter() *scratchWriter {
	w := &scratchWriter{e: e, path: e.scratchPath("spill")}
	if w.file, w.err = e.opts.FS.Create(w.path, vfs.WriteCategoryUnspecified); w.err == nil {
		w.stream = s2.NewWriter(&copyingWriter{to: w.file}, s2.WriterConcurrency(1), s2.WriterBlockSize(scratchBlockSize))
	}
	return w
}

// copyingWriter is needed because a [vfs.File] may change the bytes that it writes,
// as it does under the race detector. S2 would give it a global header, and our caller's values.
type copyingWriter struct {
	to     vfs.File
	buffer []byte
}

func (w *copyingWriter) Write(p []byte) (int, error) {
	w.buffer = append(w.buffer[:0], p...)
	return w.to.Write(w.buffer)
}

func (w *scratchWriter) add(key, value []byte) {
	if w.err != nil {
		return
	}
	shared := crbytes.CommonPrefix(key, w.lastKey)
	w.lastKey = append(w.lastKey[:shared], key[shared:]...)
	w.header = appendSized(binary.AppendUvarint(w.header[:0], uint64(shared)), key[shared:])
	w.header = binary.AppendUvarint(w.header, uint64(len(value)))
	if _, w.err = w.stream.Write(w.header); w.err == nil {
		_, w.err = w.stream.Write(value)
	}
}

// close may be called more than once.
func (w *scratchWriter) close() error {
	if w.stream != nil {
		w.err = errors.Join(w.err, w.stream.Close(), w.file.Close())
		w.stream = nil
	}
	return w.err
}

// scratchReader reads a scratch file from its start.
type scratchReader struct {
	// key and value are the current record, which lasts until the next.
	key, value []byte

	file   vfs.File
	stream *s2.Reader
	err    error
}

func (e *Engine) newScratchReader(path string) *scratchReader {
	r := new(scratchReader)
	if r.file, r.err = e.opts.FS.Open(path); r.err == nil {
		r.stream = s2.NewReader(r.file, s2.ReaderMaxBlockSize(scratchBlockSize))
	}
	return r
}

// next reports whether there is another record. If not, close tells why.
func (r *scratchReader) next() bool {
	if r.err != nil {
		return false
	}
	shared, err := binary.ReadUvarint(r.stream)
	if err != nil {
		if !errors.Is(err, io.EOF) {
			r.err = err
		}
		return false
	}
	if r.key, r.err = r.appendField(r.key[:shared]); r.err == nil {
		r.value, r.err = r.appendField(r.value[:0])
	}
	return r.err == nil
}

func (r *scratchReader) appendField(dst []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r.stream)
	if err != nil {
		return nil, err
	}
	start := len(dst)
	dst = slices.Grow(dst, int(size))[:start+int(size)]
	_, err = io.ReadFull(r.stream, dst[start:])
	return dst, err
}

func (r *scratchReader) close() error {
	if r.stream == nil {
		return r.err
	}
	return errors.Join(r.err, r.file.Close())
}

func (e *Engine) removeScratch(paths ...string) {
	for _, path := range paths {
		_ = e.opts.FS.Remove(path) // Open clears what is left
	}
}
