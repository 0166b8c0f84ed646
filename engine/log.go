package engine

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// commitLog puts commits in one order and shares fsyncs among them.
//
// Invariant: a commit takes its sequence number before Pebble shows it to anyone,
// and every commit up to synced is on disk. So whoever has seen some state, and
// then waits for the numbers issued so far, has seen only what a crash cannot take back.
type commitLog struct {
	db *pebble.DB

	// order is held from taking a sequence number until Pebble has the commit.
	order  sync.Mutex
	issued atomic.Uint64
	synced atomic.Uint64
	syncs  atomic.Uint64

	mu sync.Mutex
	// syncing is closed when the fsync in progress ends; nil if there is none.
	syncing chan struct{}
}

func (l *commitLog) init(db *pebble.DB) { l.db = db }

// apply runs a write to Pebble under a new sequence number and then, before any other
// commit, applied if it is set.
func (l *commitLog) apply(write func() error, applied func(seqNum uint64)) error {
	l.order.Lock()
	defer l.order.Unlock()
	seqNum := l.issued.Add(1)
	err := write()
	if err == nil && applied != nil {
		applied(seqNum)
	}
	return err
}

// waitForAll returns once every commit that has begun to apply is durable.
func (l *commitLog) waitForAll() { l.waitFor(l.issued.Load()) }

// waitFor returns once the commits up to seqNum are durable. The first waiter runs the fsync for all.
func (l *commitLog) waitFor(seqNum uint64) {
	for l.synced.Load() < seqNum {
		l.mu.Lock()
		done := l.syncing
		if done != nil {
			l.mu.Unlock()
			<-done
			continue
		}
		done = make(chan struct{})
		l.syncing = done
		l.mu.Unlock()

		runtime.Gosched() // lets commits that are ready to run join this fsync
		l.order.Lock()
		applied := l.issued.Load()
		l.order.Unlock()
		if applied > l.synced.Load() {
			l.sync()
			l.synced.Store(applied)
		}

		l.mu.Lock()
		l.syncing = nil
		l.mu.Unlock()
		close(done)
	}
}

func (l *commitLog) sync() {
	l.syncs.Add(1)
	// An empty batch would sync nothing. Pebble stops the process if the log fails.
	if err := l.db.LogData(nil, pebble.Sync); err != nil {
		panic(fmt.Errorf("sync the log: %w", err))
	}
}
