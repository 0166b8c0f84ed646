package search

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"
)

const (
	bulkConnections = 2
	// splitBytes is the size from which a page is shared among the connections.
	splitBytes = 256 << 10

	briefBulk = "/_bulk?filter_path=errors"
	fullBulk  = briefBulk + ",items.*.status,items.*.error.type,items.*.error.reason,items.*.error.caused_by.type,items.*.error.caused_by.reason"
)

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
	var stale []string
	for _, it := range p.items {
		if it.refusal != "" && !it.deletes {
			stale = append(stale, it.id)
		}
	}
	if err := m.deleteDocuments(ctx, stale); err != nil {
		return err
	}
	m.account(p)
	return nil
}

// deleteDocuments sends a page of deletes, and waits for the cluster to take it.
func (m *mirror) deleteDocuments(ctx context.Context, ids []string) error {
	p := m.newPage()
	defer p.free()
	size := 0
	for _, id := range ids {
		size += itemCost + rowRoom(id)
	}
	if err := p.memory.Grow(ctx, int64(size)); err != nil {
		return err
	}
	for _, id := range ids {
		p.addDelete(id, "", "")
	}
	return m.launch(ctx, p).Wait()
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
