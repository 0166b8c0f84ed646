package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/base/fault"
	"counterd/base/memory"
)

const (
	timeout = time.Second // which a busy machine must not take over a request
	// testBudget is a little more than a server has at the least --memory.
	testBudget = 34 << 20
)

// stub answers by the request's table name.
type stub struct {
	rpc.UnimplementedCounterServiceHandler
	rpc.UnimplementedTableServiceHandler
	entered, release chan struct{}
}

func (s *stub) GetCounter(_ context.Context, request *v1.GetCounterRequest) (*v1.GetCounterResponse, error) {
	switch request.Table {
	case "held":
		s.entered <- struct{}{}
		<-s.release
	case "quoted":
		return nil, fault.Limit.Errorf("row %q is too long", request.Row)
	case "broken":
		return nil, errors.New("open /secret/path")
	}
	return &v1.GetCounterResponse{Value: new(int64)}, nil
}

func (s *stub) Scan(ctx context.Context, request *v1.ScanRequest, stream *connect.ServerStream[v1.ScanResponse]) error {
	reply := &v1.ScanResponse{Rows: []*v1.Row{{Cells: make([]*v1.Cell, 10_000)}}}
	for err := stream.Send(&v1.ScanResponse{}); err == nil; err = stream.Send(reply) {
		switch request.Table {
		case "quiet":
			<-ctx.Done()
			return ctx.Err()
		case "slow":
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(timeout * 5 / 4):
			}
		}
	}
	return nil
}

type fixture struct {
	*Router
	*stub
	address string
	stop    func()
	done    chan struct{}
}

