package router

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"counterd/base/memory"
)

// What an open connection takes in stacks and buffers, as measured after a large request.
const (
	connectionMemory = 20 << 10
	extraForTLS      = 42 << 10
	extraForHTTP2    = 28 << 10
)

// longIdle is how long a connection should have been idle before it is closed.
// Closing one that its client is about to use fails that client's call.
const longIdle = time.Second

// connections charges the budget for the open connections, and keeps them within
// a part of it. The one that has been idle for longest makes way for a new one, so
// clients that only hold connections lock nobody out.
type connections struct {
	share *memory.Share
	limit int64
	// crowded is set while a new connection waits for room.
	crowded atomic.Bool

	mu   sync.Mutex
	open map[net.Conn]*connection
	idle list.List // of *connection, the longest idle first
}

type connection struct {
	net.Conn
	memory    int64
	idleSince time.Time
	place     *list.Element // in idle, or nil
	// used is set by its first request, which shows its protocol.
	used atomic.Bool
}

type connectionKey struct{}

func newConnections(budget *memory.Budget) *connections {
	return &connections{share: budget.Share(0), limit: budget.Size() * 5 / 8, open: map[net.Conn]*connection{}}
}

// plain returns the connection beneath any TLS. Closing that never waits for the client.
func plain(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

// add is an [http.Server.ConnContext]. While it waits for room, further connections wait in the kernel.
func (c *connections) add(ctx context.Context, conn net.Conn) context.Context {
	added := &connection{Conn: plain(conn), memory: connectionMemory + extraForHTTP2}
	if added.Conn != conn {
		added.memory += extraForTLS
	}
	for start := time.Now(); !c.makeRoom(added.memory) && time.Since(start) < longIdle; time.Sleep(time.Millisecond) {
		c.crowded.Store(true)
	}
	c.crowded.Store(false)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[added.Conn] = added
	c.setIdle(added, true)
	c.share.Add(added.memory)
	c.closeIdle(c.limit, time.Now()) // the new one, if all others are busy
	return context.WithValue(ctx, connectionKey{}, added)
}

func (c *connections) makeRoom(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeIdle(c.limit-size, time.Now().Add(-longIdle))
	return c.share.Used()+size <= c.limit
}

// noteRequest corrects the charge for a connection that turns out to be HTTP/1. If others
// are waiting for room, it tells the client to close this one, which fails no call.
func (c *connections) noteRequest(w http.ResponseWriter, request *http.Request) {
	if c.crowded.Load() {
		w.Header().Set("Connection", "close")
	}
	conn, _ := request.Context().Value(connectionKey{}).(*connection)
	if request.ProtoMajor == 2 || conn == nil || conn.used.Swap(true) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[conn.Conn] != nil {
		conn.memory -= extraForHTTP2
		c.share.Add(-extraForHTTP2)
	}
}

// track is an [http.Server.ConnState].
func (c *connections) track(netConn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch conn := c.open[plain(netConn)]; {
	case conn == nil:
	case state == http.StateClosed || state == http.StateHijacked:
		c.forget(conn)
	default:
		c.setIdle(conn, state != http.StateActive)
	}
}

// giveWay closes idle connections whenever calls are waiting for memory, until ctx is done.
func (c *connections) giveWay(ctx context.Context) {
	for ticks := time.Tick(longIdle / 4); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			if budget := c.share.Budget(); budget.Contended() {
				c.mu.Lock()
				c.closeIdle(budget.Size()/64, now.Add(-longIdle))
				c.mu.Unlock()
			}
		}
	}
}

// The caller of the methods below holds mu.

// closeIdle closes connections that have been idle since a time or longer, until all take no more than limit.
func (c *connections) closeIdle(limit int64, since time.Time) {
	for c.share.Used() > limit && c.idle.Len() > 0 {
		conn := c.idle.Front().Value.(*connection)
		if conn.idleSince.After(since) {
			return
		}
		c.forget(conn)
		_ = conn.Close() // its client may have gone already
	}
}

func (c *connections) setIdle(conn *connection, idle bool) {
	if conn.place != nil {
		c.idle.Remove(conn.place)
	}
	if conn.place = nil; idle {
		conn.place, conn.idleSince = c.idle.PushBack(conn), time.Now()
	}
}

func (c *connections) forget(conn *connection) {
	c.setIdle(conn, false)
	delete(c.open, conn.Conn)
	c.share.Add(-conn.memory)
}
