package runs

import (
	"bytes"
	"cmp"

	"counterd/base/block"
)

// merger moves rows from some runs into another. It rewrites only the blocks that
// overlap or are small, so a merge into a large run costs what its recent buckets do.
type merger struct {
	*Writer
	out *block.Builder
	// latest is the last Written of the blocks that have gone into out.
	latest int64

	target  head
	sources queue
	// last is the row that was copied last, and passed the last row of the target's last block to be rewritten.
	last, passed []byte
}

// merge moves rows into the first of some runs from the others, until these are empty or its
// batch has about so many bytes. It updates the runs. Its reader must not see its batch.
func (w *Writer) merge(r *Reader, runs List, limit int) error {
	m := &merger{Writer: w, target: head{r: r, run: &runs[0]}, sources: queue{direction: 1}}
	runs[0].Fields, w.merging = runs[1].Fields, true
	m.out = w.builder(&runs[0], &m.latest)
	// A step holds a block of each source, and stores again what is left of it. So large blocks allow fewer sources.
	for i, held := 1, int64(0); i < len(runs) && (i <= 2 || held < int64(limit)); i++ {
		h := &head{r: r, run: &runs[i]}
		h.seek(nil)
		held += h.entry.bytes() + int64(4*len(h.entry.Last))
		m.sources.push(h)
	}
	if len(m.sources.heads) > 0 && runs[0].Rows > 0 {
		m.approach(m.sources.heads[0].key)
	}
	for t := &m.target; len(m.sources.heads) > 0 && r.err == nil; {
		h := m.sources.heads[0]
		if t.on && bytes.Compare(t.key, h.key) <= 0 {
			m.advanceTarget(h.key)
			continue
		}
		if h.at == 0 && h.entry.full && m.isAlone(h) {
			m.move(h)
		} else {
			m.copyRow(h)
		}
		if m.sources.settle(); w.batch.Len() >= limit {
			break
		}
	}
	return m.finish()
}

// approach puts the target on the first block to rewrite for a row. If the row
// falls between two, that is the one before if it is small, or they would pile up.
func (m *merger) approach(row []byte) {
	t := &m.target
	if t.find(row) && bytes.Compare(t.entry.First, row) <= 0 {
		return
	}
	var e Entry
	if t.r.before(t.run, row, &e) && !e.full && (m.passed == nil || bytes.Compare(e.Last, m.passed) > 0) {
		t.enter(true, &e)
	}
}

// advanceTarget moves the target on towards the sources' next row.
func (m *merger) advanceTarget(row []byte) {
	t := &m.target
	// A small block that follows new rows joins them.
	if t.at == 0 && bytes.Compare(t.entry.Last, row) < 0 && (t.entry.full || m.out.Empty()) {
		m.out.Flush()
		if m.approach(row); !t.on || bytes.Compare(t.key, row) > 0 {
			return
		}
	}
	if t.at == 0 {
		m.passed = append(m.passed[:0:0], t.entry.Last...)
	}
	m.copyRow(t)
}

// isAlone reports whether no other run has a row within the first source's block.
func (m *merger) isAlone(h *head) bool {
	others := m.sources.heads[1:]
	return (len(others) == 0 || bytes.Compare(h.entry.Last, others[0].key) < 0) &&
		(!m.target.on || bytes.Compare(h.entry.Last, m.target.key) < 0) && bytes.Compare(h.key, m.last) > 0
}

// move gives the target a source's block as it is.
func (m *merger) move(h *head) {
	m.out.Flush()
	m.unlink(h.run, &h.entry)
	m.link(m.target.run, &h.entry)
	h.nextBlock()
}

func (m *merger) copyRow(h *head) {
	if h.at == 0 {
		if !h.load() {
			return
		}
		m.remove(h.run, &h.entry)
		h.columns, m.latest = m.out.ColumnsOf(h.columns[:0], &h.block), max(m.latest, h.entry.Written)
	}
	m.out.Copy(&h.block, h.at, h.columns)
	m.last, h.key = h.key, m.last
	h.step(1)
}

// finish stores what is left of the blocks that have been started.
func (m *merger) finish() error {
	t := &m.target
	for t.on && t.at > 0 {
		m.copyRow(t)
	}
	for joins := t.on && !t.entry.full && !m.out.Empty(); joins; joins = t.on && t.at > 0 {
		m.copyRow(t)
	}
	err := m.out.Close()
	for _, h := range m.sources.heads {
		if h.run.First = bytes.Clone(h.key); h.at > 0 {
			m.rewrite(h, func(row int) bool { return row >= h.at })
		}
	}
	return cmp.Or(m.target.r.err, err, m.err)
}
