// Package importer sends files to a server's stream, exactly once.
//
// Whenever either side stops, importing the same file again counts only what
// has not been. Nothing is sent to be counted until the server has found an
// event that it can count, so an import that fails for want of one leaves no trace.
// [Resend] sends the same records again, to an audit or a recount.
package importer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/counters/event"
	"counterd/counters/rules"
	"counterd/ingest/files"
	"counterd/internal/client"
)

// Importer reads files for one stream, one at a time.
type Importer struct {
	client  *client.Client
	stream  string
	options files.Options
	// clockLead is how far the server's clock is ahead of ours, in milliseconds.
	clockLead        int64
	current          atomic.Pointer[files.File]
	chunk, lastChunk files.Chunk
}

// New asks the server which fields the stream reads.
func New(ctx context.Context, c *client.Client, stream string, options files.Options) (*Importer, error) {
	found, err := c.Files.FindFile(ctx, &v1.FindFileRequest{Stream: stream})
	if err != nil {
		return nil, err
	}
	options.Fields = fields(found.Inputs)
	return &Importer{client: c, stream: stream, options: options}, nil
}

func fields(inputs []*v1.StreamInput) (all []rules.Input) {
	for _, input := range inputs {
		all = append(all, rules.Input{Name: input.GetName(), Number: input.GetNumber(), Boolean: input.GetBoolean()})
	}
	return all
}

// open opens an input and reads past the records that the stream has taken, as
// [files.File.Resume] does. The caller must Close the file.
func (im *Importer) open(ctx context.Context, in files.Input, source string) (*files.File, files.Match, error) {
	f, err := files.Open(ctx, in, im.options)
	if err != nil {
		return nil, files.Match{}, err
	}
	im.current.Store(f)
	match, err := im.resume(ctx, f, source)
	if err != nil {
		f.Close()
		return nil, match, err
	}
	return f, match, nil
}

func (im *Importer) resume(ctx context.Context, f *files.File, source string) (files.Match, error) {
	var known []files.Position
	for _, key := range f.Keys() {
		found, err := im.client.Files.FindFile(ctx, &v1.FindFileRequest{Stream: im.stream, Key: key})
		if err != nil {
			return files.Match{}, err
		}
		im.clockLead = found.Now - time.Now().UnixMilli()
		positions, err := files.DecodePositions(found.Positions)
		if err != nil {
			return files.Match{}, err
		}
		known = append(known, positions...)
	}
	return f.Resume(known, source)
}

func (im *Importer) now() int64 { return time.Now().UnixMilli() + im.clockLead }

// Progress returns the input being read, if any, and how many of its stored
// bytes have been. Any goroutine may call it.
func (im *Importer) Progress() (in files.Input, read int64) {
	if f := im.current.Load(); f != nil {
		return f.Input, f.BytesRead()
	}
	return in, 0
}

// Result is what became of a file, as far as it was read.
type Result struct {
	files.Match
	// Outcome is that of the records after the skipped ones.
	Outcome Outcome
	// Unit is what the rejects' offsets count: "line" or "item".
	Unit string
	// Uncountable says that none of those records could be counted. The stream
	// has then taken none, and Outcome is what would have become of them.
	Uncountable bool
	// Notes are those of [files.File.Notes].
	Notes []string
}

// Outcome is a tally, and the first rejects.
type Outcome struct {
	event.Tally
	Rejects []*v1.Reject
}

const keptRejects = 100

func (o *Outcome) add(reply *v1.TrackResponse) {
	o.Add(event.Tally{Received: reply.Received, Counted: reply.Counted, Rejected: reply.Rejected, Duplicates: reply.Duplicates, Skipped: reply.Skipped})
	o.Rejects = append(o.Rejects, reply.Rejects[:min(len(reply.Rejects), keptRejects-len(o.Rejects))]...)
}

// errRewind asks for a file to be read again from its start.
var errRewind = errors.New("read the file again")

