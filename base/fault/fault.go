// Package fault classifies the errors that a caller can act on, so that the
// API picks a status code without knowing which layer refused.
package fault

import (
	"errors"
	"fmt"
)

// Kind is the class of an error.
type Kind uint8

const (
	Internal     Kind = iota // not the caller's doing
	NotFound                 // no such table, stream or rollup
	Invalid                  // a malformed request, or an unknown family or counter
	Exists                   // the name is taken
	OutOfRange               // overflow, or a cursor off the end of the feed
	Precondition             // a cap, a cell that is not a counter, a table that takes no direct writes
	Limit                    // past a stated limit
	Unavailable              // try again later
)

type classified struct {
	kind Kind
	error
}

func (c classified) Unwrap() error { return c.error }

// Errorf is [fmt.Errorf] for an error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return classified{k, fmt.Errorf(format, args...)}
}

// KindOf returns the kind of err, or Internal if it has none.
func KindOf(err error) Kind {
	c, _ := errors.AsType[classified](err)
	return c.kind
}
