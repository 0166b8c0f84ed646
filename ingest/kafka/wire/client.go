// Package wire speaks Kafka's protocol over kafka-go's connections, and decodes
// what a fetch returns.
//
// It hands over only committed records whose checksums hold, never skips one
// silently, and keeps responses and decoded records within one memory budget.
// It keeps no position, honours quotas, and retries only a request whose connection
// the broker had closed. A Client may be shared between goroutines.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"

	"counterd/base/memory"
)

const clientID = "counterd"

// errUnsupported reports that the broker supports none of our versions of a request.
var errUnsupported = errors.New("it offers no version")

// Options say how to reach a cluster.
type Options struct {
	Seeds []string
	TLS   *tls.Config
	SASL  sasl.Mechanism
	// Memory limits what the client takes from Share. With a nil Share it has a budget of its own.
	Memory int64
	Share  *memory.Share
	// Timeout is how long a broker may stay silent, beyond a fetch's own wait.
	Timeout time.Duration
}

// Client sends requests to the brokers of one cluster.
type Client struct {
	options Options
	memory  *allowances
	life    context.Context
	close   context.CancelFunc
	dials   atomic.Uint64

	mu         sync.Mutex
	links      map[route]*link
	members    []string // the brokers that the cluster last listed
	lastBroker string   // the broker that last described the cluster
}

// NewClient returns a client that connects when it is first used.
func NewClient(options Options) *Client {
	c := &Client{options: options, memory: newAllowances(options.Share, options.Memory), links: map[route]*link{}}
	c.life, c.close = context.WithCancel(context.Background())
	return c
}

// Close closes every connection.
func (c *Client) Close() { c.close() }

// Dials counts the connections made. While it stands still, each address leads to the same broker.
func (c *Client) Dials() uint64 { return c.dials.Load() }

// route is the key of a link. Fetches have their own link, so that the lag can be read while a quota throttles them.
type route struct {
	addr    string
	fetches bool
}

// link is a pool of connections to one address.
//
// A transport can route by broker id, but from a table that it refreshes only
// every few seconds, and it then reports any failure as "Broker Not Available".
// With a transport for each address, requests follow our own metadata at once
// and a refused password arrives as such.
type link struct {
	addr      net.Addr
	transport *kafka.Transport
	login     login
	throttle  *throttle // passes to the link that replaces this one
	dials     *atomic.Uint64
	life      context.Context
	close     context.CancelCauseFunc
	versions  *kmsg.ApiVersionsResponse // guarded by Client.mu
}

func (c *Client) link(to route) (*link, *kmsg.ApiVersionsResponse) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.links[to]
	if old != nil && old.life.Err() == nil {
		return old, old.versions
	}
	l := &link{addr: kafka.TCP(to.addr), dials: &c.dials, throttle: new(throttle)}
	if old != nil {
		l.throttle = old.throttle
	}
	l.life, l.close = context.WithCancelCause(c.life)
	l.transport = &kafka.Transport{
		Dial:           l.dial,
		DialTimeout:    c.options.Timeout,
		ClientID:       clientID,
		TLS:            c.options.TLS,
		Context:        l.life,
		MetadataTopics: []string{}, // nil would fetch every topic of the cluster
		MetadataTTL:    time.Hour,  // its cache is never read
	}
	if l.login.Mechanism = c.options.SASL; c.options.SASL != nil {
		l.transport.SASL = &l.login
	}
	context.AfterFunc(l.life, l.transport.CloseIdleConnections)
	c.links[to] = l
	return l, nil
}

// dial ties a connection to its link. The transport sets no deadline on a SASL
// handshake, so nothing else would end one that gets no answer.
func (l *link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	l.dials.Add(1)
	return &linkConn{conn, context.AfterFunc(l.life, func() { conn.Close() })}, nil
}

type linkConn struct {
	net.Conn
	untie func() bool
}

func (c *linkConn) Close() error {
	c.untie()
	return c.Conn.Close()
}

// call is a request, and the versions of it that our code understands.
type call struct {
	request        kmsg.Request
	oldest, newest int16
	wait           time.Duration // how long the broker may hold it
	budgeted       bool          // its response is charged to the memory budget
}

// send returns the broker's response and, for a budgeted call, the buffer that it points into.
func (c *Client) send(ctx context.Context, addr string, call call) (kmsg.Response, *buffer, error) {
	for retried := false; ; retried = true {
		l, versions := c.link(route{addr, call.budgeted})
		response, held, err := c.sendOn(ctx, l, versions, call)
		if err == nil {
			l.throttle.observe(response)
			return response, held, nil
		}
		if ctx.Err() != nil {
			return nil, nil, context.Cause(ctx)
		}
		if !errors.Is(err, ErrTooLarge) && !errors.Is(err, errUnsupported) {
			// The broker's other connections are as likely to be dead, and it may come back as another version.
			l.close(err)
		}
		// A healthy broker hangs up on a connection whose SASL session has expired (KIP-368).
		// All our requests can be repeated, so only a new link's failure counts.
		if retried || versions == nil || !hungUp(err) {
			return nil, nil, fmt.Errorf("broker %s: %w", addr, l.login.explain(err))
		}
	}
}

func (c *Client) sendOn(ctx context.Context, l *link, versions *kmsg.ApiVersionsResponse, next call) (kmsg.Response, *buffer, error) {
	if err := l.throttle.wait(ctx); err != nil {
		return nil, nil, err
	}
	if versions == nil {
		// The transport asks too, but reports no version above those that kafka-go knows.
		response, _, err := c.roundTrip(ctx, l, call{request: kmsg.NewPtrApiVersionsRequest()})
		if err != nil {
			return nil, nil, err
		}
		versions = response.(*kmsg.ApiVersionsResponse)
		c.mu.Lock()
		l.versions = versions
		c.mu.Unlock()
	}
	for _, offered := range versions.ApiKeys {
		version := min(offered.MaxVersion, next.newest)
		if offered.ApiKey == next.request.Key() && version >= max(offered.MinVersion, next.oldest) {
			next.request.SetVersion(version)
			return c.roundTrip(ctx, l, next)
		}
	}
	return nil, nil, fmt.Errorf("%w of %s from %d to %d",
		errUnsupported, kmsg.NameForKey(next.request.Key()), next.oldest, next.newest)
}
