package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"
)

// Match says how a file relates to what a stream has taken.
type Match struct {
	// Position is the stored one that the file continues. For a new file it has only a Reader.
	Position
	// Skipped is how many of the file's records had been taken.
	Skipped int64
	// Shorter says that the file is only the start of what was taken.
	Shorter bool
	// Moved says that its records stand on other lines than when they were taken.
	Moved bool
	// Grown says that the last record taken was counted before all of it had been written.
	Grown bool
}

// ErrDiffers is wrapped by the error for a file that starts as a known one does, and is not that file.
var ErrDiffers = errors.New("if it holds other events, import it by itself with --source NAME, which counts all of it")

// Resume, called on a file at its start, reads past the records that the stream
// has taken. known are the positions whose readers start with one of [File.Keys].
// With a source, only that source's position counts.
func (f *File) Resume(known []Position, source string) (Match, error) {
	reader := readerName(f.Key, ":", filepath.Base(f.Name))
	if source != "" {
		reader = readerName(f.Key, "=", source)
	}
	known = slices.DeleteFunc(slices.Clone(known), func(p Position) bool {
		return source != "" && p.Reader[KeySize:] != reader[KeySize:] || !f.startsAs(&p)
	})
	if len(known) == 0 {
		return Match{Position: Position{Reader: reader}}, nil
	}
	type candidate struct {
		*Position
		hashes map[int64]uint64
	}
	var alive []candidate
	for i := range known {
		alive = append(alive, candidate{&known[i], known[i].hashes()})
	}
	// passed is a position that the file continues. Reading goes on past it, in case the file also
	// continues a longer one. dropped is the last position that the file turned out to differ
	// from.
	var passed, dropped *Position
	for len(alive) > 0 && f.peek() {
		n, hash := f.at.Records+1, xxh3.HashSeed(f.ahead.raw, f.at.Hash)
		var ends *Position
		alive = slices.DeleteFunc(alive, func(c candidate) bool {
			want, checked := c.hashes[n]
			if n == c.Records && c.endsWith(f.at.Hash, &f.ahead) {
				if ends == nil {
					ends = c.Position
				}
			} else if n >= c.Records || checked && want != hash {
				dropped = c.Position
			} else {
				return false
			}
			return true
		})
		if ends != nil {
			if passed = ends; len(alive) == 0 || f.Pipe {
				return f.continueFrom(ends), nil
			}
		}
		f.take()
	}
	if len(alive) > 0 && !errors.Is(f.err, io.EOF) {
		return Match{}, f.err
	}
	longer := slices.IndexFunc(alive, func(c candidate) bool {
		_, checked := c.hashes[f.at.Records]
		return checked
	})
	switch {
	case longer >= 0 && (passed == nil || passed.Records < f.at.Records):
		return Match{Position: *alive[longer].Position, Skipped: f.at.Records, Shorter: true}, nil
	case passed != nil:
		if err := f.Rewind(); err != nil {
			return Match{}, err
		}
		return f.Resume([]Position{*passed}, source)
	case len(alive) == 0:
		return Match{}, fmt.Errorf("it starts as %q did, which has been imported, but differs by %s %d; nothing was counted; %w",
			dropped.Name(), f.Unit, f.at.Last, ErrDiffers)
	}
	return Match{}, fmt.Errorf("it starts as %q did, of which %d records have been imported, and ends after %d, where it cannot be checked against that; "+
		"nothing was counted; if it is an earlier copy, all of it has been; %w", alive[0].Name(), alive[0].Records, f.at.Records, ErrDiffers)
}

// continueFrom adopts a position whose last record is the one ahead.
func (f *File) continueFrom(p *Position) Match {
	m := Match{Position: *p, Moved: f.ahead.number != p.Last}
	f.at.Runs, f.at.Format1 = slices.Clone(p.Runs), p.Format1
	f.keepCells(p.Cells)
	if nowWhole := p.Open != nil && p.Open.Faulty && f.ahead.fault == ""; !nowWhole {
		m.Grown = p.Open != nil && !p.Open.Faulty && len(f.ahead.raw) > p.Open.Length
		f.take()
	}
	m.Skipped = f.at.Records
	return m
}

// keepCells reads the rest of a file as its start was read, unless it is told
// otherwise. A pipe has been surveyed already.
func (f *File) keepCells(before Cells) {
	c := &f.at.Cells
	if f.Pipe || len(before.Null) == 0 && before.Decimal == "" && before.Totals == "" {
		return
	}
	if c.Decimal, c.Totals = cmp.Or(c.Decimal, before.Decimal), cmp.Or(c.Totals, before.Totals); c.Null == nil {
		c.Null = before.Null
	}
	if f.nulls.words = c.Null; f.table != nil {
		f.table.Cells, f.table.survey, f.byWindows = *c, nil, false
	}
}
