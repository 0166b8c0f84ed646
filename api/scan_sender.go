package api

import (
	"context"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/engine"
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

	filling, sending *rowBuilder
	// sent delivers the result of sending, and is nil while nothing is being sent.
	sent chan error
	// waited is the time spent waiting for the reader, which may not pass patience.
	waited, patience time.Duration
}

// add is a [scan.Visit]. A full message is sent only now, since this cell tells whether its last row is whole.
func (s *scanSender) add(cell *engine.Cell, startsRow bool) error {
	if s.filling.size >= scanMessageBytes || !s.tryMakeRoom(cell, startsRow) {
		if err := s.send(!startsRow); err != nil {
			return err
		}
		if err := s.makeRoom(cell); err != nil {
			return err
		}
	}
	return s.filling.add(cell, startsRow)
}

// shortfall counts a value twice, since the scan's cursor pins the block that it is in.
func (s *scanSender) shortfall(cell *engine.Cell, startsRow bool) int64 {
	return s.filling.shortfall(cell, startsRow) + int64(len(cell.Value.Data))
}

func (s *scanSender) tryMakeRoom(cell *engine.Cell, startsRow bool) bool {
	more := s.shortfall(cell, startsRow)
	if more > 0 && !growMessage(s.reservation, more) {
		return false
	}
	s.filling.reserved += max(more, 0)
	return true
}

// makeRoom reserves for the first cell of a message. If it has to wait, it gives back all that it can first.
func (s *scanSender) makeRoom(cell *engine.Cell) error {
	if s.tryMakeRoom(cell, true) {
		return nil
	}
	if err := s.awaitSent(); err != nil {
		return err
	}
	s.discard(s.filling)
	s.discard(s.sending)
	s.filling.reserved = s.shortfall(cell, true)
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
