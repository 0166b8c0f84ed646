// Package files turns files into chunks of JSON events, and knows each file by
// its records, whatever its name, compression or line ends.
//
// A file's first event gives its [File.Key], under which a stream keeps a
// [Position]: a count of records and a running hash of them. [File.Resume] skips
// those records only if they hash the same, and [File.Next] gives the rest.
// [File.Replay] gives the counted ones again, with the same numbers and times.
//
// A record is first parsed, which is all that its hash depends on, and then
// converted to an event. Between the two, a survey of a CSV or TSV file finds its
// total rows and how it writes numbers, or stops the import if it cannot tell.
//
// A File is not safe for concurrent use.
package files

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
)

// File is an input being read.
type File struct {
	Input
	// Key starts the reader of every file with the same first record, apart from
	// comments and titles. It is empty if the file has no records.
	Key string
	// Unit is what the records' numbers count: "line" or "item".
	Unit string

	ctx     context.Context
	options Options
	read    atomic.Int64
	content *content
	text    *text
	parse   parser
	table   *table // or nil
	// byWindows says that the table is not surveyed whole.
	byWindows bool
	nulls     nulls
	opening   opening
	// ahead is the next record, if its raw is not empty, and err is what follows it.
	ahead record
	err   error
	// at is the position before ahead.
	at Position
}

