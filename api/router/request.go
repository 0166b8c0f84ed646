package router

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"counterd/api/codec"
	"counterd/base/fault"
	"counterd/base/memory"
)

const (
	// In gRPC, gRPC-Web and Connect streams, a byte of flags and a length precede each message.
	prefixSize     = 5
	compressedFlag = 1

	// firstBuffer is the most that a message is given before any of it has arrived.
	firstBuffer = 16 << 10
	// uploadPatience stretches ClientTimeout between the messages of an
	// upload, whose client may be reading a slow pipe.
	uploadPatience = 20
)

// requestReader reads and decodes a call's messages, in Connect's stead. Connect
// would copy each several times, and neither its buffers nor its codecs and
// decompressors know which call they work for, so they cannot charge it.
type requestReader struct {
	call   *call
	body   io.Reader
	header http.Header
	// length is that of the body, or -1. The message of a GET is in query instead.
	length int64
	query  url.Values
	// gzip is whether the client has said that it compresses.
	gzip bool
	// window is how much of the body net/http buffers while we do not read it.
	window int64

	// kept is the memory that an upload holds between messages, once the first has begun.
	kept int64
	// prefix is a field only to save an allocation.
	prefix [prefixSize]byte
	// faked is how many bytes Connect has been given.
	faked int
}

// takeOver leaves Connect a request that is plain, and has one empty message.
func (r *requestReader) takeOver(c *call, request *http.Request) {
	*r = requestReader{call: c, body: request.Body, header: request.Header, length: request.ContentLength, gzip: takeGzipHeaders(request.Header)}
	if request.ProtoMajor == 2 {
		r.window = streamWindow
	}
	if request.Method != http.MethodGet {
		request.Body = r
		return
	}
	r.query = request.URL.Query()
	rest, rewritten := request.URL.Query(), *request.URL
	if rest.Has("message") {
		rest.Set("message", "")
	}
	if r.gzip = rest.Get("compression") == "gzip"; r.gzip {
		rest.Del("compression")
	}
	rewritten.RawQuery = rest.Encode()
	request.URL = &rewritten
}

// Read gives Connect its empty message.
func (r *requestReader) Read(p []byte) (int, error) {
	if !r.enveloped() || r.faked == prefixSize {
		return 0, io.EOF
	}
	n := min(len(p), prefixSize-r.faked)
	clear(p[:n])
	r.faked += n
	return n, nil
}

// Close leaves the real body to net/http.
func (r *requestReader) Close() error { return nil }

// mediaType is valid once Connect has accepted the call, and has put its Content-Type in lower case.
func (r *requestReader) mediaType() string {
	if r.query != nil {
		return r.query.Get("encoding")
	}
	return r.header["Content-Type"][0]
}

// enveloped reports whether each message, in both directions, has a prefix.
func (r *requestReader) enveloped() bool {
	return r.call.method.stream || strings.HasPrefix(r.mediaType(), "application/grpc")
}

func (r *requestReader) codec() codec.Codec {
	if strings.Contains(r.mediaType(), "json") {
		return codec.JSON{}
	}
	return codec.Proto{}
}

