package files

import "slices"

// rowQueue holds the rows that a survey has read ahead, so that each is split only once.
// It is filled while it is empty, and a row is valid until then.
type rowQueue struct {
	rows []queuedRow
	next int
	// text and ends hold the rows' bytes and cells.
	text []byte
	ends []int
}

type queuedRow struct {
	record
	cells
}

func (q *rowQueue) isEmpty() bool { return q.next == len(q.rows) }

// size is about the memory that the rows take.
func (q *rowQueue) size() int { return len(q.text) + 8*len(q.ends) + 128*len(q.rows) }

func (q *rowQueue) reset() { *q = rowQueue{rows: q.rows[:0], text: q.text[:0], ends: q.ends[:0]} }

func (q *rowQueue) keep(text []byte) []byte {
	q.text = append(q.text, text...)
	return q.text[len(q.text)-len(text):]
}

func (q *rowQueue) push(r *record, row *cells) {
	q.ends = append(q.ends, row.ends...)
	q.rows = slices.Grow(q.rows, 1)[:len(q.rows)+1]
	kept := &q.rows[len(q.rows)-1]
	kept.record, kept.joined, kept.ends = *r, q.keep(row.joined), q.ends[len(q.ends)-len(row.ends):]
	kept.plain = row.plain
	if r.fault == "" && r.moreLines == 0 { // its cells are all that is read
		kept.raw, kept.event = kept.joined[:len(r.raw)], nil
	} else {
		kept.raw, kept.event = q.keep(r.raw), q.keep(r.event)
	}
}

func (q *rowQueue) pop() *queuedRow {
	q.next++
	return &q.rows[q.next-1]
}
