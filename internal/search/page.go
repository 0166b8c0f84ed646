package search

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"counterd/base/memory"
)

const (
	// maxPageBytes is the most that is read from one view, and held until the cluster has it.
	maxPageBytes = bulkConnections << 20
	// itemCost is the memory that an item takes beside its lines, with its part of a reply.
	itemCost = 192
	// budgetPerReader is several times the largest cell.
	budgetPerReader = 64 << 20
)

// quota is how much of the budget one index may use.
type quota struct {
	budget *memory.Budget
	// pageBytes and roundBytes are where a page and a round end.
	pageBytes, roundBytes int
	// largestPage is the most memory that a page may take for one large row.
	largestPage int64
	// readers is shared, and has a slot for each index that may read the store at once. The
	// store loads a cell or a change whole, before its size is known and can be charged.
	readers chan struct{}
}

// newQuota divides about a third of the budget among the indexes. So those whose
// cluster has stalled, and which hold all their pages, hold up no other work.
func newQuota(budget *memory.Budget, indexes int) quota {
	const least = 16 << 10
	each := int(budget.Largest() / int64(max(indexes, 1)))
	return quota{
		budget:      budget,
		pageBytes:   min(max(each/24, least), maxPageBytes),
		roundBytes:  min(max(each/8, least), maxRoundBytes),
		largestPage: budget.Largest() - budget.Largest()/8, // beside the rounds
		readers:     make(chan struct{}, max(budget.Largest()/budgetPerReader, 1)),
	}
}

// page is a batch of writes to distinct rows, all under one version.
type page struct {
	version int64
	limit   int // of its bytes
	items   []item
	lines   []byte
	// rowBytes is what the items' rows take, which a delete's line may leave out.
	rowBytes int
	// next is the row that follows a page of a range, or "" at its end.
	next     string
	requests *errgroup.Group

	// memory may grow to largest.
	memory  *memory.Reservation
	largest int64
	// wanted is set if the page has ended for lack of memory. It is what the next page should start with.
	wanted int64
}

type item struct {
	id, row string
	// start and end bound the item's lines.
	start, end int
	deletes    bool
	// refusal is why the row cannot be indexed.
	refusal string
}

// newPage returns a small page, which gives the cluster work while the next is read.
func (m *mirror) newPage() *page {
	return &page{version: m.nextVersion(), limit: m.quota.pageBytes / 4, memory: m.quota.budget.Reserve(), largest: m.quota.largestPage}
}

// pageAfter returns the page to follow one that has ended. It waits for any memory that this lacked.
func (m *mirror) pageAfter(ctx context.Context, last *page) (*page, error) {
	p := m.newPage()
	p.limit = m.quota.pageBytes
	if last.wanted > 0 {
		return p, p.memory.Grow(ctx, last.wanted)
	}
	// With room for rows like the last page's, it need not grow.
	rows := len(last.items) * p.limit / last.limit * 17 / 16
	if p.memory.TryGrow(int64(p.limit+rows*itemCost)) == nil {
		p.items, p.lines = make([]item, 0, rows), make([]byte, 0, p.limit)
	}
	return p, nil
}

func (m *mirror) nextVersion() int64 {
	m.version += versionStep
	return m.version
}

// free gives the memory back. The requests must have ended.
func (p *page) free() {
	p.items, p.lines = nil, nil
	p.memory.Release()
}

func (p *page) full() bool { return len(p.lines)+p.rowBytes >= p.limit }

// size is the memory that the page takes.
func (p *page) size() int64 { return int64(cap(p.lines) + p.rowBytes + cap(p.items)*itemCost) }

// rowRoom is about what a row's key takes of a page, with the line that starts its item.
func rowRoom(row string) int { return 2*len(row) + 128 }

// errPageEnded says that a row must wait for the next page.
var errPageEnded = errors.New("the page cannot grow now")

// makeRoom makes room for n more bytes of lines, and reserves scratch bytes beside the page.
// It does not wait, since a view is open. Any error but errPageEnded means that the row can never fit.
func (p *page) makeRoom(n, scratch int) error {
	capacity := cap(p.lines)
	if n += len(p.lines); n > 2*capacity {
		capacity = n
	} else if n > capacity {
		capacity = max(n, min(n+n/4, maxDocumentBytes))
	}
	size, held := p.size()+int64(capacity-cap(p.lines)+scratch), p.memory.Used()
	switch {
	case size > p.largest && cap(p.items) == 0: // the page holds nothing else
		return fmt.Errorf("the row's document needs over %d MiB, which is more than --memory leaves for it", p.largest>>20)
	case size > p.largest, size > held && p.memory.TryGrow(size-held) != nil:
		if p.wanted = size; len(p.items) == 0 {
			p.wanted = max(size, 2*held) // so that a wide row is read only a few times
		}
		p.wanted = min(p.wanted, p.largest)
		return errPageEnded
	case capacity > cap(p.lines):
		p.lines = append(make([]byte, 0, capacity), p.lines...)
	}
	return nil
}

// appendAction appends the line that starts an item. verb is "index" or "delete".
func (p *page) appendAction(verb, id string) {
	p.lines = appendString(append(append(append(p.lines, `{"`...), verb...), `":{"_id":`...), id)
	p.lines = strconv.AppendInt(append(p.lines, `,"version_type":"external","version":`...), p.version, 10)
	p.lines = append(p.lines, "}}\n"...)
}

// addItem adds an item whose lines are those from its start on.
func (p *page) addItem(it item) {
	it.end = len(p.lines)
	p.items, p.rowBytes = append(p.items, it), p.rowBytes+len(it.row)
}

// addDelete deletes a row's document. refusal is why the row cannot be indexed, if it still exists.
func (p *page) addDelete(id, row, refusal string) {
	start := len(p.lines)
	p.appendAction("delete", id)
	p.addItem(item{id: id, row: row, start: start, deletes: true, refusal: refusal})
}

// body returns the lines of some items, which are in order.
func (p *page) body(items []*item) (body []byte) {
	size := 0
	for _, it := range items {
		size += it.end - it.start
	}
	if span := p.lines[items[0].start:items[len(items)-1].end]; len(span) == size {
		return span
	}
	for _, it := range items {
		body = append(body, p.lines[it.start:it.end]...)
	}
	return body
}
