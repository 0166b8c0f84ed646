package query

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/counters/bucket"
	"counterd/engine/scratch"
)

// A result's row is a record: a key that sorts as the result does, and its figures.
// The key is the row's position, after its rank if the query has an order.

const rankSize = 1 + decimal.Size

// appendRank appends bytes that sort with the largest figure first, and those with no value last.
func appendRank(dst []byte, f Figure) []byte {
	n, last := f.number(), byte(1)
	if f.Valid {
		last = 0
	}
	return decimal.Number{Hi: n.Hi ^ (1<<63 - 1), Lo: ^n.Lo}.Encode(append(dst, last))
}

// positionAt returns where the position starts in a record's key.
func (x *execution) positionAt() int {
	if x.ranked >= 0 {
		return rankSize
	}
	return 0
}

// eachRecord visits the result's records in order, from a key on. If limit is set, only so many are needed.
func (x *execution) eachRecord(first []byte, limit int, visit scratch.Visitor) error {
	var key, value []byte
	if x.ranked < 0 {
		period, low := int64(bucket.Dawn), []byte(nil)
		if first != nil {
			period, low = splitPosition(first)
		}
		return x.eachRow(period, low, func(period int64, group []byte, totals []datum.Total) (err error) {
			if value, err = x.appendFigures(value[:0], totals); err != nil {
				return err
			}
			key = appendPosition(key[:0], period, group)
			return visit(key, value)
		})
	}
	sorter := scratch.Sorter{Dir: x.scratch, MaxMemory: max(x.groupMemory/2, 1), Limit: limit}
	defer sorter.Close()
	x.wanted = 0
	err := x.eachRow(bucket.Dawn, nil, func(period int64, group []byte, totals []datum.Total) error {
		rank, err := x.figure(x.ranked, totals)
		if key = appendPosition(appendRank(key[:0], rank), period, group); err != nil || !sorter.Wants(key) || bytes.Compare(key, first) < 0 {
			return err
		}
		if value, err = x.appendFigures(value[:0], totals); err != nil {
			return err
		}
		return cmp.Or(sorter.Add(key, value), x.holdSorter(&sorter))
	})
	if err != nil {
		return err
	}
	return sorter.Each(x.ctx, visit)
}

// The flags that an encoded figure starts with.
const (
	figureValid = 1 << iota
	figureWhole
	figureEstimated
)

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func (x *execution) appendFigures(dst []byte, totals []datum.Total) ([]byte, error) {
	for _, counter := range x.shown {
		f, err := x.figure(counter, totals)
		if err != nil {
			return nil, fmt.Errorf("counter %q: %w", x.rollup.Counters[counter].Name, err)
		}
		if dst = append(dst, flag(f.Valid, figureValid)|flag(f.Whole, figureWhole)|flag(f.Estimated, figureEstimated)); f.Whole {
			dst = binary.AppendVarint(dst, f.Count)
		} else {
			dst = f.Number.Encode(dst)
		}
	}
	return dst, nil
}

// decodeRow makes a row of a record, reusing its slices.
func (x *execution) decodeRow(row *Row, key, figures []byte) {
	period, group := splitPosition(key[x.positionAt():])
	if x.result.Series {
		row.Time = x.zone.Time(period)
	}
	row.Group, row.Values = x.groupValues(row.Group[:0], string(group)), row.Values[:0]
	for len(figures) > 0 {
		flags, size := figures[0], decimal.Size
		f := Figure{Valid: flags&figureValid != 0, Whole: flags&figureWhole != 0, Estimated: flags&figureEstimated != 0}
		if f.Whole {
			f.Count, size = binary.Varint(figures[1:])
		} else {
			f.Number = decimal.Decode(figures[1:])
		}
		row.Values, figures = append(row.Values, f), figures[1+size:]
	}
}
