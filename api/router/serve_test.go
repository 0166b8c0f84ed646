package router

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
)

// oneConnection sends every request on the same connection, as gRPC's clients do.
type oneConnection struct{ *http.ClientConn }

func (c oneConnection) Do(request *http.Request) (*http.Response, error) { return c.RoundTrip(request) }

func TestOneConnectionCarriesEveryCallAndStream(t *testing.T) {
	const maxCalls = 300 // over the 250 streams that net/http allows by default
	f := start(t, maxCalls, time.Minute)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := http2Client().Transport.(*http.Transport).NewClientConn(ctx, "http", f.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	counters := rpc.NewCounterServiceClient(oneConnection{conn}, "http://"+f.address)
	tables := rpc.NewTableServiceClient(oneConnection{conn}, "http://"+f.address)
	scan := func() error {
		stream, err := tables.Scan(ctx, &v1.ScanRequest{Table: "quiet"})
		if err == nil && !stream.Receive() {
			err = stream.Err()
		}
		return err
	}

	var calls sync.WaitGroup
	defer calls.Wait()
	defer close(f.release)
	for i := range maxCalls {
		if err := scan(); err != nil {
			t.Fatalf("stream %d: %v", i, err)
		}
		calls.Go(func() {
			if _, err := counters.GetCounter(ctx, &v1.GetCounterRequest{Table: "held"}); err != nil {
				t.Errorf("call %d: %v", i, err)
			}
		})
		select {
		case <-f.entered:
		case <-ctx.Done():
			t.Fatalf("call %d never arrived", i)
		}
	}
	_, err = counters.GetCounter(ctx, &v1.GetCounterRequest{})
	contains(t, fmt.Sprint(err), "its limit of 300 calls")
	contains(t, fmt.Sprint(scan()), "its limit of 300 calls")
}