// Import counts an input's new records. With a source, it is taken for no file but that source's.
func (im *Importer) Import(ctx context.Context, in files.Input, source string) (result Result, err error) {
	f, match, err := im.open(ctx, in, source)
	if err != nil {
		return result, err
	}
	defer f.Close()
	t := &transfer{Importer: im, ctx: ctx, file: f, result: &result}
	defer t.held.close()
	for result.Unit = f.Unit; ; {
		result.Match, t.expected = match, match.Stored
		err := t.run()
		result.Notes = f.Notes()
		if !errors.Is(err, errRewind) && (connect.CodeOf(err) != connect.CodeAborted || in.Pipe) {
			return result, err
		}
		if err := f.Rewind(); err != nil {
			return result, err
		}
		if match, err = im.resume(ctx, f, source); err != nil {
			return result, err
		}
	}
}

// transfer sends one file.
type transfer struct {
	*Importer
	ctx    context.Context
	file   *files.File
	result *Result
	// expected is the position that the server holds.
	expected []byte
	// countable is set once the server has found an event to count.
	countable bool
	// held has the chunks of a pipe that came before that.
	held spool
}

func (t *transfer) read() (*v1.FileChunk, error) {
	// The last chunk may still be on its way to the server.
	t.chunk, t.lastChunk = t.lastChunk, t.chunk
	c := &t.chunk
	if err := t.file.Next(c, t.now); err != nil {
		return nil, err
	}
	return &v1.FileChunk{Lines: c.Lines, First: c.First, Faults: c.Faults, Time: c.Time, Position: c.Position, More: c.More}, nil
}

func (t *transfer) run() error {
	chunk, err := t.read()
	if err == nil && !t.countable {
		if err = t.file.CheckArchive(); err == nil {
			chunk, err = t.findCountable(chunk)
		}
	}
	// A call ends whenever a pipe pauses, since the server drops a client that does.
	for err == nil {
		if err = t.upload(chunk); err == nil {
			chunk, err = t.next()
		}
	}
	if err == io.EOF { //nolint:errorlint // a broken call may wrap one, and is no end of file
		return nil
	}
	return err
}

// findCountable tries chunks, from the one given, until one can be counted, and returns the first to send.
func (t *transfer) findCountable(chunk *v1.FileChunk) (*v1.FileChunk, error) {
	var tried Outcome
	for first := true; ; first = false {
		reply, err := t.client.Files.TryImport(t.ctx, &v1.TryImportRequest{Stream: t.stream, Chunk: chunk})
		if err != nil {
			return nil, err
		}
		if t.countable = reply.Countable; t.countable && first {
			return chunk, nil
		}
		if t.file.Pipe {
			if err := t.held.add(chunk); err != nil {
				return nil, err
			}
		}
		if t.countable && t.file.Pipe {
			return t.next()
		} else if t.countable {
			return nil, errRewind
		}
		tried.add(reply.Outcome)
		if chunk, err = t.read(); err != nil {
			t.result.Outcome, t.result.Uncountable = tried, true
			return nil, err
		}
	}
}

func (t *transfer) next() (*v1.FileChunk, error) {
	if chunk, err := t.held.next(); chunk != nil || err != nil {
		return chunk, err
	}
	return t.read()
}

// upload sends a chunk, and those that are at hand after it, in one call. Each is read while the one before is sent.
func (t *transfer) upload(chunk *v1.FileChunk) error {
	call, err := t.client.Files.Import(t.ctx)
	if err != nil {
		return err
	}
	var readErr error
	request := &v1.ImportRequest{Stream: t.stream, Reader: t.result.Reader, Expected: t.expected, Chunk: chunk}
	for more, sent := true, make(chan error); more && err == nil && readErr == nil; {
		sending := request
		go func() { sent <- call.Send(sending) }()
		if more = sending.Chunk.More; more {
			request = new(v1.ImportRequest)
			request.Chunk, readErr = t.next()
		}
		if err = <-sent; err == nil {
			t.expected = sending.Chunk.Position
		}
	}
	reply, callErr := call.CloseAndReceive() // whose error explains that of a Send
	if err := cmp.Or(callErr, err); err != nil {
		return err
	}
	t.result.Outcome.add(reply.Outcome)
	return readErr
}
