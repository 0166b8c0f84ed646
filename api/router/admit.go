package router

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"

	"counterd/base/memory"
)

// callMemory is what a call takes beside its messages: its stack, and the
// structures of net/http and Connect. Up to 16 KiB was measured with an empty handler.
const callMemory = 24 << 10

// quota counts something scarce, and never queues.
type quota struct {
	used  atomic.Int64
	limit int64
}

func (q *quota) take(n int64) bool {
	if q.used.Add(n) > q.limit {
		q.used.Add(-n)
		return false
	}
	return true
}

func (q *quota) give(n int64) { q.used.Add(-n) }

// setQuotas derives the router's limits from its config.
func (r *Router) setQuotas() {
	budget := r.config.Budget.Size()
	r.calls.limit = int64(r.config.MaxCalls)
	// An idle stream never gives its memory back, so together they may have a quarter.
	r.streams.limit = min(r.calls.limit, budget/4/callMemory)
	r.waiting.limit = budget / 8
}

// call is one admitted request. It is also the context in which Connect runs
// it, which is how the interceptor finds it.
type call struct {
	context.Context
	router      *Router
	method      *method
	reservation *memory.Reservation
	// unpaid is the call's own memory while that counts against the quota for
	// waiting, because the budget had no room when the call arrived.
	unpaid int64

	request requestReader
	reply   replyWriter
	sending outgoing
}

type callKey struct{}

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// admit serves the call if there is room for it.
func (r *Router) admit(m *method, w http.ResponseWriter, request *http.Request) *connect.Error {
	if request.ContentLength > MaxRequestBytes && !m.upload {
		return tooLarge(MaxRequestBytes)
	}
	c, ctx, slots := &call{router: r, method: m}, request.Context(), &r.calls
	if m.stream {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.stopping, cancel)()
		slots, c.reservation = &r.streams, r.config.Budget.ReserveStream()
	} else {
		c.reservation = r.config.Budget.Reserve()
	}
	if !slots.take(1) {
		return refusal(connect.CodeResourceExhausted,
			"the server is busy with its limit of %d calls, which --max-calls and --memory set; retry after a pause", slots.limit)
	}
	defer slots.give(1)
	defer c.release()
	if own := callMemory + headerMemory(request); c.reservation.TryGrow(own) != nil {
		if !r.waiting.take(own) {
			return tooManyWaiting()
		}
		c.unpaid = own
	}

	c.Context = memory.With(ctx, c.reservation)
	c.reply = replyWriter{ResponseWriter: w, timeout: r.config.ClientTimeout, lasting: m.stream}
	request = request.WithContext(c) // net/http inspects the Body of its own copy
	c.request.takeOver(c, request)
	if m.upload {
		// Bounds the wait for what is left of the body.
		defer func() { c.request.setDeadline(time.Now().Add(r.config.ClientTimeout)) }()
	}
	start := time.Now()
	m.handler.ServeHTTP(&c.reply, request)
	m.latency.Observe(time.Since(start).Seconds())
	return nil
}

// headerMemory allows for the copies that parsing makes of a URL, which may hold a message.
func headerMemory(request *http.Request) int64 {
	const perLine, perParameter = 96, 256
	size := 4*len(request.RequestURI) + perParameter*strings.Count(request.URL.RawQuery, "&")
	for name, values := range request.Header {
		for _, value := range values {
			size += perLine + len(name) + len(value)
		}
	}
	return int64(size)
}

// reserve waits for n more bytes. Meanwhile net/http may buffer the given
// number of unread bytes, which the quota for waiting bounds.
func (c *call) reserve(ctx context.Context, n, unread int64) error {
	if n > memory.Small {
		memory.AwaitCollector()
	}
	if n += c.unpaid; c.reservation.TryGrow(n) != nil {
		if !c.router.waiting.take(unread) {
			return tooManyWaiting()
		}
		defer c.router.waiting.give(unread)
		if err := c.reservation.Grow(ctx, n); err != nil {
			return err
		}
	}
	c.stopWaiting()
	return nil
}

// free gives back n bytes.
func (c *call) free(n int64) {
	if n > 0 {
		c.reservation.ShrinkTo(c.reservation.Used() - n)
	}
}

func (c *call) stopWaiting() {
	if c.unpaid > 0 {
		c.router.waiting.give(c.unpaid)
		c.unpaid = 0
	}
}

func (c *call) release() {
	c.stopWaiting()
	c.reservation.Release()
}

func tooManyWaiting() *connect.Error {
	return refusal(connect.CodeResourceExhausted, "the server is busy: too many calls are waiting for a part of --memory; retry after a pause")
}

func tooLarge(limit int64) *connect.Error {
	return refusal(connect.CodeResourceExhausted, "a request may hold at most %s; send it in parts", strings.Replace(humanize.IBytes(uint64(limit)), ".0", "", 1))
}
