package router

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"counterd/base/memory"
)

const (
	// smallRequestBytes is the size up to which MaxCalls alone bounds memory.
	smallRequestBytes = 4 << 10
	// uploadCharge is the most that an upload's bytes take from MaxBytes, since it
	// holds one message at a time. A compressed message takes its unpacked size.
	uploadCharge = 2 << 20
	// uploadPatience stretches ClientTimeout between the messages of an
	// upload, whose client may be reading a slow pipe.
	uploadPatience = 20
	// writeStep is how much of a reply a client must accept in one ClientTimeout.
	writeStep = 256 << 10
)

// budget counts something scarce, and never queues.
type budget struct {
	used  atomic.Int64
	limit int64
}

func (b *budget) take(n int64) bool {
	if b.used.Add(n) > b.limit {
		b.used.Add(-n)
		return false
	}
	return true
}

func (b *budget) give(n int64) { b.used.Add(-n) }

func tooLarge() *connect.Error {
	return refusal(connect.CodeResourceExhausted, "a request may hold at most %d MiB; send it in parts", MaxRequestBytes>>20)
}

// admit serves the call if there is room for it.
func (r *Router) admit(m *method, w http.ResponseWriter, request *http.Request) *connect.Error {
	if request.ContentLength > MaxRequestBytes && !m.upload {
		return tooLarge()
	}
	slots := &r.calls
	if m.stream {
		slots = &r.streams
	}
	if !slots.take(1) {
		return refusal(connect.CodeResourceExhausted, "the server is busy with its limit of %d calls; retry after a pause", slots.limit)
	}
	defer slots.give(1)

	reservation := r.config.Budget.Reserve()
	defer reservation.Release()
	request = request.WithContext(memory.With(request.Context(), reservation))
	if packing := takePacking(request); packing != plain || request.ContentLength < 0 || request.ContentLength > smallRequestBytes {
		body := &requestBody{ReadCloser: request.Body, router: r, reservation: reservation}
		defer func() {
			if body.refused != nil && !m.stream { // a stream's interceptor has counted it
				m.failures.WithLabelValues(body.refused.Code().String()).Inc()
			}
		}()
		if m.upload {
			body.upload = http.NewResponseController(w)
			// Bounds the wait for what is left of the body.
			defer func() { _ = body.upload.SetReadDeadline(time.Now().Add(r.config.ClientTimeout)) }()
		}
		request.Body = body
		switch packing {
		case packedBody, packedMessages:
			request.Body = &unpacker{requestBody: body, packing: packing}
		case packedQuery:
			if err := unpackQuery(request, body); err != nil {
				return err
			}
		}
	}
	if m.stream {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		defer context.AfterFunc(r.stopping, cancel)()
		request = request.WithContext(ctx)
	}
	start := time.Now()
	m.handler.ServeHTTP(&replyWriter{ResponseWriter: w, timeout: r.config.ClientTimeout, lasting: m.stream}, request)
	m.latency.Observe(time.Since(start).Seconds())
	return nil
}

// requestBody charges for bytes as they arrive, so a client cannot reserve
// memory by announcing a request that it never sends.
type requestBody struct {
	io.ReadCloser
	router        *Router
	reservation   *memory.Reservation
	upload        *http.ResponseController
	read, charged int64
	refused       *connect.Error
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.upload != nil {
		// The clock runs only while we wait for the client, not while it waits for us.
		_ = b.upload.SetReadDeadline(time.Now().Add(uploadPatience * b.router.config.ClientTimeout))
		defer func() { _ = b.upload.SetReadDeadline(time.Time{}) }()
	}
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	held := b.read
	if b.upload != nil {
		held = min(held, uploadCharge)
	}
	if refused := b.charge(held); refused != nil {
		return 0, b.refuse(refused)
	}
	return n, err
}

// charge raises the call's share of MaxBytes to that of a request of this size.
func (b *requestBody) charge(size int64) *connect.Error {
	if size > MaxRequestBytes {
		return tooLarge()
	}
	if due := size - smallRequestBytes; due > b.charged {
		if err := b.reservation.TryGrow(due - b.charged); err != nil {
			return connect.NewError(connect.CodeResourceExhausted, err)
		}
		b.charged = due
	}
	return nil
}

// refuse records why a read fails, for the metrics.
func (b *requestBody) refuse(why *connect.Error) error {
	b.refused = why
	return why
}

// replyWriter gives each write its own deadline, so a reply may come late, or
// go on for ever, as long as the client keeps taking it.
type replyWriter struct {
	http.ResponseWriter
	timeout time.Duration
	// lasting lifts the deadline after a flush, since the next write may be far off.
	lasting bool
}

func (w *replyWriter) setDeadline(deadline time.Time) {
	if conn, ok := w.ResponseWriter.(interface{ SetWriteDeadline(time.Time) error }); ok {
		_ = conn.SetWriteDeadline(deadline) // the write reports a closed connection
	}
}

func (w *replyWriter) Write(p []byte) (written int, err error) {
	for more := true; more; more = err == nil && written < len(p) {
		w.setDeadline(time.Now().Add(w.timeout))
		var n int
		n, err = w.ResponseWriter.Write(p[written:min(written+writeStep, len(p))])
		written += n
	}
	return written, err
}

func (w *replyWriter) Flush() {
	w.ResponseWriter.(http.Flusher).Flush()
	if w.lasting {
		w.setDeadline(time.Time{})
	}
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
