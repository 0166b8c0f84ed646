package dedupe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"counterd/base/clock"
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

// NewSet returns the ids of a stream. The caller must Close it.
func NewSet(e *engine.Engine, stream string, window time.Duration, filters *Filters) *Set {
	s := &Set{e: e, stream: stream, window: window.Milliseconds()}
	for _, t := range idTables(e.Tables(), stream) {
		start, _ := strconv.ParseInt(strings.TrimPrefix(t.Name, idTablePrefix(stream)), 10, 64)
		s.starts = append(s.starts, start)
	}
	s.startFilter(filters)
	return s
}

// Close stops the set's background work, and gives back its filter.
func (s *Set) Close() { s.filter.stop() }

// Table names the one that new ids go to.
func (s *Set) Table() string { return s.tableName(s.starts[len(s.starts)-1]) }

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
		s.filter.stale.Store(true) // it cannot forget single ids
	}
	s.filter.check()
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
