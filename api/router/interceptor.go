package router

import (
	"context"
	"errors"
	"io"
	"strings"

	"connectrpc.com/connect"

	"counterd/api/codec"
	"counterd/base/fault"
)

// maxErrorBytes bounds an error's text, which may quote a request.
const maxErrorBytes = 4 << 10

// Options must be given to the handler of every [Router.Service].
func (r *Router) Options() connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithInterceptors(interceptor{}),
		connect.WithCodec(callCodec("proto")), connect.WithCodec(callCodec("json")), connect.WithCodec(callCodec("json; charset=utf-8")),
	)
}

// callCodec stands in for Connect's codec of the same name, and leaves the work to the call.
type callCodec string

func (c callCodec) Name() string { return string(c) }

// Unmarshal is given only the empty message of a [requestReader].
func (callCodec) Unmarshal([]byte, any) error { return nil }

// Marshal is given only the status of a gRPC error.
func (callCodec) Marshal(message any) ([]byte, error) { return codec.Proto{}.Marshal(message) }

func (callCodec) MarshalAppend(dst []byte, message any) ([]byte, error) {
	return message.(*outgoing).encode(dst)
}

// interceptor has a call read and write its own messages. It also gives errors their codes, and counts them.
type interceptor struct{}

func (interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		c := ctx.Value(callKey{}).(*call)
		if err := c.request.receiveOnly(ctx, request.Any()); err != nil {
			return nil, c.failed(err)
		}
		response, err := next(ctx, request)
		if err != nil {
			return nil, c.failed(err)
		}
		return connect.NewResponse(c.outgoing(response.Any())), nil
	}
}

func (interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		c := ctx.Value(callKey{}).(*call)
		if err := next(ctx, &stream{StreamingHandlerConn: conn, ctx: ctx, call: c}); err != nil {
			return c.failed(err)
		}
		return nil
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// stream is a streaming call as its handler sees it.
type stream struct {
	connect.StreamingHandlerConn
	ctx      context.Context
	call     *call
	received bool
}

func (s *stream) Receive(message any) error {
	switch {
	case s.call.method.upload:
		return s.call.request.receiveNext(s.ctx, message)
	case s.received:
		return io.EOF
	}
	s.received = true
	return s.call.request.receiveOnly(s.ctx, message)
}

func (s *stream) Send(message any) error {
	return s.StreamingHandlerConn.Send(s.call.outgoing(message))
}

func (c *call) failed(err error) error {
	coded := c.classify(err)
	c.method.failures.WithLabelValues(coded.Code().String()).Inc()
	return coded
}

func (c *call) classify(err error) *connect.Error {
	if errors.Is(err, context.Canceled) && c.router.stopping.Err() != nil {
		return connect.NewError(connect.CodeUnavailable, ErrStopping)
	}
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		return coded
	}
	var code connect.Code
	switch {
	case errors.Is(err, context.Canceled):
		code = connect.CodeCanceled
	case errors.Is(err, context.DeadlineExceeded):
		code = connect.CodeDeadlineExceeded
	case fault.KindOf(err) == fault.Limit:
		code = connect.CodeResourceExhausted
	default:
		code = c.router.config.Code(err)
	}
	if code == connect.CodeInternal {
		if c.router.config.Corrupt() != nil {
			return refusal(connect.CodeDataLoss, "the store is corrupt; the server's log says what to do")
		}
		c.router.config.Log.Error("call failed", "method", c.method.path, "error", err)
		return refusal(code, "internal error; the server's log has the cause")
	}
	return refusal(code, "%s", clientText(err))
}

// clientText makes an error fit to send: short, and in UTF-8, which protobuf insists on.
func clientText(err error) string {
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes/2] + "…" + text[len(text)-maxErrorBytes/2:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
