package query

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"

	"github.com/zeebo/xxh3"

	"counterd/base/fault"
	"counterd/counters/rules"
	"counterd/engine/scratch"
)

// pageFigures is the most values in a page.
const pageFigures = 128 << 10

// pageToken says where the next page starts.
type pageToken struct {
	Query uint64
	Sent  int
	// Next is the key of its first record.
	Next []byte
	// Held, if set, names records that have been worked out already, and Chunk is where that one is among them.
	Held  uint64 `json:",omitempty"`
	Chunk int    `json:",omitempty"`
}

var errEnough = errors.New("no more rows are needed")

// pager fills one page of a result.
type pager struct {
	*execution
	token pageToken
	// rows is the most in the page, and left the most in it and all after it, or zero.
	rows, left int
	groups     []rules.GroupValue
	values     []Figure
}

// page puts one page of rows in the result.
func (x *execution) page(held *heldResults) (err error) {
	q := x.Query
	q.PageToken = ""
	p := pager{execution: x, token: pageToken{Query: xxh3.HashString(rules.Setting(q))}, rows: min(queryLimits.pageRows, pageFigures/len(x.shown))}
	if token := &p.token; x.PageToken != "" {
		want := token.Query
		text, err := base64.RawURLEncoding.DecodeString(x.PageToken)
		if err != nil || json.Unmarshal(text, token) != nil || token.Query != want || len(token.Next) < x.positionAt()+periodSize ||
			token.Sent < 0 || x.Limit > 0 && token.Sent >= x.Limit {
			return fault.Invalid.Errorf("the page token is not from this query; repeat the query unchanged, with the last reply's token")
		}
	}
	if x.Limit > 0 {
		p.left = x.Limit - p.token.Sent
		p.rows = min(p.rows, p.left)
	}
	var next pageToken
	if rest := held.take(p.token.Held, p.token.Query, x.table); rest != nil {
		next, err = p.fromHeld(rest, held)
	} else {
		next, err = p.workOut(held)
	}
	if next.Query, next.Sent = p.token.Query, p.token.Sent+len(x.result.Rows); next.Next != nil && next.Sent != x.Limit {
		x.result.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(rules.Setting(next)))
	}
	return err
}

func (p *pager) full() bool { return len(p.result.Rows) == p.rows || p.result.memory > p.pageMemory }

func (p *pager) add(key, figures []byte) error {
	p.result.memory += p.rowMemory(key)
	row := Row{Group: carve(&p.groups, len(p.shownParts)), Values: carve(&p.values, len(p.shown))}
	p.decodeRow(&row, key, figures)
	p.result.Rows = append(p.result.Rows, row)
	return p.holdRows(p.result.memory)
}

// carve returns n items of a block, so that many rows share an allocation.
func carve[T any](block *[]T, n int) []T {
	if len(*block) < n {
		*block = make([]T, 32*n)
	}
	items := (*block)[:n:n]
	*block = (*block)[n:]
	return items
}

// workOut runs the query. It holds the rows after the page that would be costly to work out again.
func (p *pager) workOut(held *heldResults) (next pageToken, err error) {
	rest := &heldResult{query: p.token.Query, table: p.table, records: p.scratch.Create()}
	ahead := 0
	p.wanted = p.rows + 1
	err = p.eachRecord(p.token.Next, p.left, func(key, figures []byte) error {
		switch {
		case !p.full():
			if err := p.add(key, figures); err != nil || len(p.result.Rows) != p.left {
				return err
			}
			return errEnough
		case next.Next == nil:
			next.Next, ahead = bytes.Clone(key), p.rowsAhead()
		}
		if rest.count >= ahead || rest.records.Add(key, figures) != nil {
			rest.then = bytes.Clone(key)
			return errEnough
		}
		rest.count++
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	if err == nil && rest.count > 0 && rest.records.Seal() == nil { // without room on disk, pages only cost more
		next.Held = held.put(0, rest)
	} else {
		rest.records.Remove()
	}
	return next, err
}

// rowsAhead returns how many rows to hold, once the page is full.
func (p *pager) rowsAhead() int {
	ahead := math.MaxInt
	if p.ranked < 0 {
		const rowWork = 250
		if ahead = 1 + p.unvisited + int(p.fillWork/rowWork); ahead <= p.rows {
			return 0
		}
	}
	if p.left > 0 {
		return min(ahead, p.left-len(p.result.Rows))
	}
	return ahead
}

func (p *pager) fromHeld(rest *heldResult, held *heldResults) (next pageToken, err error) {
	if err := p.grow(scratch.Memory); err != nil {
		held.put(p.token.Held, rest)
		return next, err
	}
	r := rest.records.Read(p.token.Chunk)
	for err == nil && r.Next() {
		if bytes.Compare(r.Key, p.token.Next) < 0 {
			continue
		} else if p.full() {
			next = pageToken{Next: bytes.Clone(r.Key), Held: p.token.Held, Chunk: r.Chunk}
			break
		}
		err = p.add(r.Key, r.Value)
	}
	if err != nil || next.Next != nil {
		held.put(p.token.Held, rest)
		return next, err
	}
	rest.records.Remove()
	return pageToken{Next: rest.then}, r.Err
}
