package runs

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"counterd/base/block"
	"counterd/base/datum"
)

var filterPolicy = bloom.FilterPolicy(10)

// Get merges a cell into total, and returns a time that no write to it is after.
func (s *Store) Get(r *Reader, list List, row []byte, column string, total *datum.Total) (written int64) {
	var found Entry
	for i := range list {
		run, b, e := &list[i], &r.block, &found
		switch {
		case bytes.Compare(row, run.First) < 0 || bytes.Compare(row, run.Last) > 0:
			continue
		case run.Bytes <= s.cache.capacity/16:
			blocks := s.cache.blocks(r, run)
			at, _ := slices.BinarySearchFunc(blocks, row, func(b *cachedBlock, row []byte) int { return bytes.Compare(b.entry.Last, row) })
			if at == len(blocks) {
				continue
			}
			b, e = &blocks[at].Block, &blocks[at].entry
		case !r.Seek(run, row, e) || bytes.Compare(row, e.First) < 0 ||
			len(e.filter) > 0 && !filterPolicy.MayContain(pebble.TableFilter, e.filter, row) || !r.Load(e, b):
			continue
		}
		at, c := b.Search(0, b.Rows, 0, row), b.Column(column)
		if c != nil && b.Compare(at, 0, row) == 0 && (!c.IsRaw() || r.LoadRaw(e, b)) {
			b.Fold(c, at, total)
			written = max(written, e.Written)
		}
	}
	return written
}

// cache keeps small runs whole for point reads. During live ingest a table has
// several, and the two seeks in each would be most of a read.
type cache struct {
	capacity int64

	mu    sync.RWMutex
	runs  map[runVersion][]*cachedBlock
	bytes int64
}

type runVersion struct{ number, version uint64 }

type cachedBlock struct {
	block.Block
	entry Entry
}

// blocks returns those of a run, which must not be changed. After an error of the reader they are not all.
func (c *cache) blocks(r *Reader, run *Run) []*cachedBlock {
	key := runVersion{run.Number, run.Version}
	c.mu.RLock()
	blocks, cached := c.runs[key]
	c.mu.RUnlock()
	if cached {
		return blocks
	}
	var size int64
	h := head{r: r, run: run}
	for h.seek(nil); h.on && h.load(); h.nextBlock() {
		blocks = append(blocks, &cachedBlock{h.block, h.entry})
		size += h.entry.Memory()
		h.block, h.stored, h.main, h.raw = block.Block{}, nil, nil, nil
	}
	if r.err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		// Most of what a full cache holds has long been merged away.
		if c.bytes += size; c.bytes > c.capacity || c.runs == nil {
			c.runs, c.bytes = map[runVersion][]*cachedBlock{}, size
		}
		c.runs[key] = blocks
	}
	return blocks
}
