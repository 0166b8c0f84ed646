package dedupe

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"counterd/base/clock"
	"counterd/base/cores"
	"counterd/counters/event"
	"counterd/counters/owned"
	"counterd/engine"
)

func idTablePrefix(stream string) string { return "ids/" + stream + "/" }

func (s *Set) tableName(start int64) string {
	return fmt.Sprintf("%s%015d", idTablePrefix(s.stream), start)
}

func idTables(tables []*engine.Table, stream string) []*engine.Table {
	return slices.DeleteFunc(tables, func(t *engine.Table) bool { return !strings.HasPrefix(t.Name, idTablePrefix(stream)) })
}

func NewSet(e *engine.Engine, stream string, window time.Duration, memory int64) *Set {
	s := &Set{e: e, stream: stream, window: window.Milliseconds(), stopRefill: func() {}}
	blocks := max(1, int(memory/32)/len(s.shards))
	filter := make([]filterBlock, blocks*len(s.shards))
	for i := range s.shards {
		s.shards[i].filter = filter[i*blocks:][:blocks]
	}
	for _, t := range idTables(e.Tables(), stream) {
		start, _ := strconv.ParseInt(strings.TrimPrefix(t.Name, idTablePrefix(stream)), 10, 64)
		s.starts = append(s.starts, start)
	}
	if len(s.starts) == 0 {
		s.filled.Store(true)
	} else {
		filled, cancel := context.WithCancel(s.startRefill())
		time.AfterFunc(3*time.Second, cancel)
		s.warm.Store(new(filled.Done()))
	}
	return s
}

// Close stops the set's background work.
func (s *Set) Close() { s.stopRefill() }

func (s *Set) newestTable() string { return s.tableName(s.starts[len(s.starts)-1]) }

// mostIDTables bounds the reads of a lookup while Kafka is away, and no table can be dropped.
const mostIDTables = 4

// Rotate starts a table for each span of time, and drops those that hold nothing
// within a window of the horizon, before which no event can still come.
func (s *Set) Rotate(now clock.Reading, horizon int64) error {
	span := max(s.window, clock.Grace)
	// Tables from the future are those of a clock that was wrong. Their ids may have come at any time up to now.
	for i, start := range s.starts {
		if to := now.Now + int64(i); start > to+span && (i == 0 || s.starts[i-1] < to) {
			if err := s.restart(i, to, span); err != nil {
				return err
			}
		}
	}
	switch last := len(s.starts) - 1; {
	case last >= 0 && now.Now-s.starts[last] < span:
	case len(s.starts) >= mostIDTables:
		if err := s.restart(last, now.Now, span); err != nil {
			return err
		}
	default:
		spec := owned.Table(s.tableName(now.Now), s.stream)
		spec.Note = s.expiryNote(now.Now, span)
		if err := s.e.CreateTable(spec); err != nil {
			return err
		}
		s.starts = append(s.starts, now.Now)
	}
	tables := len(s.starts)
	for len(s.starts) > 1 && s.starts[1]+s.window <= min(horizon, now.Passed-clock.Grace) {
		if err := s.e.DropTable(s.tableName(s.starts[0]), owned.Owner(s.stream)); err != nil {
			return err
		}
		s.starts = s.starts[1:]
	}
	if len(s.starts) < tables {
		s.startRefill()
	}
	return nil
}

// expiryNote says when the last id of a table expires, for [DropIdleIDs].
func (s *Set) expiryNote(start, span int64) []byte {
	return strconv.AppendInt(nil, start+span+s.window, 10)
}

// restart gives a table another start, and leaves it its ids.
func (s *Set) restart(table int, start, span int64) error {
	name := s.tableName(s.starts[table])
	err := s.e.AlterTable(name, func(spec *engine.TableSpec) error {
		spec.Note = s.expiryNote(start, span)
		return nil
	})
	if err == nil {
		err = s.e.Switch(map[string]string{s.tableName(start): name})
	}
	if err == nil {
		s.starts[table] = start
	}
	return err
}

// startRefill empties the filter, which cannot forget single ids, and fills it
// again in the background. The context ends when that does.
func (s *Set) startRefill() context.Context {
	s.stopRefill()
	s.filled.Store(false)
	s.eachShard(func(shard *idShard) {
		clear(shard.filter)
		for _, use := range slices.Concat(shard.open, shard.sealed) {
			shard.add(use.id())
		}
	})
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	s.stopRefill = func() { cancel(); done.Wait() }
	done.Go(func() {
		defer cancel()
		err := s.refill(ctx)
		s.filled.Store(err == nil)
		if err != nil && ctx.Err() == nil {
			slog.Error("cannot read the ids back; each will be looked up on disk", "stream", s.stream, "error", err)
		}
	})
	return ctx
}

// refill gives each core a range of the ids.
func (s *Set) refill(ctx context.Context) error {
	var readers errgroup.Group
	parts := min(cores.Count, 16)
	for part := range parts {
		start, end := []byte{byte(256 * part / parts)}, []byte{byte(256 * (part + 1) / parts)}
		if part == parts-1 {
			end = nil
		}
		readers.Go(func() error { return s.refillRange(ctx, start, end) })
	}
	return readers.Wait()
}

func (s *Set) refillRange(ctx context.Context, start, end []byte) error {
	v, err := s.e.View()
	if err != nil {
		return err
	}
	defer v.Close()
	for _, t := range idTables(v.Tables(), s.stream) {
		cursor, err := v.Cursor(t)
		if err != nil {
			return err
		}
		cursor.Within(start, end)
		for n, more := 0, cursor.First(); more && (n%4096 != 0 || ctx.Err() == nil); n, more = n+1, cursor.Next() {
			id := event.ParseID(cursor.Row)
			shard := &s.shards[id.Hi>>(64-idShardBits)]
			shard.Lock()
			shard.add(id)
			shard.Unlock()
		}
		if err := cmp.Or(cursor.Err(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
