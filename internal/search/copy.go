package search

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"counterd/engine"
)

const (
	pagesInFlight = 2
	// pagesPerTurn is how much a rebuild copies before the feed has its turn.
	pagesPerTurn = 16
)

// rowRange is the rows from start up to end; an empty end is open.
type rowRange struct{ start, end string }

// searchableRange widens a range to bounds that compare with a sortKey as they do with its row.
func searchableRange(start, end string) rowRange {
	if len(end) > keySize {
		end = engine.PrefixEnd(end[:keySize])
	}
	return rowRange{start[:min(len(start), keySize)], end}
}

func (r rowRange) holds(row string) bool { return row >= r.start && (r.end == "" || row < r.end) }

// rowReader adds rows to a page. Its cursor is nil if the table is gone.
type rowReader struct {
	*page
	cursor  *engine.Cursor
	encoder *encoder
}

// addRow adds the cursor's row, and reports whether another follows. It adds nothing if the page lacks the memory.
func (r rowReader) addRow(row string) (added, more bool) {
	if r.makeRoom(rowRoom(row), 0) != nil {
		return false, true
	}
	id, start := documentID(row), len(r.lines)
	r.appendAction("index", id)
	more, err := r.encoder.encode(r.page, r.cursor, row)
	if err == nil {
		r.addItem(item{id: id, row: row, start: start})
		return true, more
	}
	if r.lines = r.lines[:start]; errors.Is(err, errPageEnded) {
		return false, true
	}
	r.addDelete(id, row, err.Error())
	return true, r.cursor.SeekRow([]byte(row + "\x00"))
}

// readPage lets fill read a page. The view is closed when it returns, so a stalled cluster pins nothing.
func (m *mirror) readPage(p *page, fill func(rowReader) (more bool)) (more bool, err error) {
	r := rowReader{page: p}
	err = m.read(func(v *engine.View, t *engine.Table) (err error) {
		if t == nil {
			more = fill(r)
			return nil
		}
		if r.encoder, err = newEncoder(t, m.fields); err != nil {
			return err
		}
		if r.cursor, err = v.Cursor(t); err != nil {
			return err
		}
		more = fill(r)
		return r.cursor.Err()
	})
	p.memory.ShrinkTo(p.size())
	return more, err
}

// copyPages sends the pages that fill reads, and passes each in turn to taken, unless that is nil.
// A page is read and queued while the one before is in flight, so the cluster never
// waits. They may therefore land in either order, and no row may be in two of them.
func (m *mirror) copyPages(ctx context.Context, fill func(rowReader) (more bool), taken func(*page) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var inFlight []*page
	p := m.newPage()
	defer func() {
		cancel()
		for _, p := range inFlight {
			_ = p.requests.Wait() // an earlier error is returned
			p.free()
		}
		p.free()
	}()
	for {
		more, err := m.readPage(p, fill)
		if err != nil {
			return err
		}
		if err := m.mapFields(ctx); err != nil {
			return err
		}
		m.launch(ctx, p)
		inFlight = append(inFlight, p)
		// No page is held during a wait for memory: it may be the memory that is needed.
		for len(inFlight) == pagesInFlight || len(inFlight) > 0 && (!more || p.wanted > 0) {
			if err = m.finish(ctx, inFlight[0]); err == nil && taken != nil {
				err = taken(inFlight[0])
			}
			inFlight[0].free()
			if inFlight = slices.Delete(inFlight, 0, 1); err != nil {
				return err
			}
		}
		if !more {
			return nil
		}
		if p, err = m.pageAfter(ctx, p); err != nil {
			return err
		}
	}
}

// copyRows writes the documents of sorted rows, and deletes those of the rows that are gone.
func (m *mirror) copyRows(ctx context.Context, rows []string) error {
	return m.copyPages(ctx, func(r rowReader) bool {
		for on := false; len(rows) > 0 && !r.full(); rows = rows[1:] {
			row := rows[0]
			if r.cursor != nil && (!on || string(r.cursor.Row) < row) {
				on = r.cursor.SeekRow([]byte(row))
			}
			var added bool
			if on && string(r.cursor.Row) == row {
				added, on = r.addRow(row)
			} else if added = r.makeRoom(rowRoom(row), 0) == nil; added {
				r.addDelete(documentID(row), row, "")
			}
			if !added {
				break
			}
		}
		return len(rows) > 0
	}, nil)
}

