package api

import (
	"bytes"
	"cmp"
	"context"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/engine"
)

const (
	watchMessageBytes = 256 << 10
	// changeOverhead is about what a change takes on the wire beside its key and value.
	changeOverhead = 80
	// changeMemory is what it takes in memory beside them.
	changeMemory = 768
	// watchHeartbeat keeps proxies from closing a quiet watch, and its cursor fresh.
	watchHeartbeat = 15 * time.Second
	// watchPause lets changes gather, so that a busy store serves a watch in batches.
	watchPause = 5 * time.Millisecond
)

// FeedService reads the change feed.
type FeedService struct {
	Engine *engine.Engine
}

// Watch implements FeedService. It holds no view while it sends or waits, so a
// slow watcher pins nothing. Instead its cursor is lost once the feed is trimmed past it.
func (s *FeedService) Watch(ctx context.Context, request *v1.WatchRequest, stream *connect.ServerStream[v1.WatchResponse]) error {
	w, err := s.startWatch(request)
	if err != nil {
		return err
	}
	if err := stream.Send(&v1.WatchResponse{Cursor: w.position.String()}); err != nil {
		return err
	}
	reservation := memory.From(ctx)
	idle := reservation.Used()
	for sent := time.Now(); ctx.Err() == nil; {
		var changes []*v1.Change
		var atEnd bool
		err := reservation.Retry(ctx, func() (err error) {
			changes, atEnd, err = w.read(reservation)
			return err
		})
		if err != nil {
			return err
		}
		last := request.NoFollow && w.position.Seq >= w.startedAt.Seq
		if len(changes) > 0 || last || time.Since(sent) >= watchHeartbeat {
			if err := stream.Send(&v1.WatchResponse{Changes: changes, Cursor: w.position.String()}); err != nil || last {
				return err
			}
			sent = time.Now()
		}
		reservation.ShrinkTo(idle)
		if atEnd {
			if w.tableErr != nil {
				return w.tableErr
			}
			time.Sleep(watchPause)
			quiet, cancel := context.WithDeadline(ctx, sent.Add(watchHeartbeat))
			_ = s.Engine.WaitForChanges(quiet, w.position) // a heartbeat is due, or the loop ends
			cancel()
		}
	}
	return ctx.Err()
}

type watch struct {
	engine *engine.Engine
	tables []string
	prefix []byte

	position, startedAt engine.FeedPosition
	// tableErr is why, at the last read, one of the tables could have no more changes.
	tableErr error
}

func (s *FeedService) startWatch(request *v1.WatchRequest) (*watch, error) {
	prefix, err := textOrBytes("prefix", request.Prefix, request.PrefixBytes)
	if err != nil {
		return nil, err
	}
	view, err := s.Engine.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	oldest, newest, err := view.FeedExtent()
	if err != nil {
		return nil, err
	}
	w := &watch{engine: s.Engine, tables: request.Tables, prefix: asBytes(prefix), position: newest, startedAt: newest}
	switch {
	case request.Cursor != "":
		if w.position, err = engine.ParseFeedPosition(request.Cursor); err != nil {
			return nil, err
		}
		// The tables are checked later: one that has been dropped since still has changes to deliver.
		_, _, err = view.Changes(w.position, nil, func(*engine.Change) bool { return false })
		return w, err
	case request.FromOldest:
		w.position = oldest
	}
	return w, w.checkTables(view)
}

// checkTables refuses a watch that would stay silent whatever is written.
func (w *watch) checkTables(view *engine.View) error {
	for _, name := range w.tables {
		table, err := visibleTable(view, name)
		switch {
		case err != nil:
			return err
		case !table.Feed:
			return fault.Precondition.Errorf("table %q has no change feed; set `feed: true` in the config, or alter the table", name)
		}
	}
	return nil
}

// read returns the changes of one message, and moves past them. It fails if there is no memory for the first.
func (w *watch) read(reservation *memory.Reservation) (changes []*v1.Change, atEnd bool, err error) {
	view, err := w.engine.View()
	if err != nil {
		return nil, false, err
	}
	defer view.Close()
	var noRoom error
	size, epoch := 0, w.position.Epoch
	w.position, atEnd, err = view.Changes(w.position, w.tables, func(c *engine.Change) bool {
		if size >= watchMessageBytes {
			return false
		} else if !w.wants(c) {
			return true
		}
		content := len(c.Table) + len(c.Row) + len(c.End) + len(c.Family) + len(c.Qualifier) + len(c.Value.Data)
		more := changeMemory + int64(content) + codec.EncodeMemory(size+changeOverhead+content) - codec.EncodeMemory(size)
		if len(changes) == 0 {
			if noRoom = reservation.TryGrow(more); noRoom != nil {
				return false
			}
		} else if !growMessage(reservation, reservation.Used(), more) {
			return false
		}
		changes, size = append(changes, describeChange(epoch, c)), size+changeOverhead+content
		return true
	})
	w.tableErr = w.checkTables(view)
	return changes, atEnd, cmp.Or(err, noRoom)
}

func (w *watch) wants(c *engine.Change) bool {
	if c.OnTable() {
		return true
	}
	if c.Kind != engine.ChangeDeleteRange {
		return bytes.HasPrefix(c.Row, w.prefix)
	}
	startsInTime := bytes.HasPrefix(c.Row, w.prefix) || bytes.Compare(c.Row, w.prefix) < 0
	return startsInTime && (len(c.End) == 0 || bytes.Compare(c.End, w.prefix) > 0)
}

func describeChange(epoch string, c *engine.Change) *v1.Change {
	change := &v1.Change{
		Cursor: engine.FeedPosition{Epoch: epoch, Seq: c.Seq}.String(), Sequence: int64(c.Seq),
		Time: Timestamp(c.Time), Kind: v1.ChangeKind(c.Kind), Table: c.Table,
	}
	change.Row, change.RowBytes = textElseBytes(c.Row)
	switch c.Kind {
	case engine.ChangeIncrement, engine.ChangePut, engine.ChangeDeleteCell, engine.ChangeExpire, engine.ChangeMerge:
		cell := &reusableCell{Cell: v1.Cell{Timestamp: c.Written}}
		cell.Column, cell.ColumnBytes = textElseBytes(bytes.Join([][]byte{c.Family, c.Qualifier}, []byte{':'}))
		if c.Value.Kind != datum.KindUnique {
			cell.setValue(c.Value)
		}
		change.Cell = &cell.Cell
		if c.Kind == engine.ChangeIncrement {
			change.Delta = new(c.Delta)
		}
	case engine.ChangeDeleteFamily:
		change.Family = new(string(c.Family))
	case engine.ChangeDeleteRange:
		var stop string
		if stop, change.StopRowBytes = textElseBytes(c.End); stop != "" {
			change.StopRow = &stop
		}
	}
	return change
}

func textElseBytes(key []byte) (string, []byte) {
	if utf8.Valid(key) {
		return string(key), nil
	}
	return "", bytes.Clone(key)
}
