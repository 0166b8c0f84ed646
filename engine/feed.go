package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/fault"
	"counterd/engine/scratch"
)

// ErrCursorLost is wrapped by the error for a position that the feed cannot go on from.
var ErrCursorLost = errors.New("changes have been missed; read the table again")

// FeedPosition is a place in the change feed: after the change numbered Seq.
type FeedPosition struct {
	// Epoch names one history of the store. A restore starts another.
	Epoch string
	Seq   uint64
}

// An epoch is the store's name, which lasts, and then a part of its own.
const storeNameSize, epochSize = 8, 16

// Store names the store, and is the same in its backups and what is restored from them.
func (p FeedPosition) Store() string { return p.Epoch[:min(storeNameSize, len(p.Epoch))] }

// String returns the position as a cursor for users.
func (p FeedPosition) String() string { return p.Epoch + "-" + strconv.FormatUint(p.Seq, 10) }

// ParseFeedPosition reads a cursor.
func ParseFeedPosition(cursor string) (FeedPosition, error) {
	epoch, number, _ := strings.Cut(cursor, "-")
	seq, err := strconv.ParseUint(number, 10, 63)
	if err != nil || epoch == "" {
		return FeedPosition{}, fault.Invalid.Errorf("%.60q is not a cursor of the change feed", cursor)
	}
	return FeedPosition{epoch, seq}, nil
}

// feed numbers the changes. A chunk's key is
//
//	feedID (4) | number of its last change (8) | bytes written to the feed so far (8)
//
// The newest chunk is never trimmed, so the keys alone give the feed's extent.
type feed struct {
	// mu is held from numbering a commit's changes until Pebble has them, which
	// makes their order the commit order.
	mu   sync.Mutex
	head atomic.Pointer[feedHead]
	// trimmed is how many of the bytes written have been deleted.
	trimmed atomic.Uint64
	// limit, if set, stands instead of Options.FeedSize.
	limit atomic.Int64
}

type feedHead struct {
	FeedPosition
	written uint64
	// moved is closed when there is a newer head.
	moved chan struct{}
}

func feedKey(seq, written uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(appendTableID(nil, feedID), seq), written)
}

func splitFeedKey(key []byte) (seq, written uint64) {
	return binary.BigEndian.Uint64(key[tableIDSize:]), binary.BigEndian.Uint64(key[tableIDSize+8:])
}

func (f *feed) size() uint64 {
	trimmed := f.trimmed.Load()
	return f.head.Load().written - trimmed
}

// aheadKey, under metaID, is set while the feed ends in chunks whose commit is still to come. Its value is the key that they start from.
const aheadKey = "feed-ahead"

// appendToFeed numbers a write's changes, adds them to it, and then has apply commit it.
func (e *Engine) appendToFeed(w *write, apply func() error) (err error) {
	if w.changes.seal(); len(w.changes.chunks) == 0 && w.changes.spilled == nil {
		return apply()
	}
	f := &e.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	head := *f.head.Load()
	if w.changes.spilled != nil {
		defer func() {
			if err != nil {
				err = errors.Join(err, e.dropFeedAhead())
			}
		}()
		if err := e.writeFeedAhead(&head, w.changes.spilled); err != nil {
			return err
		}
		_ = w.batch.Delete(rawKey(metaID, aheadKey), nil)
	}
	for i, chunk := range w.changes.chunks {
		_ = w.batch.Set(head.advance(chunk), chunk, nil)
		w.changes.chunks[i] = nil
	}
	if err := apply(); err != nil {
		return err
	}
	f.moveTo(head)
	return nil
}

// advance moves the head past a chunk, and returns the chunk's key.
func (h *feedHead) advance(chunk []byte) []byte {
	h.Seq += chunkCount(chunk)
	h.written += uint64(len(chunk)) + tableIDSize + 16
	return feedKey(h.Seq, h.written)
}

// writeFeedAhead stores chunks that are too many for one write.
func (e *Engine) writeFeedAhead(head *feedHead, chunks *scratch.File) error {
	err := e.db.Set(rawKey(metaID, aheadKey), feedKey(head.Seq+1, 0), pebble.NoSync)
	r := chunks.Read(0)
	for err == nil && r.Next() {
		if err = e.admit(); err == nil {
			err = e.db.Set(head.advance(r.Value), r.Value, pebble.NoSync)
		}
	}
	return cmp.Or(err, r.Err)
}

