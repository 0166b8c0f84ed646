package router

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/base/memory"
)

// echo answers with the size of the text that it was sent. While it has a
// request, it notes what the router has charged.
type echo struct {
	rpc.UnimplementedCounterServiceHandler
	rpc.UnimplementedFileServiceHandler
	charged chan int64
}

func (e *echo) measure(ctx context.Context, text string) int64 {
	e.charged <- memory.From(ctx).Used()
	return int64(len(text))
}

func (e *echo) GetCounter(ctx context.Context, request *v1.GetCounterRequest) (*v1.GetCounterResponse, error) {
	return &v1.GetCounterResponse{Value: new(e.measure(ctx, request.Row))}, nil
}

func (e *echo) ExportRollup(ctx context.Context, request *v1.ExportRollupRequest, stream *connect.ServerStream[v1.ExportRollupResponse]) error {
	return stream.Send(&v1.ExportRollupResponse{Rows: []*v1.ExportRow{{Missing: []int32{int32(e.measure(ctx, request.StartGroup))}}}})
}

func (e *echo) Import(ctx context.Context, upload *connect.ClientStream[v1.ImportRequest]) (*v1.ImportResponse, error) {
	var size int64
	for upload.Receive() {
		if text := upload.Msg().Stream; text != "" {
			size += e.measure(ctx, text)
		}
	}
	return &v1.ImportResponse{Outcome: &v1.TrackResponse{Received: size}}, upload.Err()
}

func startEcho(t *testing.T) (*fixture, *echo) {
	e := &echo{charged: make(chan int64, 10)}
	return start(t, 10, time.Minute, func(r *Router) {
		r.Handle("GET /metrics", Read, promhttp.HandlerFor(r.config.Metrics.(*prometheus.Registry), promhttp.HandlerOpts{}))
		r.Service(rpc.NewCounterServiceHandler(e, r.Options()))
		r.Service(rpc.NewFileServiceHandler(e, r.Options()))
	}), e
}

// plainReplies fails a call whose reply is compressed.
type plainReplies struct{ *http.Client }

func (c plainReplies) Do(request *http.Request) (*http.Response, error) {
	response, err := c.Client.Do(request)
	for _, header := range []string{"Content-Encoding", "Connect-Content-Encoding", "Grpc-Encoding"} {
		if err == nil && response.Header.Get(header) != "" {
			return nil, fmt.Errorf("the reply has the header %s", header)
		}
	}
	return response, err
}

// eachGzipCall visits each kind of call in each protocol. A call sends its text
// compressed, and returns the size that the handler saw.
func eachGzipCall(t *testing.T, f *fixture, visit func(t *testing.T, call func(text string) (int64, error))) {
	for protocol, option := range map[string]connect.ClientOption{
		"connect": connect.WithClientOptions(), "json": connect.WithProtoJSON(), "get": connect.WithHTTPGet(),
		"grpc": connect.WithGRPC(), "grpc-web": connect.WithGRPCWeb(),
	} {
		client := plainReplies{http2Client()}
		defer client.CloseIdleConnections()
		options := []connect.ClientOption{option, connect.WithSendGzip(), connect.WithCompressMinBytes(10)}
		if protocol == "get" { // Connect compresses only a URL that would be too long
			options = append(options, connect.WithHTTPGetMaxURLSize(40<<10, false))
		}
		counters, files := rpc.NewCounterServiceClient(client, "http://"+f.address, options...), rpc.NewFileServiceClient(client, "http://"+f.address, options...)
		calls := map[string]func(string) (int64, error){"unary": func(text string) (int64, error) {
			reply, err := counters.GetCounter(t.Context(), &v1.GetCounterRequest{Row: text})
			return reply.GetValue(), err
		}, "stream": func(text string) (int64, error) {
			stream, err := files.ExportRollup(t.Context(), &v1.ExportRollupRequest{StartGroup: text})
			if err != nil {
				return 0, err
			}
			defer stream.Close()
			if !stream.Receive() {
				return 0, stream.Err()
			}
			return int64(stream.Msg().Rows[0].Missing[0]), nil
		}, "upload": func(text string) (int64, error) {
			upload, err := files.Import(t.Context())
			if err != nil {
				return 0, err
			}
			// The short messages around it go uncompressed.
			for _, message := range []*v1.ImportRequest{{}, {Stream: text}, {Reader: "r"}} {
				_ = upload.Send(message) // the reply has the error
			}
			reply, err := upload.CloseAndReceive()
			return reply.GetOutcome().GetReceived(), err
		}}
		for kind, call := range calls {
			if kind == "unary" || protocol != "get" && protocol != "json" {
				t.Run(protocol+" "+kind, func(t *testing.T) {
					visit(t, call)
					eventually(t, "the bytes are given back", func() bool { return f.reserved() == 0 })
				})
			}
		}
	}
}

