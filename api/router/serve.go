package router

import (
	"context"
	"crypto/tls"
	"log/slog"
	"math"
	"net"
	"net/http"
	"slices"
	"time"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"
)

const (
	// stopGrace is how long calls in progress get to finish.
	stopGrace = 10 * time.Second
	// idleTimeout outlasts that of common clients, so that they close first.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// streamWindow is how much of a request an HTTP/2 client may send before we read it.
	streamWindow = 1 << 20
	// maxFrameBytes is HTTP/2's least. A connection keeps a buffer of the largest frame that it has read.
	maxFrameBytes = 16 << 10
)

// Serve answers on listener, with TLS unless that is nil, until ctx is done.
// When it returns no handler is running, and none will.
func (r *Router) Serve(ctx context.Context, listener net.Listener, tlsConfig *tls.Config) error {
	go r.connections.giveWay(r.stopping)
	server := &http.Server{
		ConnContext:    r.connections.add,
		ConnState:      r.connections.track,
		Handler:        r,
		TLSConfig:      tlsConfig,
		ReadTimeout:    r.config.ClientTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		Protocols:      new(http.Protocols),
		HTTP2: &http.HTTP2Config{
			WriteByteTimeout: r.config.ClientTimeout,
			// One connection may carry every call and every stream. It has room for
			// more, which are refused: at this limit a client would queue them unseen.
			MaxConcurrentStreams:      3 * r.config.MaxCalls,
			MaxReadFrameSize:          maxFrameBytes,
			MaxReceiveBufferPerStream: streamWindow,
			// Calls that wait for memory leave their requests unread, which must not block the connection's other calls.
			MaxReceiveBufferPerConnection: int(min(r.waiting.limit+streamWindow, math.MaxInt32)),
		},
		// It reports what clients do wrong, such as failed handshakes, and panics.
		ErrorLog: slog.NewLogLogger(r.config.Log.Handler(), slog.LevelWarn),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	failed := make(chan error, 1)
	go func() {
		if tlsConfig != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	r.stop()
	grace, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		r.config.Log.Warn("dropping the calls that are still in progress")
		_ = server.Close()
	}
	r.serving.Lock() // for good
	return err
}

// health answers gRPC health checks.
type health struct{ router *Router }

func (h health) Check(_ context.Context, request *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	switch {
	case request.Service != "" && !slices.Contains(h.router.services, request.Service):
		return nil, refusal(connect.CodeNotFound, "unknown service %q", request.Service)
	case !h.router.Ready():
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	}
	return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
}
