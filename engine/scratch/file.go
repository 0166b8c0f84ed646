// Package scratch keeps records that do not fit in memory in files, and sorts them.
// The files are never synced, and the engine deletes any that are left when it starts.
package scratch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/s2"

	"counterd/base/fault"
	"counterd/base/sized"
)

// Dir is a folder of scratch files. Many goroutines may use it.
type Dir struct {
	FS   vfs.FS
	Path string
	// Spare returns the disk space that is free beyond what the store needs. The files take at most half of what there was.
	Spare func() int64

	names atomic.Uint64
	used  atomic.Int64
}

// alwaysAllowed lets ordinary reads work on a disk that is too full for writes.
const alwaysAllowed = 64 << 20

// NewPath returns a name that is not in use.
func (d *Dir) NewPath(kind string) string {
	return d.FS.PathJoin(d.Path, fmt.Sprintf("%s-%d", kind, d.names.Add(1)))
}

// chunkSize is about how many bytes of records are compressed together.
const chunkSize = 32 << 10

// Memory is about what a file holds, and what each of its readers does.
const Memory = 3 * chunkSize

// File is a list of records, each a key and a value. It keeps its first error. The
// last of its chunks stays in memory, so a small one never reaches the disk.
type File struct {
	dir *Dir
	// essential files are written whatever the others have taken.
	essential bool
	path      string
	file      vfs.File
	// ends has where each chunk on disk ends. A chunk is S2-compressed records, and their CRC.
	ends         []int64
	last, packed []byte
	err          error
}

// Create returns an empty file. The caller must Remove it.
func (d *Dir) Create() *File { return &File{dir: d} }

// CreateEssential is Create for a file that reads must not crowd out.
func (d *Dir) CreateEssential() *File { return &File{dir: d, essential: true} }

// Add appends a record, and returns the file's error.
func (f *File) Add(key, value []byte) error {
	if f.last = appendRecord(f.last, key, value); len(f.last) >= chunkSize {
		f.flush()
	}
	return f.err
}

func appendRecord(dst, key, value []byte) []byte { return sized.Append(sized.Append(dst, key), value) }

func (f *File) flush() {
	d := f.dir
	if used := d.used.Load(); f.err == nil && !f.essential && used > alwaysAllowed && used > d.Spare() {
		f.err = fault.Unavailable.Errorf("the server's disk has no room for what does not fit in memory; free some space, or ask for less")
	}
	if f.err == nil && f.file == nil {
		f.path = d.NewPath("spill")
		f.file, f.err = d.FS.Create(f.path, vfs.WriteCategoryUnspecified)
	}
	if f.err == nil {
		f.packed = s2.Encode(f.packed[:cap(f.packed)], f.last)
		f.packed = binary.BigEndian.AppendUint32(f.packed, crc32.ChecksumIEEE(f.packed))
		f.ends = append(f.ends, f.start(len(f.ends))+int64(len(f.packed)))
		d.used.Add(int64(len(f.packed)))
		_, f.err = f.file.Write(f.packed)
	}
	f.last = f.last[:0]
}

func (f *File) start(chunk int) int64 {
	if chunk == 0 {
		return 0
	}
	return f.ends[chunk-1]
}

// Seal frees the memory of a file that has all its records and may be kept for long.
func (f *File) Seal() error {
	if len(f.last) > 0 {
		f.flush()
	}
	f.last, f.packed = nil, nil
	return f.err
}

// Remove deletes the file. It accepts nil.
func (f *File) Remove() {
	if f != nil && f.file != nil {
		_, _ = f.file.Close(), f.dir.FS.Remove(f.path)
		f.dir.used.Add(-f.start(len(f.ends)))
		f.file = nil
	}
}

// Reader reads a file that is no longer added to.
type Reader struct {
	// Key and Value are the current record, until the next. Chunk is where a reader can start to meet it again.
	Key, Value []byte
	Chunk      int
	Err        error

	f                   *File
	rest, plain, packed []byte
}

// Read returns a reader from the start of a chunk. The first is number zero.
func (f *File) Read(chunk int) *Reader { return &Reader{f: f, Chunk: max(chunk, 0) - 1, Err: f.err} }

// Next reports whether there is another record. If not, check Err.
func (r *Reader) Next() bool {
	for f := r.f; len(r.rest) == 0; {
		switch r.Chunk++; {
		case r.Err != nil || r.Chunk > len(f.ends):
			return false
		case r.Chunk == len(f.ends):
			r.rest = f.last
		default:
			r.rest, r.Err = r.load(f.start(r.Chunk), f.ends[r.Chunk])
		}
	}
	r.Key, r.rest = sized.Cut(r.rest)
	r.Value, r.rest = sized.Cut(r.rest)
	return true
}

func (r *Reader) load(from, to int64) (records []byte, err error) {
	r.packed = append(r.packed[:0], make([]byte, to-from)...)
	if _, err := r.f.file.ReadAt(r.packed, from); err != nil {
		return nil, err
	}
	data, sum := r.packed[:len(r.packed)-crc32.Size], r.packed[len(r.packed)-crc32.Size:]
	if crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) {
		return nil, errors.New("a scratch file is damaged")
	}
	r.plain, err = s2.Decode(r.plain[:cap(r.plain)], data)
	return r.plain, err
}
