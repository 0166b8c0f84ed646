package router

import (
	"context"
	"errors"
	"strings"

	"connectrpc.com/connect"

	"counterd/api/codec"
)

// Options must be given to the handler of every [Router.Service].
func (r *Router) Options() connect.HandlerOption {
	return connect.WithConditionalHandlerOptions(func(spec connect.Spec) []connect.HandlerOption {
		call := &interceptor{router: r, path: spec.Procedure}
		options := []connect.HandlerOption{
			connect.WithInterceptors(call),
			connect.WithReadMaxBytes(MaxRequestBytes),
		}
		for _, c := range []appender{codec.Proto{}, codec.JSON{}, codec.JSON{Charset: true}} {
			options = append(options, connect.WithCodec(&decoder{c, call, spec.StreamType == connect.StreamTypeUnary}))
		}
		return options
	})
}

// interceptor gives one method's errors their codes, and counts them.
type interceptor struct {
	router *Router
	path   string
}

func (i *interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		if err != nil {
			return nil, i.failed(err)
		}
		return response, nil
	}
}

func (i *interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		if err := next(ctx, conn); err != nil {
			return i.failed(err)
		}
		return nil
	}
}

func (i *interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (i *interceptor) failed(err error) error {
	coded := i.classify(err)
	i.count(coded.Code())
	return coded
}

func (i *interceptor) count(code connect.Code) {
	i.router.methods[i.path].failures.WithLabelValues(code.String()).Inc()
}

func (i *interceptor) classify(err error) *connect.Error {
	if errors.Is(err, context.Canceled) && i.router.stopping.Err() != nil {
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
	default:
		code = i.router.config.Code(err)
	}
	if code == connect.CodeInternal {
		if i.router.config.Corrupt() != nil {
			return refusal(connect.CodeDataLoss, "the store is corrupt; the server's log says what to do")
		}
		i.router.config.Log.Error("call failed", "method", i.path, "error", err)
		return refusal(code, "internal error; the server's log has the cause")
	}
	// A message may quote a key, and protobuf refuses one that is not UTF-8.
	return refusal(code, "%s", strings.ToValidUTF8(err.Error(), "\uFFFD"))
}

// appender is a codec that can write into Connect's buffers.
type appender interface {
	connect.Codec
	MarshalAppend([]byte, any) ([]byte, error)
	CheckShape([]byte, any) error
}

// decoder guards a codec against requests of a harmful shape, and counts the
// malformed ones that never reach an interceptor.
type decoder struct {
	appender
	call *interceptor
	// early is whether Connect decodes the request before it runs interceptors.
	early bool
}

func (d *decoder) Unmarshal(data []byte, message any) error {
	err := d.CheckShape(data, message)
	if err == nil {
		err = d.appender.Unmarshal(data, message)
	}
	if err != nil && d.early {
		d.call.count(connect.CodeInvalidArgument)
	}
	return err
}
