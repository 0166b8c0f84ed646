package engine

import (
	"bytes"
)

// layered is an iterator over stored cells with pending ones merged in.
type layered struct {
	iterator
	walk       *segmentWalk
	start, end []byte

	// step is 1 or -1 by the last move, and zero before the first.
	step int
	// onStored and onPending say which of the two has the current key; the other is beyond it.
	onStored, onPending bool
	// sought, if not empty, is the key of the last forward seek. No pending cell lies
	// between it and walk.key, so a seek into that gap need not move the walk.
	sought  []byte
	scratch []byte
	merger  cellMerger
}

func (l *layered) SetBounds(start, end []byte) {
	l.iterator.SetBounds(start, end)
	l.start, l.end = append(l.start[:0], start...), append(l.end[:0], end...)
	l.step, l.onStored, l.onPending = 0, false, false
}

func (l *layered) First() bool { return l.SeekGE(l.start) }
func (l *layered) Last() bool  { return l.SeekLT(l.end) }

func (l *layered) SeekGE(key []byte) bool {
	if bytes.Compare(key, l.start) < 0 {
		key = l.start
	}
	// A series seeks through many old buckets before it reaches a pending one.
	if len(l.sought) == 0 || bytes.Compare(key, l.sought) < 0 || l.walk.key != nil && bytes.Compare(key, l.walk.key) > 0 {
		l.walk.seek(key, 1)
		l.sought = append(l.sought[:0], key...)
	}
	l.step = 1
	return l.settle(l.iterator.SeekGE(key))
}

func (l *layered) SeekLT(key []byte) bool {
	if bytes.Compare(key, l.end) > 0 {
		key = l.end
	}
	l.walk.seek(key, -1)
	l.step, l.sought = -1, l.sought[:0]
	return l.settle(l.iterator.SeekLT(key))
}

func (l *layered) Next() bool {
	switch {
	case l.step > 0:
		return l.advance()
	case !l.onStored && !l.onPending:
		return l.First()
	}
	l.scratch = append(append(l.scratch[:0], l.Key()...), 0)
	return l.SeekGE(l.scratch)
}

func (l *layered) Prev() bool {
	switch {
	case l.step < 0:
		return l.advance()
	case !l.onStored && !l.onPending:
		return l.Last()
	}
	l.scratch = append(l.scratch[:0], l.Key()...)
	return l.SeekLT(l.scratch)
}

func (l *layered) advance() bool {
	if l.onPending {
		l.walk.next()
		l.sought = l.sought[:0]
	}
	switch {
	case !l.onStored:
		return l.settle(l.Valid())
	case l.step > 0:
		return l.settle(l.iterator.Next())
	}
	return l.settle(l.iterator.Prev())
}

// settle makes the stored or the pending cell current, whichever comes first, or both if they share a key.
func (l *layered) settle(stored bool) bool {
	key := l.walk.key
	l.onStored, l.onPending = stored, key != nil
	if l.onStored && l.onPending {
		order := bytes.Compare(l.iterator.Key(), key) * l.step
		l.onStored, l.onPending = order <= 0, order >= 0
	} else if l.onPending {
		// The walk has no bounds. While there is a stored cell, that keeps the result within them.
		l.onPending = bytes.Compare(key, l.start) >= 0 && bytes.Compare(key, l.end) < 0 && l.Error() == nil
	}
	return l.onStored || l.onPending
}

func (l *layered) Key() []byte {
	if l.onPending {
		return l.walk.key
	}
	return l.iterator.Key()
}

func (l *layered) ValueAndErr() ([]byte, error) {
	if !l.onStored {
		return l.walk.stored, nil
	}
	stored, err := l.iterator.ValueAndErr()
	if err != nil || !l.onPending {
		return stored, err
	}
	l.merger.fold(stored)
	l.merger.fold(l.walk.stored)
	return l.merger.result(), nil
}
