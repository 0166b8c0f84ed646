package search

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
)

const (
	// pageBytes is how much is read from one view, and held until the cluster has it. Two pages are held at most.
	pageBytes       = bulkConnections << 20
	bulkConnections = 2
	// firstPageBytes gives the cluster work while the next page is read.
	firstPageBytes = pageBytes / 4
	// splitBytes is the size from which a page is shared among the connections.
	splitBytes = 256 << 10

	briefBulk = "/_bulk?filter_path=errors"
	fullBulk  = briefBulk + ",items.*.status,items.*.error.type,items.*.error.reason,items.*.error.caused_by.type,items.*.error.caused_by.reason"
)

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
}

type item struct {
	id, row string
	// start and end bound the item's lines.
	start, end int
	deletes    bool
	// refusal is why the row cannot be indexed.
	refusal string
}

func (m *mirror) newPage() *page { return &page{version: m.nextVersion(), limit: firstPageBytes} }

// pageAfter returns a page with room for rows like those of a full one, so that it need not grow.
func (m *mirror) pageAfter(full *page) *page {
	rows := len(full.items) * pageBytes / full.limit
	return &page{version: m.nextVersion(), limit: pageBytes, items: make([]item, 0, rows+rows/16), lines: make([]byte, 0, pageBytes)}
}

func (m *mirror) nextVersion() int64 {
	m.version += versionStep
	return m.version
}

func (p *page) full() bool { return len(p.lines)+p.rowBytes >= p.limit }

// add writes a row's whole document, or deletes it if doc is nil.
func (p *page) add(id, row string, doc []byte) *item {
	start, action := len(p.lines), `{"index":{"_id":`
	if doc == nil {
		action = `{"delete":{"_id":`
	}
	p.lines = appendString(append(p.lines, action...), id)
	p.lines = strconv.AppendInt(append(p.lines, `,"version_type":"external","version":`...), p.version, 10)
	if p.lines = append(p.lines, "}}\n"...); doc != nil {
		p.lines = append(append(p.lines, doc...), '\n')
	}
	p.rowBytes += len(row)
	p.items = append(p.items, item{id: id, row: row, start: start, end: len(p.lines), deletes: doc == nil})
	return &p.items[len(p.items)-1]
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

// mapFields adds to the index's mapping the new fields of the pages read so far.
func (m *mirror) mapFields(ctx context.Context) error {
	if len(m.fields.unsent) == 0 {
		return nil
	}
	err := m.cluster.call(ctx, http.MethodPut, m.path+"/_mapping", object{"properties": m.fields.unsent}, nil)
	if err == nil {
		clear(m.fields.unsent)
	}
	return err
}

// finish returns once the cluster has taken a page. A row that it refuses loses
// its older document, since a search must not find a row by what it no longer holds.
func (m *mirror) finish(ctx context.Context, p *page) error {
	if err := p.requests.Wait(); err != nil {
		return err
	}
	stale := m.newPage()
	for _, it := range p.items {
		if it.refusal != "" && !it.deletes {
			stale.add(it.id, it.row, nil)
		}
	}
	if err := m.launch(ctx, stale).Wait(); err != nil {
		return err
	}
	m.account(p)
	return nil
}

// launch queues a page's requests for the connections. The caller must wait for them.
func (m *mirror) launch(ctx context.Context, p *page) *errgroup.Group {
	p.requests, ctx = errgroup.WithContext(ctx)
	// Requests of equal size end together.
	requests := 1
	if len(p.lines) > splitBytes {
		requests = bulkConnections
	}
	items := make([]*item, 0, len(p.items))
	for i := range p.items {
		items = append(items, &p.items[i])
		if i == len(p.items)-1 || p.items[i].end-items[0].start > len(p.lines)/requests {
			request := items
			p.requests.Go(func() error {
				if err := m.cluster.connections.Acquire(ctx, 1); err != nil {
					return err
				}
				defer m.cluster.connections.Release(1)
				return m.sendWithRetry(ctx, p, request)
			})
			items = items[len(items):]
		}
	}
	return p.requests
}

// sendWithRetry sends items, splits a request that is too large, and retries what the cluster rejects with 429.
func (m *mirror) sendWithRetry(ctx context.Context, p *page, items []*item) error {
	for attempt := 0; ; attempt++ {
		again, err := m.post(ctx, p, items)
		switch status := statusOf(err); {
		case status == http.StatusRequestEntityTooLarge && len(items) == 1 && !items[0].deletes:
			items[0].refusal = "the document is larger than the cluster takes"
			return nil
		case status == http.StatusRequestEntityTooLarge && len(items) > 1:
			if err := m.sendWithRetry(ctx, p, items[:len(items)/2]); err != nil {
				return err
			}
			return m.sendWithRetry(ctx, p, items[len(items)/2:])
		case status != http.StatusTooManyRequests:
			return err
		}
		if len(again) < len(items) {
			attempt = 0
		}
		items = again
		m.fail(err)
		if err := m.backOff(ctx, attempt); err != nil {
			return err
		}
	}
}

// post sends items. With a 429 it returns those to send again.
//
// A reply for each item costs both sides time, so it is asked for only once some
// item has failed. Sending that request twice is harmless: its versions are the same.
func (m *mirror) post(ctx context.Context, p *page, items []*item) (again []*item, err error) {
	body := p.body(items)
	type outcome struct {
		Status int
		Error  *problem
	}
	if !m.cluster.itemsFailing.Load() {
		var reply struct{ Errors *bool }
		err := m.cluster.send(ctx, http.MethodPost, m.path+briefBulk, "application/x-ndjson", body, &reply)
		if err != nil || reply.Errors != nil && !*reply.Errors {
			return items, err
		}
	}
	var reply struct {
		Errors bool
		Items  []struct{ Index, Delete outcome }
	}
	if err := m.cluster.send(ctx, http.MethodPost, m.path+fullBulk, "application/x-ndjson", body, &reply); err != nil {
		return items, err
	}
	m.cluster.itemsFailing.Store(reply.Errors)
	if len(reply.Items) != len(items) {
		return nil, fmt.Errorf("the cluster answered for %d of %d documents", len(reply.Items), len(items))
	}
	for i, it := range items {
		o := reply.Items[i].Index
		if it.deletes {
			o = reply.Items[i].Delete
		}
		// A conflict means that the index already has this version or a later one.
		if o.Status/100 == 2 || o.Status == http.StatusConflict || it.deletes && o.Status == http.StatusNotFound && o.Error == nil {
			continue
		}
		if o.Error == nil {
			o.Error = &problem{Type: "no reason given"}
		}
		switch reason := m.cluster.describe(*o.Error); {
		case o.Error.Type == "invalid_index_name_exception" || o.Error.Type == "index_not_found_exception":
			return nil, errIndexGone
		case o.Status == http.StatusTooManyRequests:
			again, err = append(again, it), &statusError{o.Status, "the cluster is turning writes away: " + reason}
		case o.Status == http.StatusBadRequest && !it.deletes && o.Error.blamesDocument():
			it.refusal = reason
		default:
			return nil, fmt.Errorf("a write failed with %d: %s", o.Status, reason)
		}
	}
	return again, err
}
