package router

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"sync"

	"connectrpc.com/connect"
	"github.com/klauspost/compress/gzip"
)

// The router unpacks gzip requests itself. Connect's decompressor stays
// registered only so that replies and errors name gzip as accepted.

// gunzipMemory is the window and the tables of a decompressor.
const gunzipMemory = 48 << 10

var encodingHeaders = []struct{ sent, accepted string }{
	{"Content-Encoding", "Accept-Encoding"},
	{"Connect-Content-Encoding", "Connect-Accept-Encoding"},
	{"Grpc-Encoding", "Grpc-Accept-Encoding"},
}

// takeGzipHeaders reports whether a request is in gzip, and removes the headers that
// say so. It also removes those that offer to take a compressed reply: most
// clients send them unasked, and gzip costs more than most calls.
func takeGzipHeaders(header http.Header) (found bool) {
	for _, names := range encodingHeaders {
		delete(header, names.accepted)
		if sent := header[names.sent]; len(sent) > 0 && sent[0] == "gzip" {
			delete(header, names.sent)
			found = true
		}
	}
	return found
}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// gunzip unpacks a message, and stops at the first limit. It takes the compressed
// bytes whole, so that a slow client never holds a decompressor.
func (r *requestReader) gunzip(ctx context.Context, packed []byte) ([]byte, error) {
	if err := r.call.reserve(ctx, gunzipMemory, 0); err != nil {
		return nil, err
	}
	defer r.call.free(gunzipMemory)
	reader, source := gzipReaders.Get().(*gzip.Reader), bytes.NewReader(packed)
	defer gzipReaders.Put(reader)
	defer source.Reset(nil) // or the pool would keep packed alive

	if err := reader.Reset(source); err != nil {
		return nil, notGzip(err)
	}
	likely := int64(binary.LittleEndian.Uint32(packed[len(packed)-4:])) // gzip ends with the size of its last member
	return r.gather(ctx, func(_ context.Context, p []byte) (int, error) {
		n, err := reader.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = notGzip(err)
		}
		return n, err
	}, -1, likely)
}

func notGzip(err error) error {
	return refusal(connect.CodeInvalidArgument, "the request is not valid gzip: %v", err)
}
