package dedupe

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"counterd/base/block"
	"counterd/base/cores"
	"counterd/base/memory"
	"counterd/counters/event"
	"counterd/engine"
)

// Filters divides memory among the Bloom filters of all streams, by how many ids each has.
// A filter is only a shortcut: one that is too small has more new ids looked up on disk.
type Filters struct {
	memory *memory.Share
	most   int64
	// ids is the sum of the filters' ids.
	ids atomic.Int64
}

// NewFilters lets all filters together take an eighth of a budget.
func NewFilters(budget *memory.Budget) *Filters {
	return &Filters{memory: budget.Share(0), most: budget.Size() / 8}
}

// Size returns the bytes that they hold.
func (f *Filters) Size() int64 { return f.memory.Used() }

const (
	leastFilterSize = bloomBlockSize << idShardBits
	// A filter grows once it has under fullBytes for each id, to roomyBytes, so it is seldom rebuilt.
	// While calls wait for memory it gives back all but tightBytes.
	fullBytes, tightBytes, roomyBytes = 2, 3, 64
	// warmUp is the longest that claims wait for the first filter. That is over sooner than looking each id up beside it.
	warmUp = 3 * time.Second
)

// filter is the state of one set's filter, which a goroutine rebuilds when it has
// the wrong size or holds expired ids. Meanwhile the old one goes on answering.
type filter struct {
	all *Filters
	// ids is about how many are live, and size the filter's bytes.
	ids, size atomic.Int64
	stale     atomic.Bool
	wake      chan struct{}
	stop      func()
	// cold is closed when claims need no longer wait.
	cold atomic.Pointer[<-chan struct{}]
}

func (s *Set) startFilter(all *Filters) {
	f := &s.filter
	ctx, cancel := context.WithCancel(context.Background())
	warming, warm := context.WithTimeout(ctx, warmUp)
	f.all, f.wake = all, make(chan struct{}, 1)
	f.cold.Store(new(warming.Done()))
	f.stale.Store(true)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := s.rebuildFilter(ctx); err != nil && ctx.Err() == nil {
				slog.Error("cannot read the ids back; more will be looked up on disk", "stream", s.stream, "error", err)
			}
			warm()
			select {
			case <-f.wake:
			case <-ctx.Done():
			}
		}
	})
	f.stop = func() {
		cancel()
		running.Wait()
		f.addIDs(-f.ids.Load())
		all.memory.Add(-f.size.Swap(0))
	}
}

func (f *filter) waitUntilWarm() {
	if cold := f.cold.Load(); cold != nil {
		<-*cold
		f.cold.Store(nil)
	}
}

func (f *filter) addIDs(n int64) {
	f.ids.Add(n)
	f.all.ids.Add(n)
}

// wantedSize returns the size that the filter should have, and whether that is far from its own.
func (f *filter) wantedSize() (wanted int64, resize bool) {
	ids, size := max(f.ids.Load(), 0), f.size.Load()
	fair := int64(float64(f.all.most) * float64(ids) / float64(max(f.all.ids.Load(), ids, 1)))
	roomy := ids * roomyBytes
	if f.all.memory.Budget().Contended() {
		roomy = ids * tightBytes
	}
	wanted = max(min(roomy, fair)/leastFilterSize, 1) * leastFilterSize
	return wanted, size < ids*fullBytes && wanted > size*5/4 || size > wanted*3/2
}

// check has the filter rebuilt if it needs that.
func (f *filter) check() {
	if _, resize := f.wantedSize(); resize || f.stale.Load() {
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

func (s *Set) rebuildFilter(ctx context.Context) error {
	f := &s.filter
	stale := f.stale.Swap(false)
	if stale {
		// Ids are hashes, so those that start with one byte are a fair sample.
		var sample int64
		if err := s.eachStored(ctx, 0, 1, func(event.ID) { sample++ }); err != nil {
			return err
		}
		f.addIDs(256*sample - f.ids.Load())
	}
	size, resize := f.wantedSize()
	held := f.size.Load()
	if !stale && !resize {
		return nil
	}
	for size > max(held, leastFilterSize) && !f.all.memory.TryExtend(size-held) {
		size = max(size/2/leastFilterSize*leastFilterSize, held, leastFilterSize)
	}
	if size == held && !stale {
		return nil
	}
	if size <= max(held, leastFilterSize) {
		defer f.all.memory.Add(size - held)
	}
	f.size.Store(size)

	const step = 8
	var readers errgroup.Group
	readers.SetLimit(min(cores.Count, 4))
	for first := 0; first < 256; first += step {
		readers.Go(func() error { return s.rebuildShards(ctx, first, first+step, int(size/leastFilterSize)) })
	}
	return readers.Wait()
}

// rebuildShards gives new filters of so many blocks to the ids whose first byte is from start up to end.
func (s *Set) rebuildShards(ctx context.Context, start, end, blocks int) error {
	shards := s.shards[start<<(idShardBits-8) : end<<(idShardBits-8)]
	// An id that has left the lists by now is in the store, and any later one is added by its claim.
	for i := range shards {
		shard, next := &shards[i], make(bloom, blocks)
		shard.Lock()
		for _, use := range slices.Concat(shard.open, shard.sealed) {
			next.add(use.id())
		}
		shard.next = next
		shard.Unlock()
	}
	err := s.eachStored(ctx, start, end, func(id event.ID) {
		shard := s.shardOf(id)
		shard.Lock()
		shard.next.add(id)
		shard.Unlock()
	})
	for i := range shards {
		shard := &shards[i]
		shard.Lock()
		if err == nil {
			shard.bloom.Store(new(shard.next))
		}
		shard.next = nil
		shard.Unlock()
	}
	return err
}

// eachStored visits the stored ids whose first byte is from start up to end.
func (s *Set) eachStored(ctx context.Context, start, end int, visit func(event.ID)) error {
	v, err := s.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	for _, t := range idTables(v.Tables(), s.stream) {
		reader, list := v.Runs(t)
		reader.EachBlock(list, []byte{byte(start)}, []byte(engine.PrefixEnd(string([]byte{byte(end - 1)}))), func(b *block.Block) bool {
			for row := range b.Rows {
				if id := b.Fields[0].Piece(row); start <= int(id[0]) && int(id[0]) < end {
					visit(event.ParseID(id))
				}
			}
			return ctx.Err() == nil
		})
		if reader.Close(); reader.Err() != nil || ctx.Err() != nil {
			return cmp.Or(reader.Err(), ctx.Err())
		}
	}
	return nil
}
