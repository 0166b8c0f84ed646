// Package kafka reads a stream's topics into an [ingest.Sink], each committed
// record exactly once.
//
// A partition's [Position] goes to the sink with its records, and is the only
// state there is. A [Reader] rides out outages and leader changes, records any
// offsets that Kafka dropped before they were read, and stops rather than guess
// when the log is no longer the one that it was reading. Clients and Readers
// may be shared between goroutines.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"counterd/base/memory"
	"counterd/ingest/kafka/wire"
)

// DefaultMemory is the limit on memory of a [Config] that names none.
const DefaultMemory = 64 << 20

// ErrLogin reports that a broker refused the user name or the password.
var ErrLogin = wire.ErrLogin

// Config says how to reach a cluster.
type Config struct {
	Brokers []string
	TLS     *tls.Config // nil for plain text
	SASL    *SASL
	// Memory bounds, in bytes, the responses and decoded records of all the
	// client's readers and replays. It is at least 8 MiB. One batch may take a
	// quarter of it as stored, rounded down to a power of two, and the rest decoded.
	Memory int64
	// Share is the budget from which that memory is taken, for as long as it is in use. It may be nil.
	Share  *memory.Share
	Logger *slog.Logger // slog.Default if nil

	// tick is how often a reader refreshes metadata. Its other delays are derived from it.
	tick time.Duration
}

// SASL is a login.
type SASL struct {
	Mechanism          string // PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512
	Username, Password string
}

// Client holds the connections and the memory that its readers share.
type Client struct {
	wire  *wire.Client
	seeds []string
	log   *slog.Logger
	tick  time.Duration
}

// NewClient checks the config. It does not connect, so it works while the brokers are down.
func NewClient(config Config) (*Client, error) {
	if len(config.Brokers) == 0 {
		return nil, errors.New("no Kafka brokers are given: set kafka.brokers or --brokers")
	}
	mechanism, err := config.SASL.mechanism()
	if err != nil {
		return nil, err
	}
	return &Client{
		wire: wire.NewClient(wire.Options{
			Seeds: config.Brokers, TLS: config.TLS, SASL: mechanism,
			Memory: cmp.Or(config.Memory, DefaultMemory), Share: config.Share, Timeout: 10 * time.Second,
		}),
		seeds: config.Brokers,
		log:   cmp.Or(config.Logger, slog.Default()),
		tick:  cmp.Or(config.tick, time.Second),
	}, nil
}

// Close closes the connections. End the readers first.
func (c *Client) Close() { c.wire.Close() }

func (s *SASL) mechanism() (sasl.Mechanism, error) {
	if s == nil {
		return nil, nil
	}
	if s.Mechanism == "PLAIN" {
		return plain.Mechanism{Username: s.Username, Password: s.Password}, nil
	}
	for _, algorithm := range []scram.Algorithm{scram.SHA256, scram.SHA512} {
		if s.Mechanism == algorithm.Name() {
			mechanism, err := scram.Mechanism(algorithm, s.Username, s.Password)
			if err != nil { // its text quotes the password
				return nil, errors.New("the SASL user name or password holds a character that SCRAM does not allow")
			}
			return mechanism, nil
		}
	}
	return nil, fmt.Errorf("SASL mechanism %q is not PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", s.Mechanism)
}

// backoff is how long to wait after that many failures in a row.
func (c *Client) backoff(failures int) time.Duration {
	delay := min(c.tick/64<<min(failures, 8), 3*c.tick)
	return delay/2 + rand.N(delay/2)
}

// sleep reports whether ctx is still live afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