// receiveOnly fills in the message of a call that must have exactly one.
func (r *requestReader) receiveOnly(ctx context.Context, message any) error {
	data, err := r.next(ctx)
	if errors.Is(err, io.EOF) {
		return refusal(connect.CodeUnimplemented, "unary request has zero messages") // the code is gRPC's choice
	} else if err != nil {
		return err
	}
	if r.enveloped() {
		if err := r.readPrefix(ctx); err == nil {
			return refusal(connect.CodeUnimplemented, "unary request has multiple messages")
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return r.decode(ctx, data, message)
}

// KeepMessage hands over the memory of an upload's latest message, with all that the handler has
// reserved since. The caller must Release it. Otherwise it is given back at the next Receive.
func KeepMessage(ctx context.Context) *memory.Reservation {
	c := ctx.Value(callKey{}).(*call)
	return c.reservation.Split(c.reservation.Used() - c.request.kept)
}

// receiveNext fills in an upload's next message, or returns io.EOF.
func (r *requestReader) receiveNext(ctx context.Context, message any) error {
	if r.kept == 0 {
		// The client goes on sending while the handler is at work.
		if err := r.call.reserve(ctx, min(r.window, r.call.method.maxBytes), r.window); err != nil {
			return err
		}
		r.kept = r.call.reservation.Used()
	}
	r.call.reservation.ShrinkTo(r.kept)
	data, err := r.next(ctx)
	if err != nil {
		return err
	}
	return r.decode(ctx, data, message)
}

func (r *requestReader) decode(ctx context.Context, data []byte, message any) error {
	if len(data) == 0 && r.enveloped() {
		return nil
	}
	err := r.codec().Decode(ctx, data, message.(proto.Message))
	if err != nil && fault.KindOf(err) != fault.Limit && ctx.Err() == nil {
		return refusal(connect.CodeInvalidArgument, "unmarshal message: %s", clientText(err))
	}
	return err
}

// next returns the next message, unpacked. Its memory stays reserved.
func (r *requestReader) next(ctx context.Context) (data []byte, err error) {
	packed := r.gzip
	switch {
	case r.query != nil:
		data, err = r.fromQuery(ctx)
	case r.enveloped():
		data, packed, err = r.fromEnvelope(ctx)
	default:
		data, err = r.gather(ctx, r.readBody, r.length, r.length)
	}
	if err != nil || !packed || len(data) == 0 {
		return data, err
	}
	defer r.call.free(int64(cap(data)))
	return r.gunzip(ctx, data)
}

func (r *requestReader) fromQuery(ctx context.Context) ([]byte, error) {
	text := r.query.Get("message")
	if err := r.call.reserve(ctx, int64(len(text)), 0); err != nil {
		return nil, err
	}
	if !r.gzip && r.query.Get("base64") != "1" {
		return append(make([]byte, 0, len(text)), text...), nil
	}
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil, refusal(connect.CodeInvalidArgument, "a binary or compressed message must be in URL-safe base64: %v", err)
	}
	return data, nil
}

func (r *requestReader) fromEnvelope(ctx context.Context) (data []byte, packed bool, err error) {
	if err := r.readPrefix(ctx); err != nil {
		return nil, false, err
	}
	flags, size := r.prefix[0], int64(binary.BigEndian.Uint32(r.prefix[1:]))
	if packed = flags == compressedFlag && r.gzip; flags != 0 && !packed {
		return nil, false, refusal(connect.CodeInvalidArgument, "a message has the flags %#x; only 0x1 is known, and needs a header that names gzip", flags)
	}
	data, err = r.gather(ctx, r.readBody, size, size)
	return data, packed, err
}

// readPrefix returns io.EOF if the body ends before it.
func (r *requestReader) readPrefix(ctx context.Context) error {
	for got := 0; got < prefixSize; {
		n, err := r.readBody(ctx, r.prefix[got:])
		switch got += n; {
		case err == nil || got == prefixSize:
		case got > 0 && errors.Is(err, io.EOF):
			return cutShort()
		default:
			return err
		}
	}
	return nil
}

// gather reads one message into one buffer. Its size is exact, or -1 to read to the
// end, in which case likely may be a guess at it. Memory is reserved as the bytes
// arrive, so that a client cannot hold it by announcing a message that it never sends.
func (r *requestReader) gather(ctx context.Context, read func(context.Context, []byte) (int, error), exact, likely int64) ([]byte, error) {
	limit := r.call.method.maxBytes
	switch {
	case exact > limit:
		return nil, tooLarge(limit)
	case exact == 0:
		return nil, r.call.reserve(ctx, 0, 0)
	case exact < 0:
		likely++ // leaves room for the read that finds the end
	}
	var data []byte
	for {
		if len(data) == cap(data) {
			size, unread := nextCapacity(int64(len(data)), likely, limit+1), r.window
			if exact > 0 {
				unread = min(unread, exact-int64(len(data)))
			}
			if err := r.call.reserve(ctx, size, unread); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
			r.call.free(int64(len(data)))
		}
		n, err := read(ctx, data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch ended := errors.Is(err, io.EOF); {
		case int64(len(data)) > limit:
			return nil, tooLarge(limit)
		case int64(len(data)) == exact, ended && exact < 0:
			return data, nil
		case ended:
			return nil, cutShort()
		case err != nil:
			return nil, err
		}
	}
}

// nextCapacity returns the size of the buffer that follows a full one. Towards a
// likely size it grows fourfold, so that the last copy needs only a quarter extra.
func nextCapacity(full, likely, limit int64) int64 {
	if likely <= full || likely > limit {
		if size := max(2*full, 1<<10); size < limit-1 {
			return size
		}
		return limit
	}
	size := likely
	for size > firstBuffer && size/4 > full {
		size /= 4
	}
	return size
}

func (r *requestReader) readBody(ctx context.Context, p []byte) (int, error) {
	if r.call.method.upload {
		// The clock runs only while we wait for the client, not while it waits for us.
		r.setDeadline(time.Now().Add(uploadPatience * r.call.router.config.ClientTimeout))
		defer r.setDeadline(time.Time{})
	}
	n, err := r.body.Read(p)
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, refusal(connect.CodeDeadlineExceeded, "the request did not arrive within --client-timeout")
	case ctx.Err() != nil:
		return n, ctx.Err()
	}
	return n, refusal(connect.CodeCanceled, "read the request: %v", err)
}

func (r *requestReader) setDeadline(deadline time.Time) {
	_ = http.NewResponseController(r.call.reply.ResponseWriter).SetReadDeadline(deadline) // the read reports a closed connection
}

func cutShort() error {
	return refusal(connect.CodeInvalidArgument, "the request ends in the middle of a message")
}