// start serves the stub. Each of more may add routes, or replace them.
func start(t testing.TB, maxCalls int, clientTimeout time.Duration, more ...func(*Router)) *fixture {
	f := &fixture{stub: &stub{entered: make(chan struct{}, 10), release: make(chan struct{})}, done: make(chan struct{})}
	f.Router = New(Config{
		MaxCalls: maxCalls, ClientTimeout: clientTimeout, Budget: memory.NewBudget(testBudget),
		Code:    func(error) connect.Code { return connect.CodeInternal },
		Corrupt: func() error { return nil },
		Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
	})
	f.Service(rpc.NewCounterServiceHandler(f.stub, f.Options()))
	f.Service(rpc.NewTableServiceHandler(f.stub, f.Options()))
	f.Handle("GET /data", Read, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, add := range more {
		add(f.Router)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	f.address, f.stop = listener.Addr().String(), cancel
	go func() {
		defer close(f.done)
		if err := f.Serve(ctx, listener, nil); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { cancel(); <-f.done })
	return f
}

// call posts JSON, or gets a page if there is none, and returns the status and the reply.
func (f *fixture) call(path, body string, headers ...string) string {
	request, _ := http.NewRequest(http.MethodPost, "http://"+f.address+path, strings.NewReader(body))
	if body == "" {
		request.Method = http.MethodGet
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(reply))
}

// begin sends a request that announces size bytes, and holds only body.
func (f *fixture) begin(t *testing.T, path, contentType string, size int, body string) net.Conn {
	conn, err := net.Dial("tcp", f.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", path, contentType, size, body)
	return conn
}

// reserved returns what calls hold of the budget.
func (r *Router) reserved() int64 { return r.config.Budget.Used() - r.connections.share.Used() }

// hog takes all the memory that large calls can have.
func (f *fixture) hog(t *testing.T) (release func()) {
	eventually(t, "earlier calls have ended", func() bool { return f.reserved() == 0 })
	all, rest := f.config.Budget.Reserve(), f.config.Budget.Reserve()
	if err := all.TryGrow(f.config.Budget.Largest() - 1<<20); err != nil {
		t.Fatal(err)
	}
	for rest.TryGrow(1<<10) == nil {
	}
	return func() { all.Release(); rest.Release() }
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %.300s, want %s", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func http2Client() *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: transport}
}

const get = rpc.CounterServiceGetCounterProcedure

func TestEveryMethodNamesItsRole(t *testing.T) {
	protoregistry.GlobalFiles.RangeFilesByPackage("counterd.v1", func(file protoreflect.FileDescriptor) bool {
		for s := range file.Services().Len() {
			methods := file.Services().Get(s).Methods()
			for m := range methods.Len() {
				if !proto.HasExtension(methods.Get(m).Options(), v1.E_Role) {
					t.Errorf("%s names no role", methods.Get(m).FullName())
				}
			}
		}
		return true
	})
}

func TestRoles(t *testing.T) {
	f := start(t, 10, time.Minute)
	tokens := Tokens{}
	tokens.Add("r", Read)
	tokens.Add("w", Write)
	tokens.Add("a", Admin)
	tokens.Add("a", Read)
	f.SetTokens(tokens)
	for path, want := range map[string][5]string{ // 501 is the stub's own answer
		"/data":                              {"401", "401", "200", "200", "200"},
		get:                                  {"401", "401", "200", "200", "200"},
		rpc.CounterServiceIncrementProcedure: {"401", "401", "403", "501", "501"},
		rpc.TableServiceDropTableProcedure:   {"401", "401", "403", "403", "501"},
		"/grpc.health.v1.Health/Check":       {"200", "200", "200", "200", "200"},
	} {
		body := "{}"
		if path == "/data" {
			body = ""
		}
		for i, header := range []string{"", "Bearer hunter2", "Bearer r", "bearer w", "Bearer a"} {
			if got := f.call(path, body, "Authorization", header); got[:3] != want[i] || strings.Contains(got, "hunter2") {
				t.Errorf("%s with %q: got %s, want %s", path, header, got, want[i])
			}
		}
	}
}

func TestWebPagesCannotUseAServerWithoutTokens(t *testing.T) {
	f := start(t, 10, time.Minute)
	contains(t, f.call(get, "{}", "Host", "localhost:1"), "200")
	contains(t, f.call(get, "{}", "Host", "[::1]:1"), "200")
	contains(t, f.call(get, "{}", "Host", "site.example"), "403")
	contains(t, f.call("/data", "", "Host", "localhost.site.example"), "403")
	contains(t, f.call(get, "{}", "Sec-Fetch-Site", "cross-site"), "403")
	contains(t, f.call(get, "{}", "Sec-Fetch-Site", "same-origin"), "200")
}

func TestJSONIsStrictAndErrorsAreDiscreet(t *testing.T) {
	f := start(t, 10, time.Minute)
	contains(t, strings.ReplaceAll(f.call(get, "{}"), " ", ""), `{"value":"0","found":false}`)
	contains(t, f.call(get, `{"tabel":"t"}`), `unknown field \"tabel\"`)
	contains(t, f.call(get, `{"tabel":"t"}`, "Content-Type", "application/json; charset=utf-8"), "invalid_argument")
	contains(t, f.call(get, "{}", "Content-Type", "application/x-www-form-urlencoded"), "Content-Type: application/json")
	contains(t, f.call("/counterd.v1.CounterService/Qeury", "{}"), `did you mean \"/counterd.v1.CounterService/Query`)
	long := strings.Repeat("x", 100_000)
	for body, end := range map[string]string{`{"` + long + `":1}`: `x\""}`, `{"table":"quoted","row":"` + long + `"}`: "is too long"} {
		if got := f.call(get, body); len(got) > 2*maxErrorBytes || !strings.Contains(got, end) {
			t.Errorf("an error of %d bytes ends in %s", len(got), got[len(got)-50:])
		}
	}
	if got := f.call(get, `{"table":"broken"}`); !strings.Contains(got, "internal") || strings.Contains(got, "secret") {
		t.Errorf("an internal error came as %s", got)
	}
}

func TestHarmfulShapesAreRefused(t *testing.T) {
	f := start(t, 10, time.Minute)
	batch, binary := rpc.CounterServiceBatchIncrementProcedure, []string{"Content-Type", "application/proto"}
	contains(t, f.call(batch, `{"increments":[`+strings.Repeat("{},", 500_000)+`{}]}`), "list items")
	contains(t, f.call(batch, strings.Repeat("\x0a\x00", 500_000), binary...), "list items")
	contains(t, f.call(batch, strings.Repeat("\x0a\x00", 399_000), binary...), "--memory leaves for one call")
	contains(t, f.call(batch, `{"increments":[`+strings.Repeat("{},", 190_000)+`{}]}`), "--memory leaves for one call")
	contains(t, f.call(batch, strings.Repeat("\x0a\x00", 100_000), binary...), "unimplemented")
	contains(t, f.call(get, `{"row":"`+strings.Repeat(`\"[{,`, 500_000)+`"}`), "200")

	value := structpb.NewNullValue()
	for range 5000 {
		value = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{value}})
	}
	deep, _ := (&v1.QueryRequest{Where: map[string]*structpb.Value{"a": value}}).MarshalVT()
	contains(t, f.call(rpc.CounterServiceQueryProcedure, string(deep), binary...), "nest at most")
}

func TestOverloadIsRefusedNotQueued(t *testing.T) {
	f := start(t, 2, time.Minute)
	replies := make(chan string)
	for range 2 {
		go func() { replies <- f.call(get, `{"table":"held"}`) }()
		<-f.entered
	}
	contains(t, f.call(get, "{}"), "resource_exhausted")
	contains(t, f.call("/grpc.health.v1.Health/Check", "{}"), "200")
	close(f.release)
	contains(t, <-replies, "200")
	contains(t, <-replies, "200")
	eventually(t, "there is room again", func() bool { return strings.HasPrefix(f.call(get, "{}"), "200") })
}

func TestStalledClientsAreDropped(t *testing.T) {
	t.Parallel()
	f := start(t, 10, timeout)
	silent, err := net.Dial("tcp", f.address)
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for _, conn := range []net.Conn{silent, f.begin(t, get, "application/json", 100, "{")} {
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("the connection stayed open: %v", err)
		}
	}
	for _, client := range []*http.Client{{Transport: &http.Transport{}}, http2Client()} {
		stream, err := rpc.NewTableServiceClient(client, "http://"+f.address).Scan(t.Context(), &v1.ScanRequest{})
		if err != nil || !stream.Receive() {
			t.Fatal(err, stream.Err())
		}
		eventually(t, "the unread stream is dropped", func() bool { return f.streams.used.Load() == 0 })
		stream.Close()
	}
}

func TestQuietStreamsLastUntilTheStop(t *testing.T) {
	t.Parallel()
	for _, client := range []*http.Client{{Transport: &http.Transport{}}, http2Client()} {
		f := start(t, 10, timeout)
		stream, err := rpc.NewTableServiceClient(client, "http://"+f.address).Scan(t.Context(), &v1.ScanRequest{Table: "slow"})
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if !stream.Receive() {
				t.Fatal(stream.Err())
			}
		}
		f.stop()
		for stream.Receive() {
		}
		if connect.CodeOf(stream.Err()) != connect.CodeUnavailable {
			t.Errorf("the stream ended with %v", stream.Err())
		}
		stream.Close()
		client.CloseIdleConnections()
	}
}

func TestStopWaitsForCalls(t *testing.T) {
	t.Parallel()
	f := start(t, 10, timeout)
	reply := make(chan string)
	go func() { reply <- f.call(get, `{"table":"held"}`) }()
	<-f.entered
	f.stop()
	select {
	case <-f.done:
		t.Error("Serve returned under a running handler")
	case <-time.After(timeout * 5 / 4):
	}
	close(f.release)
	contains(t, <-reply, "200")
}
