package wire

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A connection carries one request at a time, so one id serves for all.
	correlationID = 0x636e7472
	// maxPlainResponse bounds the responses that hold no records.
	maxPlainResponse = 16 << 20
	// readStep is how much of a response must arrive within the timeout.
	readStep = 256 << 10
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// exchange borrows one of the transport's connections for a request of any kind and version.
type exchange struct {
	call
	ctx      context.Context
	memory   *allowances
	timeout  time.Duration
	watchdog *time.Timer // cancels ctx

	// running is held by the connection's goroutine, which outlives a cancelled
	// RoundTrip. Its buffer may be reused only once it has let go.
	running sync.Mutex
	held    *buffer
	body    []byte
}

func (c *Client) roundTrip(ctx context.Context, l *link, call call) (kmsg.Response, *buffer, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.life, func() { cancel(context.Cause(l.life)) })()
	x := &exchange{call: call, ctx: ctx, memory: c.memory, timeout: c.options.Timeout}
	x.watchdog = time.AfterFunc(x.timeout+call.wait, func() { cancel(fmt.Errorf("no answer within %s", x.timeout)) })
	defer x.watchdog.Stop()

	_, err := l.transport.RoundTrip(ctx, l.addr, x)
	if err != nil { // closing the socket hides why it was closed
		err = cmp.Or(context.Cause(ctx), context.Cause(l.life), err)
	}
	x.running.Lock()
	defer x.running.Unlock()
	response := call.request.ResponseKind()
	if err == nil {
		err = x.parse(response)
	}
	if err != nil {
		x.held.release()
		return nil, nil, err
	}
	return response, x.held, nil
}

func (x *exchange) parse(response kmsg.Response) error {
	header := kbin.Reader{Src: x.body}
	if response.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if err := response.ReadFrom(header.Src); err != nil {
		return fmt.Errorf("read its %s response: %w", kmsg.NameForKey(response.Key()), err)
	}
	return nil
}

func (x *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(x.request.Key()) }

func (x *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange fails only if the connection is no longer usable, since the
// transport then closes it. Kafka's error codes stay inside the response.
func (x *exchange) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	x.running.Lock()
	defer x.running.Unlock()
	if err := x.ctx.Err(); err != nil {
		return nil, err
	}
	// The transport passes no cancellation on to the socket.
	keep := context.AfterFunc(x.ctx, func() { rw.(net.Conn).Close() })
	err := x.talk(rw)
	if !keep() {
		return nil, x.ctx.Err()
	}
	return x, err
}

func (x *exchange) talk(conn io.ReadWriter) (err error) {
	if _, err := conn.Write(formatter.AppendRequest(nil, x.request, correlationID)); err != nil {
		return err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(head[:])) - 4
	switch {
	case size < 0 || binary.BigEndian.Uint32(head[4:]) != correlationID:
		return fmt.Errorf("its answer begins %x, which is not Kafka's protocol", head)
	case x.budgeted:
		// Memory is claimed only now, so a waiting fetch holds none. The wait for it is not the broker's fault.
		x.watchdog.Stop()
		if x.held, err = x.memory.buffer(x.ctx, size); err != nil {
			return err
		}
		x.body = x.held.bytes[:size]
	case size > maxPlainResponse:
		return fmt.Errorf("its answer of %d bytes is over the limit of %d", size, maxPlainResponse)
	default:
		x.body = make([]byte, size)
	}
	for rest := x.body; len(rest) > 0; {
		x.watchdog.Reset(x.timeout)
		n, err := io.ReadAtLeast(conn, rest, min(len(rest), readStep))
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}