func TestGzipIsChargedAtItsUnpackedSize(t *testing.T) {
	f, e := startEcho(t)
	eachGzipCall(t, f, func(t *testing.T, call func(string) (int64, error)) {
		const large = 100_000
		for _, size := range []int64{1, 100, large} {
			if got, err := call(strings.Repeat("x", int(size))); err != nil || got != size {
				t.Fatalf("sent %d bytes, and %d came: %v", size, got, err)
			}
			charged := <-e.charged - callMemory
			if strings.HasSuffix(t.Name(), "upload") {
				charged -= streamWindow
			}
			if charged < size || charged > size+4<<10 {
				t.Errorf("%d bytes were charged as %d", size, charged)
			}
		}
	})
}

func TestGzipWaitsForMemory(t *testing.T) {
	f, e := startEcho(t)
	eachGzipCall(t, f, func(t *testing.T, call func(string) (int64, error)) {
		release, done := f.hog(t), make(chan error)
		go func() {
			_, err := call(strings.Repeat("x", 400_000))
			done <- err
		}()
		eventually(t, "it waits", f.config.Budget.Contended)
		release()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		<-e.charged
	})
}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return out.String()
}

func enveloped(flags byte, content string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(content)))) + content
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	f, _ := startEcho(t)
	mebibyte := gzipped(strings.Repeat(" ", 1<<20))
	// Whoever unpacked all of this would report the damage at its end.
	large := strings.Repeat(mebibyte, 17) + "this is not gzip"
	contains(t, f.call(get, large, "Content-Encoding", "gzip"), "at most 16 MiB")
	for _, path := range []string{rpc.FileServiceExportRollupProcedure, rpc.FileServiceImportProcedure} {
		contains(t, f.call(path, enveloped(1, large), "Content-Type", "application/connect+json", "Connect-Content-Encoding", "gzip"), "at most 16 MiB")
	}
	contains(t, f.call(get, strings.Repeat(mebibyte, 15)+gzipped(strings.Repeat(" ", 1<<20-2)+"{}"), "Content-Encoding", "gzip"), "200")

	for _, method := range []string{"GetCounter", "ExportRollup", "Import"} {
		eventually(t, "the refusal is counted once for "+method, func() bool {
			return strings.Contains(f.call("/metrics", ""), fmt.Sprintf(`{code="resource_exhausted",method=%q} 1`, method))
		})
	}
}

func TestBadCompressionIsNamed(t *testing.T) {
	f, _ := startEcho(t)
	whole := gzipped("{}")
	for _, body := range []string{`{"table":"plain"}`, whole[:len(whole)-1], whole[:10], whole + "x"} {
		contains(t, f.call(get, body, "Content-Encoding", "gzip"), "not valid gzip")
	}
	contains(t, f.call(get, "{}", "Content-Encoding", "br"), "supported encodings are gzip")
	contains(t, f.call(get+"?encoding=json&compression=gzip&message={}", ""), "base64")
}
