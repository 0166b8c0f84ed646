package query

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/fault"
	"counterd/counters/bucket"
	"counterd/counters/rules"
)

// pageFigures is the most values in a page.
const pageFigures = 128 << 10

// position is a row's place in a query's order.
type position struct {
	Rank   decimal.Number
	Ranked bool // rows with no value come last
	Start  int64
	Key    []byte
}

func (m *position) compare(other *position) int {
	switch {
	case m.Ranked && !other.Ranked:
		return -1
	case !m.Ranked && other.Ranked:
		return 1
	case m.Rank != other.Rank:
		return other.Rank.Compare(m.Rank)
	}
	return cmp.Or(cmp.Compare(m.Start, other.Start), bytes.Compare(m.Key, other.Key))
}

// pageToken holds the place of the first row of the next page.
type pageToken struct {
	Query uint64
	Sent  int
	Next  *position
}

var errPageFull = errors.New("the page is full")

// rowVisitor receives a row. The key and totals are valid during the call.
type rowVisitor func(start int64, key []byte, totals []datum.Total) error

// page puts one page of rows in the result.
func (x *execution) page() (err error) {
	q := x.Query
	q.PageToken = ""
	token := pageToken{Query: xxh3.HashString(rules.Setting(q))}
	if x.PageToken != "" {
		want := token.Query
		text, err := base64.RawURLEncoding.DecodeString(x.PageToken)
		if err != nil || json.Unmarshal(text, &token) != nil || token.Query != want || token.Next == nil || token.Sent < 0 || x.Limit > 0 && token.Sent >= x.Limit {
			return fault.Invalid.Errorf("the page token is not from this query; repeat the query unchanged, with the last reply's token")
		}
	}
	rows := min(queryLimits.pageRows, pageFigures/len(x.shown))
	if x.Limit > 0 {
		rows = min(rows, x.Limit-token.Sent)
	}
	if x.ranked >= 0 {
		token.Next, err = x.rankedPage(rows, token.Next)
	} else {
		token.Next, err = x.orderedPage(rows, token.Next)
	}
	if token.Sent += len(x.result.Rows); token.Next != nil && token.Sent != x.Limit {
		x.result.NextPageToken = base64.RawURLEncoding.EncodeToString([]byte(rules.Setting(token)))
	}
	return err
}

