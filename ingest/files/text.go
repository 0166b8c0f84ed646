package files

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"
)

const (
	// MaxRecordSize bounds a record and its event. It leaves room in a request.
	MaxRecordSize = 14 << 20
	// headSize is how much of a file its layout is told from.
	headSize = 256 << 10
	// pipeWait is how long records wait for more from a pipe.
	pipeWait = 250 * time.Millisecond
)

// text is a window on a file's text.
type text struct {
	from io.Reader
	pipe *pipe // or nil
	// buffer[start:] has been read and not yet taken.
	buffer []byte
	start  int
	// err is what ended the reading: io.EOF or a failure.
	err error
	eol byte
	// taken counts lines.
	taken int64
	// held says that what has been taken must stay in the buffer.
	held bool
}

func (t *text) rest() []byte { return t.buffer[t.start:] }

// fill reads more, which may move what has been read.
func (t *text) fill() {
	if cap(t.buffer)-len(t.buffer) < 4<<10 {
		if !t.held {
			t.buffer, t.start = append(t.buffer[:0], t.rest()...), 0
		}
		t.buffer = slices.Grow(t.buffer, max(len(t.buffer), 4<<10))
	}
	var n int
	n, t.err = t.from.Read(t.buffer[len(t.buffer):cap(t.buffer)])
	t.buffer = t.buffer[:len(t.buffer)+n]
}

// lookAhead calls read, and then puts back all that it took.
func (t *text) lookAhead(read func()) {
	start, taken := t.start, t.taken
	t.held = true
	read()
	t.start, t.taken, t.held = start, taken, false
}

// head returns the start of the text, or what a pipe has sent before its first pause.
func (t *text) head() ([]byte, error) {
	for deadline := time.Now().Add(pipeWait); t.err == nil && len(t.rest()) < headSize; t.fill() {
		if t.pipe != nil && !t.pipe.readyBy(deadline) && bytes.Contains(bytes.TrimLeft(t.rest(), space), []byte("\n")) {
			break
		}
	}
	if t.err != nil && !errors.Is(t.err, io.EOF) {
		return nil, t.err
	}
	head := t.rest()[:min(len(t.rest()), headSize)]
	if t.eol = '\n'; bytes.IndexByte(head, '\n') < 0 && bytes.IndexByte(bytes.TrimSpace(head), '\r') >= 0 {
		t.eol = '\r'
	}
	return head, nil
}

// paused reports whether a pipe's next line has not come by the deadline.
func (t *text) paused(deadline time.Time) bool {
	for ; t.pipe != nil && t.err == nil && len(t.rest()) <= headSize && bytes.IndexByte(t.rest(), t.eol) < 0; t.fill() {
		if !t.pipe.readyBy(deadline) {
			return true
		}
	}
	return false
}

var errLongLine = errors.New("the line is too long")

// lineEnd returns where in rest the line that starts at from ends, after its line end if it has one.
func (t *text) lineEnd(from int) (int, error) {
	for ; ; t.fill() {
		rest := t.rest()
		at := bytes.IndexByte(rest[from:], t.eol)
		switch {
		case at >= 0 && from+at < MaxRecordSize:
			return from + at + 1, nil
		case len(rest) > MaxRecordSize:
			return 0, errLongLine
		case errors.Is(t.err, io.EOF):
			return len(rest), nil
		case t.err != nil:
			return 0, t.err
		}
		from = len(rest)
	}
}

// line takes the next line into r, without its line end. A blank one leaves r empty.
func (t *text) line(r *record) error {
	end, err := t.lineEnd(0)
	if err != nil {
		return t.skipLongLine(r, err)
	} else if end == 0 {
		return io.EOF
	}
	t.taken++
	line := t.rest()[:end]
	t.start += end
	*r = record{number: t.taken, open: line[end-1] != t.eol}
	if end = len(trimLineEnd(line)); end > 0 && (line[0] > ' ' || len(bytes.TrimLeft(line, space)) > 0) {
		r.raw, r.event = line[:end], line[:end]
	}
	return nil
}

func trimLineEnd(line []byte) []byte {
	for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	return line
}

// space includes Ctrl-Z, which ends a DOS file.
const space = " \t\r\n\x1a"

// skipLongLine makes a faulty record of a line that lineEnd has refused, and returns any other error.
func (t *text) skipLongLine(r *record, err error) error {
	if !errors.Is(err, errLongLine) {
		return err
	}
	t.taken++
	start := bytes.Clone(t.rest()[:keptBytes])
	*r = record{raw: start, event: start, number: t.taken, fault: tooLarge}
	for ; ; t.fill() {
		if at := bytes.IndexByte(t.rest(), t.eol); at >= 0 {
			t.start += at + 1
			return nil
		}
		if t.held && len(t.buffer) > 2*MaxRecordSize {
			return errLongLine
		} else if t.start = len(t.buffer); errors.Is(t.err, io.EOF) {
			return nil
		} else if t.err != nil {
			return t.err
		}
	}
}

func (t *text) Read(p []byte) (int, error) {
	if len(t.rest()) == 0 && t.err == nil {
		t.fill()
	}
	n := copy(p, t.rest())
	if t.start += n; n > 0 {
		return n, nil
	}
	return 0, t.err
}