// dropFeedAhead deletes the chunks of a commit that has failed.
func (e *Engine) dropFeedAhead() error {
	start, closer, err := e.db.Get(rawKey(metaID, aheadKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer closer.Close()
	batch := e.db.NewBatch()
	defer batch.Close()
	_, end := tableSpan(feedID)
	_, _ = batch.DeleteRange(start, end, nil), batch.Delete(rawKey(metaID, aheadKey), nil)
	return e.db.Apply(batch, pebble.NoSync)
}

func (f *feed) moveTo(head feedHead) {
	head.moved = make(chan struct{})
	if old := f.head.Swap(&head); old != nil {
		close(old.moved)
	}
}

func (e *Engine) loadFeed() error {
	it, err := e.db.NewIter(nil)
	if err != nil {
		return err
	}
	var head feedHead
	epoch, err := seekExact(it, rawKey(metaID, epochKey))
	head.Epoch = string(epoch)
	if it.SetBounds(tableSpan(feedID)); it.Last() {
		head.Seq, head.written = splitFeedKey(it.Key())
	}
	if err = errors.Join(err, it.Error()); it.First() {
		_, written := splitFeedKey(it.Key())
		e.feed.trimmed.Store(written - uint64(len(it.Key())+len(it.Value())))
	}
	e.feed.moveTo(head)
	if err := errors.Join(err, it.Close()); err != nil || head.Epoch != "" {
		return err
	}
	return e.StartEpoch()
}

// StartEpoch invalidates every position in the feed. A restore calls it, since the
// numbers that follow were once given to other changes.
func (e *Engine) StartEpoch() error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.users.Done()
	e.feed.mu.Lock()
	defer e.feed.mu.Unlock()
	head := *e.feed.head.Load()
	head.Epoch = (head.Store() + rand.Text())[:epochSize]
	if err := e.db.Set(rawKey(metaID, epochKey), []byte(head.Epoch), pebble.Sync); err != nil {
		return err
	}
	e.feed.moveTo(head)
	return nil
}

// SetFeedSize bounds the feed from now on. Zero means [Options.FeedSize] again.
func (e *Engine) SetFeedSize(size int64) { e.feed.limit.Store(size) }

// trimFeed drops the oldest tenth of a feed that has outgrown its size.
func (e *Engine) trimFeed() error {
	limit := uint64(cmp.Or(e.feed.limit.Load(), e.opts.FeedSize))
	if e.feed.size() <= limit || e.Corrupt() != nil {
		return nil
	}
	head := e.feed.head.Load()
	start, _ := tableSpan(feedID)
	it, err := e.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: feedKey(head.Seq, 0)})
	if err != nil {
		return err
	}
	var seq, trimmed uint64
	for it.First(); it.Valid() && head.written-trimmed > limit-limit/10; it.Next() {
		seq, trimmed = splitFeedKey(it.Key())
	}
	if err := it.Close(); err != nil || seq == 0 {
		return err
	}
	e.feed.trimmed.Store(trimmed)
	return e.log.apply(func() error { return e.db.DeleteRange(start, feedKey(seq+1, 0), pebble.NoSync) }, nil)
}

// WaitForChanges returns once the feed holds a change after pos, or has left
// its epoch, or ctx ends.
func (e *Engine) WaitForChanges(ctx context.Context, pos FeedPosition) error {
	for {
		head := e.feed.head.Load()
		if head.Epoch != pos.Epoch || head.Seq > pos.Seq {
			return nil
		}
		select {
		case <-head.moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// FeedExtent returns the position before the oldest change kept, and the
// position after the newest change that the view includes.
func (v *View) FeedExtent() (oldest, newest FeedPosition, err error) {
	epoch, err := seekExact(v.it, rawKey(metaID, epochKey))
	if err != nil {
		return oldest, newest, err
	}
	oldest.Epoch, newest.Epoch = string(epoch), string(epoch)
	start, end := tableSpan(feedID)
	if ahead, err := seekExact(v.it, rawKey(metaID, aheadKey)); err != nil {
		return oldest, newest, err
	} else if ahead != nil {
		end = bytes.Clone(ahead)
	}
	it, err := v.iterate(start, end)
	if err != nil {
		return oldest, newest, err
	}
	if it.First() {
		last, _ := splitFeedKey(it.Key())
		oldest.Seq = last - chunkCount(it.Value())
	}
	if it.Last() {
		newest.Seq, _ = splitFeedKey(it.Key())
	}
	return oldest, newest, it.Close()
}

// walkBytes bounds the feed that one call of [View.Changes] reads, and so how long it keeps its view.
const walkBytes = 16 << 20

// Changes visits in order the view's changes after pos, of the given tables or,
// if there are none, of all. It returns where to go on from, which is before the
// change for which visit returned false, and whether the view has no more.
// It may stop sooner. A change is valid during its visit.
func (v *View) Changes(pos FeedPosition, tables []string, visit func(*Change) bool) (next FeedPosition, atEnd bool, err error) {
	oldest, newest, err := v.FeedExtent()
	switch {
	case err != nil:
		return pos, false, err
	case pos.Epoch != newest.Epoch || pos.Seq > newest.Seq:
		return pos, false, fault.OutOfRange.Errorf("the cursor is from another store, or from before a restore: %w", ErrCursorLost)
	case pos.Seq < oldest.Seq:
		return pos, false, fault.OutOfRange.Errorf("the cursor is at change %d but the feed now starts at %d: %w", pos.Seq, oldest.Seq+1, ErrCursorLost)
	}
	it, err := v.iterate(feedKey(pos.Seq+1, 0), feedKey(newest.Seq+1, 0))
	if err != nil {
		return pos, false, err
	}
	var buffer []byte
	for read, more := 0, it.First(); more && read < walkBytes; more = it.Next() {
		last, _ := splitFeedKey(it.Key())
		chunk := it.Value()
		if pos.Seq, err = walkChunk(chunk, last, pos.Seq, tables, &buffer, visit); pos.Seq < last {
			break
		}
		read += len(it.Key()) + len(chunk)
	}
	return pos, pos == newest, errors.Join(err, it.Close())
}
