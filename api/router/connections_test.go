package router

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
)

const unusedConnection = connectionMemory + extraForHTTP2

func TestIdleConnectionsMakeWayAndCallsDoNot(t *testing.T) {
	t.Parallel()
	const maxConnections = 32
	f := start(t, 10, time.Minute, func(r *Router) {
		r.connections.limit = maxConnections * unusedConnection
	})
	replies := make(chan error, 2)
	for _, http2 := range []bool{false, true} {
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetHTTP1(!http2)
		transport.Protocols.SetUnencryptedHTTP2(http2)
		defer transport.CloseIdleConnections()
		go func() {
			response, err := (&http.Client{Transport: transport}).Post(
				"http://"+f.address+"/counterd.v1.CounterService/GetCounter", "application/json", strings.NewReader(`{"table":"held"}`))
			if err == nil {
				_, err = io.ReadAll(response.Body)
				response.Body.Close()
			}
			replies <- err
		}()
		<-f.entered
	}
	var idle []net.Conn
	for range 2 * maxConnections {
		conn, err := net.Dial("tcp", f.address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		idle = append(idle, conn)
	}
	contains(t, f.call("/data", ""), "200")

	kept := maxConnections - 3 // beside the two calls and the page
	for i, conn := range idle {
		wait, want := 30*time.Second, io.EOF
		if i >= len(idle)-kept {
			wait, want = time.Millisecond, os.ErrDeadlineExceeded
		}
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("idle connection %d gives %v, want %v", i, err, want)
		}
	}
	close(f.release)
	if err := errors.Join(<-replies, <-replies); err != nil {
		t.Errorf("a call in progress gives %v", err)
	}
}

func TestIdleConnectionsGiveWayToALargeCall(t *testing.T) {
	t.Parallel()
	f := start(t, 10, time.Minute)
	const idle = 200
	for range idle {
		conn, err := net.Dial("tcp", f.address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	eventually(t, "they are charged", func() bool { return f.config.Budget.Used() == idle*unusedConnection })
	if err := f.config.Budget.Reserve().Grow(t.Context(), f.config.Budget.Largest()); err != nil {
		t.Error(err)
	}
}

func TestMoreCallersThanConnectionsAllSucceed(t *testing.T) {
	f := start(t, 100, time.Minute, func(r *Router) { r.connections.limit = 4 * unusedConnection })
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			for range 20 {
				if _, err := rpc.NewCounterServiceClient(client, "http://"+f.address).Increment(t.Context(), &v1.IncrementRequest{}); connect.CodeOf(err) != connect.CodeUnimplemented {
					t.Errorf("a call did not reach its handler: %v", err)
					return
				}
			}
		})
	}
	callers.Wait()
}
