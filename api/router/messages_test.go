package router

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/base/memory"
)

// mirror sends back the text that it is sent.
type mirror struct {
	rpc.UnimplementedCounterServiceHandler
	rpc.UnimplementedTableServiceHandler
}

func (mirror) Get(_ context.Context, request *v1.GetRequest) (*v1.GetResponse, error) {
	return &v1.GetResponse{Cells: []*v1.Cell{{Column: request.Row}}}, nil
}

func (mirror) Scan(_ context.Context, request *v1.ScanRequest, stream *connect.ServerStream[v1.ScanResponse]) (err error) {
	for _, text := range []string{request.StartRow, "between", request.StartRow} {
		err = stream.Send(&v1.ScanResponse{ResumeToken: text})
	}
	return err
}

// Track answers with what the call holds.
func (mirror) Track(ctx context.Context, request *v1.TrackRequest) (*v1.TrackResponse, error) {
	return &v1.TrackResponse{Received: int64(len(request.Events)), Counted: memory.From(ctx).Used()}, nil
}

func startMirror(t *testing.T) *fixture {
	return start(t, 100, time.Minute, func(r *Router) {
		r.Service(rpc.NewCounterServiceHandler(mirror{}, r.Options()))
		r.Service(rpc.NewTableServiceHandler(mirror{}, r.Options()))
	})
}

func TestMessagesOfAnySizeCrossEveryProtocol(t *testing.T) {
	f := startMirror(t)
	for _, client := range []*http.Client{{Transport: &http.Transport{}}, http2Client()} {
		defer client.CloseIdleConnections()
		for p, protocol := range []connect.ClientOption{connect.WithClientOptions(), connect.WithGRPC(), connect.WithGRPCWeb()} {
			for e, encoding := range []connect.ClientOption{connect.WithClientOptions(), connect.WithProtoJSON()} {
				tables := rpc.NewTableServiceClient(client, "http://"+f.address, protocol, encoding)
				for _, text := range []string{"", "a", strings.Repeat("plain text, and then \"é\"\n", 11_000)} {
					if reply, err := tables.Get(t.Context(), &v1.GetRequest{Row: text}); err != nil || reply.Cells[0].Column != text {
						t.Fatalf("protocol %d, encoding %d: %d bytes do not come back: %v", p, e, len(text), err)
					}
					stream, err := tables.Scan(t.Context(), &v1.ScanRequest{StartRow: text})
					if err != nil {
						t.Fatal(err)
					}
					var got string
					for stream.Receive() {
						got += stream.Msg().ResumeToken + "|"
					}
					if stream.Err() != nil || got != text+"|between|"+text+"|" {
						t.Fatalf("protocol %d, encoding %d: %d bytes do not come back in a stream: %v", p, e, len(text), stream.Err())
					}
				}
			}
		}
	}
}

func TestTheLargestTrackIsHeldOnce(t *testing.T) {
	f := startMirror(t)
	for encoding, body := range map[string]string{
		"json":  `{"events":[""` + strings.Repeat(`,"`+strings.Repeat(`\"abcdefgh`, 16)+`"`, 99_999) + `]}`,
		"proto": strings.Repeat("\x12\xa0\x01"+strings.Repeat("a", 160), 100_000),
	} {
		request := httptest.NewRequest(http.MethodPost, "http://localhost"+rpc.CounterServiceTrackProcedure, strings.NewReader(body))
		request.Header.Set("Content-Type", "application/"+encoding)
		recorder, reply := httptest.NewRecorder(), new(v1.TrackResponse)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f.ServeHTTP(recorder, request)
		runtime.ReadMemStats(&after)
		reader := requestReader{header: request.Header}
		if err := reader.codec().Decode(t.Context(), recorder.Body.Bytes(), reply); err != nil || reply.Received != 100_000 || reply.Counted > 20<<20 {
			t.Errorf("%s: %d events hold %d bytes: %v", encoding, reply.Received, reply.Counted, err)
		}
		// With the garbage of a buffer and a list that grow. A copy would add 16 MiB.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 40<<20 {
			t.Errorf("%s: %d MiB were allocated", encoding, allocated>>20)
		}
	}
}

