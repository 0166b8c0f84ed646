package wire

import (
	"sync"
	"weak"
)

// freeList keeps idle objects, by kind, until the next garbage collection.
//
// Idle objects are not charged to the budget, so they must be few and must not count as
// live. A sync.Pool would keep one for each core that others cannot take, for two collections.
type freeList[K comparable, T any] struct {
	mu   sync.Mutex
	idle map[K][]weak.Pointer[T]
}

// get returns nil if there is no idle object of a kind.
func (l *freeList[K, T]) get(kind K) (found *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for idle := l.idle[kind]; found == nil && len(idle) > 0; l.idle[kind] = idle {
		found, idle = idle[len(idle)-1].Value(), idle[:len(idle)-1]
	}
	return found
}

func (l *freeList[K, T]) put(kind K, object *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle == nil {
		l.idle = map[K][]weak.Pointer[T]{}
	}
	l.idle[kind] = append(l.idle[kind], weak.Make(object))
}
