package router

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
)

// BenchmarkCall is what the router and Connect add to a small call over HTTP/1, without the network.
func BenchmarkCall(b *testing.B) {
	r := start(b, 1, timeout).Router
	conn, _ := net.Pipe()
	message, _ := (&v1.GetCounterRequest{Table: "hits", Row: "20200224", Column: "pv:home"}).MarshalVT()
	body := bytes.NewReader(message)
	request := httptest.NewRequestWithContext(r.connections.add(b.Context(), conn), http.MethodPost, "http://localhost"+rpc.CounterServiceGetCounterProcedure, body)
	request.Body = io.NopCloser(body)
	request.Header = http.Header{"Content-Type": {"application/proto"}, "Connect-Protocol-Version": {"1"}, "User-Agent": {"connect-go"}}
	reply := httptest.NewRecorder()
	reply.Body = nil
	b.ReportAllocs()
	for b.Loop() {
		body.Reset(message)
		clear(reply.Header())
		r.connections.track(conn, http.StateActive)
		r.ServeHTTP(reply, request)
		r.connections.track(conn, http.StateIdle)
	}
	if reply.Code != http.StatusOK {
		b.Fatal("the status is", reply.Code)
	}
}