// Open reads an input up to its first record. The caller must Close the file.
// Errors of a File do not name it.
func Open(ctx context.Context, in Input, options Options) (*File, error) {
	f := &File{Input: in, ctx: ctx, options: options}
	if err := f.start(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) start() error {
	f.read.Store(0)
	f.ahead, f.err, f.at = record{}, nil, Position{Cells: f.options.Cells}
	f.table, f.nulls = nil, nulls{words: f.options.Null}
	if err := f.openParser(); err != nil {
		return err
	}
	f.byWindows = f.Pipe || f.Size > surveyWholeSize || f.content.archive != "" && f.Size > surveyWholeSize/8
	return f.findKey()
}

func (f *File) openParser() (err error) {
	if f.content, err = f.open(f.ctx, &f.read); err != nil {
		return err
	}
	options := f.options
	if f.text, err = openText(f.content, &options); err != nil {
		return err
	}
	size := 2 * headSize
	if !f.Pipe && f.Size < headSize/16 { // there may be thousands
		size = headSize / 8
	}
	f.text.buffer = make([]byte, 0, size)
	return f.chooseParser(options)
}

// Rewind goes back to the start of a file that is no pipe.
func (f *File) Rewind() error {
	if f.Pipe {
		return errors.New("a pipe can be read only once; save it to a file")
	}
	key := f.Key
	f.Close()
	if err := f.start(); err != nil || f.Key == key {
		return err
	}
	return errChanged
}

var errChanged = errors.New("it changed while it was being read")

// Close releases the file.
func (f *File) Close() {
	if f.content != nil {
		f.content.close()
		f.content = nil
	}
}

// BytesRead returns how much of the stored input has been read. Any goroutine may call it.
func (f *File) BytesRead() int64 { return f.read.Load() }

// CheckArchive reads a compressed file to its end, with a reader of its own. Damage shows only
// in the final checksum, after records that look sound.
func (f *File) CheckArchive() error {
	if f.Pipe || f.content.archive == "" || f.table != nil && f.table.survey != nil && f.table.survey.ended {
		return nil
	}
	c, err := f.open(f.ctx, new(atomic.Int64))
	if err != nil {
		return err
	}
	defer c.close()
	_, err = io.Copy(io.Discard, c)
	return err
}

// Notes tell of the rows that have been left out, or read in a way that could surprise.
func (f *File) Notes() []string {
	if f.table == nil {
		return nil
	}
	return f.table.notes()
}

// peek reads the next record into ahead, and reports whether there is one.
func (f *File) peek() bool {
	for len(f.ahead.raw) == 0 && f.err == nil {
		f.step()
	}
	return f.err == nil
}

func (f *File) step() {
	if f.table != nil {
		f.surveyAhead()
	}
	f.err = f.parse(&f.ahead)
}

// convert turns the record ahead into an event. taken is the stream's position if it has
// already imported the record. A new record is refused if the survey found it, or any later
// one, ambiguous.
func (f *File) convert(taken *Position) error {
	r := &f.ahead
	if r.converted {
		return nil
	} else if f.table == nil {
		r.event, r.converted = f.nulls.apply(r.event), true
		return nil
	}
	if f.table.survey == nil {
		if err := f.surveyFile(); err != nil {
			return err
		}
	}
	if taken == nil {
		if err := f.table.survey.ambiguityFrom(r.number); err != nil {
			return err
		}
	}
	f.table.convert(r, taken != nil && f.at.Records < taken.Format1)
	r.converted = true
	return nil
}

// take moves the position past the record ahead.
func (f *File) take() {
	at, r := &f.at, &f.ahead
	at.Records, at.Hash, at.Last, at.Open = at.Records+1, xxh3.HashSeed(r.raw, at.Hash), r.number, nil
	if r.open {
		at.Open = &OpenRecord{len(r.raw), r.fault != ""}
	}
	if hasCheckpoint(at.Records) {
		at.Checkpoints = binary.BigEndian.AppendUint64(at.Checkpoints, at.Hash)
	}
	r.raw = nil
}

// fill puts the next records in c, until the file's position has reached until records. taken
// is as for convert. It returns an error, or io.EOF, only if the chunk is empty.
func (f *File) fill(c *Chunk, until int64, taken *Position) error {
	*c = Chunk{Lines: c.Lines[:0]}
	if !f.peek() {
		return f.err
	}
	for deadline := time.Now().Add(pipeWait); f.err == nil && f.at.Records < until; {
		if len(f.ahead.raw) > 0 {
			if f.err = f.convert(taken); f.err != nil {
				break
			} else if c.More = !c.add(&f.ahead); c.More {
				break
			}
			f.take()
		} else if len(c.Lines) > 0 && (f.table == nil || f.table.queue.isEmpty()) && f.text.paused(deadline) {
			break
		} else {
			f.step()
		}
	}
	if len(c.Lines) == 0 {
		return f.err
	}
	return nil
}

// Next puts the next records in c, reusing its memory, or returns io.EOF. Every
// record before an error is given first. now is in Unix milliseconds.
func (f *File) Next(c *Chunk, now func() int64) (err error) {
	run := Run{After: f.at.Records, Hash: f.at.Hash}
	if err := f.fill(c, 1<<62, nil); err != nil {
		return err
	}
	const minute = 60_000
	runs := f.at.Runs
	if run.Time = now(); len(runs) == 0 || runs[len(runs)-1].Time/minute != run.Time/minute {
		f.at.Runs = append(runs[max(0, len(runs)+1-maxRuns):], run)
	}
	c.Time = f.at.Runs[len(f.at.Runs)-1].Time
	c.Position, err = json.Marshal(&f.at)
	return err
}

// Replay reads a file that is no pipe from its start, and visits the records
// that a position covers, which [File.Resume] has found for it. A chunk is valid
// during its visit. Its time is zero if the position no longer holds it. After
// an error, what was visited must not be used.
func (f *File) Replay(p Position, visit func(*Chunk) error) error {
	f.options.Cells = p.Cells
	if err := f.Rewind(); err != nil {
		return err
	}
	var c Chunk
	for f.at.Records < p.Records {
		// The last record comes alone, so that it is checked first.
		until, runTime := p.Records-1, int64(0)
		next, _ := slices.BinarySearchFunc(p.Runs, f.at.Records+1, func(run Run, n int64) int { return int(max(-1, min(1, run.After-n))) })
		if next > 0 {
			runTime = p.Runs[next-1].Time
		}
		if next < len(p.Runs) {
			until = min(until, p.Runs[next].After)
		}
		if f.at.Records == p.Records-1 {
			if until = p.Records; !f.peek() || !p.endsWith(f.at.Hash, &f.ahead) {
				return errChanged
			} else if p.Open != nil && p.Open.Faulty {
				f.ahead.fault = "the record was not whole when it was imported"
			}
		}
		if err := f.fill(&c, until, &p); errors.Is(err, io.EOF) {
			return errChanged
		} else if err != nil {
			return err
		}
		c.Time, c.More = runTime, f.at.Records < p.Records
		if len(c.Lines) == 0 {
			continue
		} else if err := visit(&c); err != nil {
			return err
		}
	}
	return nil
}
