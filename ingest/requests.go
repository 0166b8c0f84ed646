package ingest

import (
	"context"
	"sync"
)

// requestLocks keeps a retry waiting until the first attempt is committed.
type requestLocks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

func (l *requestLocks) lock(ctx context.Context, id string) (unlock func(), err error) {
	for {
		l.mu.Lock()
		released := l.held[id]
		if released == nil {
			break
		}
		l.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	released := make(chan struct{})
	l.held[id] = released
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, id)
		close(released)
	}, nil
}