func TestRequestsAreChargedAsTheyArrive(t *testing.T) {
	f := start(t, 10, time.Minute)
	reply := make([]byte, 500)
	n, _ := f.begin(t, get, "application/json", MaxRequestBytes+1, "").Read(reply)
	contains(t, string(reply[:n]), "at most 16 MiB")

	conn := f.begin(t, get, "application/json", MaxRequestBytes, "")
	eventually(t, "it has begun", func() bool { return f.reserved() > callMemory+firstBuffer })
	if f.reserved() > 2*(callMemory+firstBuffer) {
		t.Errorf("announcing a request reserves %d bytes", f.reserved())
	}
	if _, err := conn.Write(bytes.Repeat([]byte(" "), 3<<20)); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it is charged", func() bool { return f.reserved() > 3<<20 && f.reserved() < 6<<20 })
	conn.Close()
	eventually(t, "the bytes are given back", func() bool { return f.reserved() == 0 })
}

func TestCallsThatWaitForMemoryDoNotBlockTheirConnection(t *testing.T) {
	f := startMirror(t)
	conn, err := http2Client().Transport.(*http.Transport).NewClientConn(t.Context(), "http", f.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	counters := rpc.NewCounterServiceClient(oneConnection{conn}, "http://"+f.address, connect.WithGRPC())
	track := func(size int) error {
		_, err := counters.Track(t.Context(), &v1.TrackRequest{Events: []string{strings.Repeat("x", size)}})
		return err
	}
	release, most := f.hog(t), int(f.waiting.limit/streamWindow)
	var large sync.WaitGroup
	for range most {
		large.Go(func() {
			if err := track(2 << 20); err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "they wait", func() bool { return f.config.Budget.Waiting() == most })
	contains(t, fmt.Sprint(track(2<<20)), "too many calls are waiting")
	for range 20 {
		if err := track(100_000); err != nil || f.config.Budget.Waiting() != most {
			t.Fatalf("a small call gives %v, with %d waiting", err, f.config.Budget.Waiting())
		}
	}
	release()
	large.Wait()
}

func TestACallThatFindsTheBudgetFullWaits(t *testing.T) {
	f := start(t, 10, time.Minute)
	var small []*memory.Reservation
	for len(small) == 0 || small[len(small)-1].TryGrow(callMemory) == nil {
		small = append(small, f.config.Budget.Reserve())
	}
	reply := make(chan string)
	go func() { reply <- f.call(get, "{}") }()
	eventually(t, "it waits", func() bool { return f.config.Budget.Contended() && f.waiting.used.Load() > callMemory })
	for _, r := range small {
		r.Release()
	}
	contains(t, <-reply, "200")
	eventually(t, "all is given back", func() bool { return f.reserved()+f.waiting.used.Load() == 0 })
}

func TestBadFramingIsNamed(t *testing.T) {
	f := startMirror(t)
	for body, want := range map[string]string{
		enveloped(0, "{}")[:3]:                  "middle of a message",
		enveloped(0, "{}")[:6]:                  "middle of a message",
		enveloped(0, "{}") + enveloped(0, "{}"): "multiple messages",
		enveloped(1, gzipped("{}")):             "names gzip",
		enveloped(0, "{"):                       "invalid_argument",
		"\x00\x01\x00\x00\x01":                  "at most 16 MiB",
	} {
		contains(t, f.call(rpc.TableServiceScanProcedure, body, "Content-Type", "application/connect+json"), want)
	}
	contains(t, f.call(rpc.TableServiceGetProcedure+`?encoding=json&message={"row":"r"}`, ""), `"column":"r"`)
	contains(t, f.call(rpc.TableServiceGetProcedure+`?encoding=json`, ""), "missing message")
}

// Whatever a client uploads, the call holds just the memory of the message that it has read.
func FuzzUpload(f *testing.F) {
	f.Add([]byte(enveloped(1, gzipped(strings.Repeat("a", 90_000))) + enveloped(0, "b") + enveloped(1, "")))
	f.Add([]byte(enveloped(1, gzipped("a")+gzipped(""))[:40]))
	f.Fuzz(func(t *testing.T, sent []byte) {
		c := &call{router: new(Router), method: &method{stream: true, maxBytes: 1 << 20}, reservation: memory.NewBudget(testBudget).Reserve()}
		for r := (requestReader{call: c, body: bytes.NewReader(sent), gzip: true}); ; c.reservation.Release() {
			data, err := r.next(t.Context())
			if err != nil {
				return
			} else if c.reservation.Used() != int64(cap(data)) {
				t.Fatalf("a buffer of %d bytes is charged as %d", cap(data), c.reservation.Used())
			}
		}
	})
}
