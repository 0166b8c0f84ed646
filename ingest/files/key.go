package files

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// maxPreamble is how many comment and title lines may precede the record that gives a file its
// key. A position has a checkpoint for each of them.
const maxPreamble = denseCheckpoints - 1

// opening is a file's records up to the one that gives its key.
type opening struct {
	// firstKey is that of the very first record, under which store format 1 knows the file.
	firstKey string
	records  int64
	hash     uint64
}

func keyOf(r *record) string { return fmt.Sprintf("%0*x", KeySize, xxh3.Hash(r.raw)) }

// findKey sets the key, by the first record that could be an event. Logs that
// start with the same comments are thus different files.
func (f *File) findKey() error {
	var err error
	f.Key, f.opening = "", opening{hash: f.at.Hash}
	o := &f.opening
	note := func(r *record) {
		if o.records, o.hash = o.records+1, xxh3.HashSeed(r.raw, o.hash); o.records == 1 {
			o.firstKey, f.Key = keyOf(r), keyOf(r)
		} else if !r.notEvent {
			f.Key = keyOf(r)
		}
	}
	if f.Unit == "line" { // JSON items cannot be read twice, and none is a comment or a title
		f.text.lookAhead(func() {
			for r := new(record); err == nil && o.records <= maxPreamble && f.text.start < MaxRecordSize; {
				if err = f.parse(r); err == nil && len(r.raw) > 0 {
					if note(r); !r.notEvent {
						return
					}
				}
			}
		})
	}
	if !f.peek() && !errors.Is(f.err, io.EOF) {
		return f.err
	} else if f.err == nil && o.records == 0 {
		note(&f.ahead)
	}
	return nil
}

// Keys returns those under which a stream may know the file.
func (f *File) Keys() []string {
	if f.Key == "" {
		return nil
	}
	return slices.Compact([]string{f.Key, f.opening.firstKey})
}

// startsAs reports whether a position is of a file that starts with the same event.
func (f *File) startsAs(p *Position) bool {
	return strings.HasPrefix(p.Reader, f.Key) || p.hashes()[f.opening.records] == f.opening.hash
}