func (x *execution) orderedPage(rows int, first *position) (next *position, err error) {
	x.wanted = rows + 1
	var groups []rules.GroupValue
	var values []Figure
	err = x.eachRow(*cmp.Or(first, &position{Start: bucket.Dawn}), func(start int64, key []byte, totals []datum.Total) error {
		if len(x.result.Rows) == rows || x.result.memory > x.pageMemory {
			next = &position{Start: start, Key: bytes.Clone(key)}
			return errPageFull
		}
		x.result.memory += x.rowMemory(key)
		if err := x.holdRows(x.result.memory); err != nil {
			return err
		}
		var row Row
		row.Group, row.Values = carve(&groups, len(x.shownParts)), carve(&values, len(x.shown))
		err := x.fillRow(&row, start, string(key), totals)
		x.result.Rows = append(x.result.Rows, row)
		return err
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return next, err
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

// rankedPage keeps the best rows so far, and cuts them back when there are twice too many.
func (x *execution) rankedPage(rows int, first *position) (next *position, err error) {
	type candidate struct {
		position
		row Row
	}
	var best []candidate
	var size int64 // of the best, as rows of a page
	trim := func() {
		slices.SortFunc(best, func(a, b candidate) int { return a.compare(&b.position) })
		size = 0
		for i := range best {
			if i == rows || size > x.pageMemory {
				cut := best[i].position
				clear(best[i:])
				best, next = best[:i], &cut
				return
			}
			size += x.rowMemory(best[i].Key)
		}
	}
	err = x.eachRow(position{Start: bucket.Dawn}, func(start int64, key []byte, totals []datum.Total) error {
		f, err := x.figure(x.ranked, totals)
		m := position{f.number(), f.Valid, start, key}
		if err != nil || next != nil && m.compare(next) > 0 || first != nil && m.compare(first) < 0 {
			return err
		}
		c := candidate{position: position{m.Rank, m.Ranked, start, bytes.Clone(key)}}
		err = x.fillRow(&c.row, start, string(key), totals)
		if best, size = append(best, c), size+x.rowMemory(key); len(best) > 2*rows+16 || size > x.pageMemory*3/2 {
			trim()
		}
		return cmp.Or(err, x.holdRows(size*2/3)) // they have no maps yet
	})
	trim()
	for _, c := range best {
		x.result.Rows = append(x.result.Rows, c.row)
	}
	if x.result.memory = size; err != nil {
		return nil, err
	}
	return next, x.holdRows(size)
}

// eachRow visits the query's rows in order of time and key, from first on.
func (x *execution) eachRow(first position, visit rowVisitor) error {
	zeros := make([]datum.Total, len(x.stored))
	end, filled, err := x.fillPlan()
	if err != nil {
		return err
	}
	if !x.result.Series && len(x.shownParts) == 0 { // one total, even of nothing
		if filled = [][]byte{nil}; x.from >= end {
			return visit(bucket.Dawn, nil, zeros)
		}
	}
	var start int64
	var missing [][]byte
	// fillUpTo visits the filled keys that lack a row and come before key; with all, the rest.
	fillUpTo := func(key []byte, all bool) error {
		for ; len(missing) > 0 && (all || bytes.Compare(missing[0], key) <= 0); missing = missing[1:] {
			if all || !bytes.Equal(missing[0], key) {
				if err := visit(start, missing[0], zeros); err != nil {
					return err
				}
			}
		}
		return nil
	}
	found := false
	visitGroup := func(key []byte, totals []datum.Total) error {
		found = true
		if len(missing) > 0 {
			if err := fillUpTo(key, false); err != nil {
				return err
			}
		}
		return visit(start, key, totals)
	}
	for t, low, empty := max(x.from, first.Start), first.Key, 0; t < end; low = nil {
		start = x.zone.Floor(x.every, t)
		from, to := x.period(t)
		spans, err := x.coverPeriod(from, to)
		if err != nil {
			return err
		}
		skipped, _ := slices.BinarySearchFunc(filled, low, bytes.Compare)
		missing, found = filled[skipped:], false
		if err := x.eachGroup(spans, low, visitGroup); err != nil {
			return err
		}
		if err := cmp.Or(x.spend(int64(len(missing))+1), fillUpTo(nil, true)); err != nil {
			return err
		}
		if t, empty = to, empty+1; found {
			empty = 0
		} else if !x.Fill && empty%8 == 0 && t < end {
			t = max(t, x.zone.Floor(x.every, x.nextStored(t)))
		}
	}
	return x.cursor.Err()
}

// nextStored returns a time that no stored event from t on comes before.
func (x *execution) nextStored(t int64) int64 {
	next := int64(bucket.Dusk)
	for _, size := range x.sizes {
		next = min(next, x.storedFrom(size, t))
	}
	return next
}

// fillPlan returns where the rows end and, with Fill, the keys that every period has.
func (x *execution) fillPlan() (end int64, keys [][]byte, err error) {
	if !x.Fill {
		return x.to, nil, nil
	}
	if end = x.to; x.To == "" {
		end = x.storedUntil()
	}
	if len(x.shownParts) == 0 || x.from >= end {
		return end, [][]byte{nil}, nil
	}
	_, last := x.period(end - 1)
	spans, err := x.coverPeriod(x.from, last)
	if err != nil {
		return 0, nil, err
	}
	var size int64
	err = x.eachGroup(spans, nil, func(key []byte, _ []datum.Total) error {
		if size += int64(len(key)); len(keys) == PageRows || size > x.pageMemory/4 {
			return fault.Limit.Errorf("fill has a limit of %d groups; narrow them with where, or leave out fill", PageRows)
		}
		keys = append(keys, bytes.Clone(key))
		return x.grow(int64(len(key)) + 48)
	})
	return end, keys, err
}

// storedUntil returns the end of the last stored bucket of the finest size that has any.
func (x *execution) storedUntil() int64 {
	for _, size := range x.sizes {
		x.scan.onCell = x.cursor.SeekBefore([]byte(size.String() + "0"))
		if start := x.bucketAtCursor(size); start != bucket.Dusk && start >= x.cutoffs[size] {
			return x.rollup.Calendar.Ceil(size, start+1)
		}
	}
	return bucket.Dawn
}