// copyRange writes a range's rows, or as many as fit in some pages.
func (m *mirror) copyRange(ctx context.Context, rows rowRange, pages int, taken func(*page) error) error {
	return m.copyPages(ctx, func(r rowReader) bool {
		if r.cursor == nil {
			return false
		}
		r.cursor.Within([]byte(rows.start), []byte(rows.end))
		more := r.cursor.First()
		for added := true; more && added; {
			if r.next = string(r.cursor.Row); r.full() {
				break
			}
			added, more = r.addRow(r.next)
		}
		if !more {
			r.next = ""
		}
		rows.start, pages = r.next, pages-1
		return more && (pages > 0 || r.wanted > 0)
	}, taken)
}

// replaceRanges follows range deletes, which do not name their rows: it writes
// the rows that the ranges hold now, and then deletes every older document there.
func (m *mirror) replaceRanges(ctx context.Context, ranges []rowRange) (err error) {
	floor := m.nextVersion()
	for _, rows := range ranges {
		if err := m.copyRange(ctx, rows, math.MaxInt, nil); err != nil {
			return err
		}
	}
	for done := len(ranges) == 0; !done && err == nil; {
		done, err = m.purge(ctx, floor, ranges)
	}
	// With search.allow_expensive_queries off, a cluster refuses to search a range
	// of keywords. A rebuild finds the same documents by their versions alone.
	if statusOf(err) == http.StatusBadRequest {
		m.log.Warn("the cluster refuses to search a range of keys, so a range delete takes a rebuild", "error", err)
		m.queueRebuild()
		return nil
	}
	return err
}

// purge deletes some of the documents in the ranges that were last written below
// floor. One without counterd's version is someone else's, and never matches.
func (m *mirror) purge(ctx context.Context, floor int64, ranges []rowRange) (done bool, err error) {
	filters := []object{{"range": object{"counterd.version": object{"lt": floor}}}}
	if !slices.Contains(ranges, rowRange{}) {
		var anyOf []object
		for _, r := range ranges {
			bounds := object{"gte": sortKey(r.start)}
			if r.end != "" {
				bounds["lt"] = sortKey(r.end)
			}
			anyOf = append(anyOf, object{"range": object{"counterd.key": bounds}})
		}
		filters = append(filters, object{"bool": object{"should": anyOf}})
	}
	ids, err := m.cluster.find(ctx, m.path, m.searchOptions, object{"bool": object{"filter": filters}})
	if err != nil {
		return false, err
	}
	if len(ids) > 0 && m.lastPurged == (purged{floor, ids[0]}) {
		return false, errors.New("a document outlives its delete, so something else writes to the index; delete the index to rebuild it")
	}
	if err := m.deleteDocuments(ctx, ids); err != nil {
		return false, err
	}
	if m.progress.Written += int64(len(ids)); len(ids) == m.searchOptions.size {
		m.lastPurged = purged{floor, ids[0]}
		return false, nil
	}
	m.forgetRefusals(func(r refusal) bool {
		return r.Version < floor && slices.ContainsFunc(ranges, func(rows rowRange) bool { return rows.holds(string(r.Key)) })
	})
	return true, nil
}

// purged is a document that a purge has deleted.
type purged struct {
	floor int64
	id    string
}

// startRebuild begins to replace every document in place, so searches go on meanwhile.
func (m *mirror) startRebuild() {
	p := &m.progress
	started := m.engine.Now()
	if p.Rebuild != nil {
		started = p.Rebuild.Started // the index has been behind since then
	}
	p.Rebuild = &rebuild{Floor: m.nextVersion(), Started: started, First: m.unwritten}
	if m.unwritten {
		m.unwritten = false
		m.forgetRefusals(func(refusal) bool { return true }) // they were another index's
	}
	p.Rebuilds++
	m.log.Info("copying the table to its index")
}

// queueRebuild starts a rebuild, after the one in progress if there is one. Starting
// over each time would never reach the last rows of a table that keeps needing one.
func (m *mirror) queueRebuild() {
	if r := m.progress.Rebuild; r != nil {
		r.Again = true
	} else {
		m.startRebuild()
	}
}

func (m *mirror) rebuildSome(ctx context.Context) error {
	r := m.progress.Rebuild
	if !r.Copied {
		return m.copyRange(ctx, rowRange{start: string(r.Next)}, pagesPerTurn, func(p *page) error {
			r.Next, r.Copied = []byte(p.next), p.next == ""
			return m.save()
		})
	}
	if !r.First {
		if done, err := m.purge(ctx, r.Floor, []rowRange{{}}); !done {
			return err
		}
	}
	if m.progress.Unlisted < r.Floor {
		m.progress.Unlisted = 0 // each of those rows has been sent again
	}
	if r.Again {
		m.startRebuild()
	} else {
		m.progress.Rebuild = nil
		m.log.Info("the index holds the whole table")
	}
	return m.save()
}
