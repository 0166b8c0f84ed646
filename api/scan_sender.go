package api

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/engine"
	"counterd/engine/scan"
)

const (
	// scanMessageBytes is where a scan's message is cut: large enough to spread
	// the cost of sending it, and small enough to stay in the processor's cache.
	scanMessageBytes = 64 << 10
	// maxReusedMemory is more than a message of ordinary cells takes. A builder that has held more is not reused.
	maxReusedMemory = 2 << 20
)

// scanSender sends a scan's cells in messages. One builder fills while the other's rows are encoded and sent.
type scanSender struct {
	ctx         context.Context
	request     *v1.ScanRequest
	stream      *connect.ServerStream[v1.ScanResponse]
	reservation *memory.Reservation
	view        *engine.View

	// after is the place after the last message, and rows counts those begun since the scan last started.
	after *scan.Position
	rows  int64

	filling, sending *rowBuilder
	// sent delivers the result of sending, and is nil while nothing is being sent.
	sent chan error
	// waited is the time spent waiting for the reader, which may not pass patience.
	waited, patience time.Duration
}

// errNoRoom interrupts a scan, so that it holds no large cell while it waits for memory.
var errNoRoom = errors.New("there is no memory for the next cell")

// run sends all but the last message, and reports whether the scan has reached its limit of rows.
func (s *scanSender) run(spec scan.Spec) (atLimit bool, err error) {
	for before := s.reservation.Used(); ; {
		count, err := scanView(s.ctx, s.view, s.request.Table, spec, s.add)
		if !errors.Is(err, errNoRoom) {
			return spec.Limit > 0 && count == spec.Limit, err
		}
		s.reservation.ShrinkTo(before)
		if err := s.reservation.Grow(s.ctx, s.filling.reserved); err != nil {
			return false, err
		}
		if spec.After = s.after; spec.Limit > 0 {
			spec.Limit -= s.rows - 1 // the last is begun again
		}
		s.rows = 0
	}
}

// add is a [scan.Visit]. A full message is sent only now, since this cell tells whether its last row is whole.
func (s *scanSender) add(cell *engine.Cell, startsRow bool) error {
	if startsRow {
		s.rows++
	}
	// The scan's cursor holds a copy of the value, and the block that it is in.
	next, pinned := s.filling.with(cell, startsRow), 2*int64(len(cell.Value.Data))
	if more := s.filling.shortfall(next) + pinned; s.filling.size >= scanMessageBytes || more > 0 && !s.tryGrow(more) {
		if err := s.send(!startsRow); err != nil {
			return err
		}
		next = s.filling.with(cell, startsRow)
		if err := s.makeRoom(next, pinned); err != nil {
			return err
		}
	}
	return s.filling.add(cell, startsRow, next)
}

func (s *scanSender) tryGrow(more int64) bool {
	grown := growMessage(s.reservation, s.filling.reserved, more)
	if grown {
		s.filling.reserved += more
	}
	return grown
}

// makeRoom reserves for the first cell of a message. If it has to wait, it gives back all that it can first.
func (s *scanSender) makeRoom(next footprint, pinned int64) error {
	if more := s.filling.shortfall(next) + pinned; more <= 0 || s.tryGrow(more) {
		return nil
	}
	if err := s.awaitSent(); err != nil {
		return err
	}
	s.discard(s.filling)
	s.discard(s.sending)
	if s.filling.reserved = s.filling.shortfall(next) + pinned; pinned > memory.Small {
		return errNoRoom
	}
	return s.reservation.Grow(s.ctx, s.filling.reserved)
}

func (s *scanSender) discard(b *rowBuilder) {
	s.reservation.ShrinkTo(s.reservation.Used() - b.reserved)
	*b = rowBuilder{keysOnly: b.keysOnly}
}

// send starts to send the rows so far, if there are any. The last may be partial.
func (s *scanSender) send(partial bool) error {
	if len(s.filling.rows) == 0 {
		return nil
	}
	if err := s.awaitSent(); err != nil {
		return err
	}
	if partial {
		s.filling.last().Partial = new(true)
	}
	s.after = new(s.filling.position(partial))
	message, sent := &v1.ScanResponse{Rows: s.filling.rows, ResumeToken: s.resumeToken(partial)}, make(chan error, 1)
	go func() { sent <- s.stream.Send(message) }()
	s.filling, s.sending, s.sent = s.sending, s.filling, sent
	if s.filling.reset(); s.filling.reserved > maxReusedMemory {
		s.discard(s.filling)
	}
	if s.waited > s.patience {
		return fault.Limit.Errorf("the scan has waited for its reader for over the limit of %v; go on from the last resume token", s.patience)
	}
	return nil
}

func (s *scanSender) awaitSent() error {
	if s.sent == nil {
		return nil
	}
	start := time.Now()
	err := <-s.sent
	s.sent, s.waited = nil, s.waited+time.Since(start)
	return err
}

func (s *scanSender) resumeToken(partial bool) string {
	return s.filling.position(partial).Token(s.request.Table, s.request.Reversed)
}
