// Package api answers the services of counterd/v1.
//
// Handlers only translate: messages into calls on the engine and the counters,
// and their errors into codes. Package router guards them.
package api

import (
	"connectrpc.com/connect"

	"counterd/base/fault"
)

var codes = map[fault.Kind]connect.Code{
	fault.Internal:     connect.CodeInternal,
	fault.NotFound:     connect.CodeNotFound,
	fault.Invalid:      connect.CodeInvalidArgument,
	fault.Exists:       connect.CodeAlreadyExists,
	fault.OutOfRange:   connect.CodeOutOfRange,
	fault.Precondition: connect.CodeFailedPrecondition,
	fault.Limit:        connect.CodeResourceExhausted,
	fault.Unavailable:  connect.CodeUnavailable,
}

// Code returns the code under which a client sees a handler's error.
func Code(err error) connect.Code { return codes[fault.KindOf(err)] }

// textOrBytes returns a key that may come in the field name or in nameBytes.
func textOrBytes(name, text string, raw []byte) (string, error) {
	switch {
	case len(raw) == 0:
		return text, nil
	case text != "":
		return "", fault.Invalid.Errorf("set %s or %[1]sBytes, not both", name)
	}
	return asString(raw), nil
}
