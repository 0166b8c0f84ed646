package block

import (
	"math"

	"counterd/base/datum"
	"counterd/base/decimal"
)

// columnBuilder gathers a column. It packs cells as multiples of one power of ten
// until one does not fit that, and then keeps all of them raw. The methods
// that return an int return by how much raw has grown or shrunk.
type columnBuilder struct {
	name  string
	kind  datum.Kind
	scale uint8
	isRaw bool
	// values has, up to the last row with a cell, its number or where it ends in raw.
	values []int64
	raw    []byte

	total   datum.Total
	scratch []byte
}

// absent stands for a row without a packed cell.
const absent = math.MinInt64

// scaled returns a number at the column's scale or, if it needs one, a finer.
func (c *columnBuilder) scaled(n decimal.Number) (scaled int64, scale uint8, ok bool) {
	if scale = decimal.Places; c.kind != 0 {
		scale = c.scale
	}
	for ; !c.isRaw; scale-- {
		if scaled, ok = n.Scaled(scale); ok || scale == 0 {
			break
		}
	}
	return scaled, scale, ok
}

// rescale returns n times 10^zeros, and whether that fits.
func rescale(n int64, zeros uint8) (int64, bool) {
	power := int64(decimal.Powers[zeros])
	return n * power, -math.MaxInt64/power <= n && n <= math.MaxInt64/power
}

// fit returns n at the column's scale, which it makes finer if it has to.
func (c *columnBuilder) fit(n int64, scale uint8) (int64, bool) {
	if scale >= c.scale {
		return rescale(n, scale-c.scale)
	}
	for _, held := range c.values {
		if _, ok := rescale(held, c.scale-scale); !ok && held != absent {
			return 0, false
		}
	}
	for i, held := range c.values {
		if held != absent {
			c.values[i], _ = rescale(held, c.scale-scale)
		}
	}
	c.scale = scale
	return n, true
}

// pad fills in the rows up to one that have no cell.
func (c *columnBuilder) pad(row int) {
	filler := int64(absent)
	if c.isRaw {
		filler = int64(len(c.raw))
	}
	for len(c.values) < row {
		c.values = append(c.values, filler)
	}
}

func (c *columnBuilder) putPacked(row int, kind datum.Kind, n int64, scale uint8) int {
	if c.kind == 0 {
		c.kind, c.scale = kind, scale
	}
	packed, ok := n, !c.isRaw && kind == c.kind && n != absent
	if ok && scale != c.scale {
		packed, ok = c.fit(n, scale)
	}
	if !ok {
		var data [decimal.Size]byte
		return c.putRaw(row, datum.Value{Kind: kind, Data: appendNumber(data[:0], kind, n, scale)})
	}
	c.pad(row)
	c.values = append(c.values, packed)
	return 0
}

func (c *columnBuilder) putRaw(row int, v datum.Value) int {
	before := len(c.raw)
	if !c.isRaw {
		c.isRaw = true
		for i, n := range c.values {
			if n != absent {
				c.raw = appendNumber(append(c.raw, byte(c.kind)), c.kind, n, c.scale)
			}
			c.values[i] = int64(len(c.raw))
		}
	}
	c.pad(row)
	c.raw = append(append(c.raw, byte(v.Kind)), v.Data...)
	c.values = append(c.values, int64(len(c.raw)))
	return len(c.raw) - before
}

// addInPlace adds to the last cell, if that is only a sum of two packed numbers.
func (c *columnBuilder) addInPlace(kind datum.Kind, n int64, scale uint8) bool {
	if c.isRaw || c.total.Kind != 0 || kind != c.kind || scale != c.scale || kind != datum.KindInt && kind != datum.KindSum {
		return false
	}
	last := &c.values[len(c.values)-1]
	sum, fits := datum.AddInt64(*last, n)
	if fits = fits && sum != absent; fits {
		*last = sum
	}
	return fits
}

// reopen moves the last cell to the total.
func (c *columnBuilder) reopen() int {
	last := len(c.values) - 1
	if !c.isRaw {
		addNumber(&c.total, c.kind, c.values[last], c.scale)
		return 0
	}
	var start int64
	if last > 0 {
		start = c.values[last-1]
	}
	c.total.Merge(rawValue(c.raw[start:]))
	c.raw = c.raw[:start]
	return int(c.values[last] - start)
}

// settle makes the total the last cell again.
func (c *columnBuilder) settle(row int) int {
	defer c.total.Reset()
	c.values = c.values[:row]
	switch kind := c.total.Kind; kind {
	case datum.KindInt:
		return c.putPacked(row, kind, int64(c.total.Number.Lo), 0)
	case datum.KindSum, datum.KindMin, datum.KindMax:
		if n, scale, ok := c.scaled(c.total.Number); ok {
			return c.putPacked(row, kind, n, scale)
		}
	}
	c.scratch = c.total.AppendData(c.scratch[:0])
	return c.putRaw(row, datum.Value{Kind: c.total.Kind, Data: c.scratch})
}

// finish encodes the column, and empties it.
func (c *columnBuilder) finish(out *encoder, rows int) {
	c.pad(rows)
	out.numbers(int64(len(c.name)))
	if out.header = append(out.header, c.name...); c.isRaw {
		out.numbers(0, 0, 0, int64(len(out.raw)))
		out.ints(c.values, 0, int64(len(c.raw)))
		out.raw = append(out.raw, c.raw...)
	} else {
		c.finishPacked(out)
	}
	c.kind, c.isRaw, c.values, c.raw = 0, false, c.values[:0], c.raw[:0]
}

func (c *columnBuilder) finishPacked(out *encoder) {
	low, high, lacking, zeros := int64(math.MaxInt64), int64(absent), 0, 0
	var bitmap [MaxRows / 8]byte
	for i, n := range c.values {
		var present byte
		if n != absent {
			present = 1
		} else {
			n = 0
		}
		if n == 0 {
			zeros++
		}
		bitmap[i/8%len(bitmap)] |= present << (i % 8)
		c.values[i], low, high, lacking = n, min(low, n), max(high, n), lacking+1-int(present)
	}
	var presence byte
	var base int64
	switch {
	case lacking == 0 && low > math.MaxInt32 && high-low <= math.MaxInt32 && c.kind != datum.KindSum: // times, mostly
		base, low, high = low, 0, high-low
		for i := range c.values {
			c.values[i] -= base
		}
	case lacking == 0:
	case lacking == zeros:
		presence = nonzeroRows
	default:
		presence = bitmapRows
	}
	const most = math.MaxInt64 / MaxRows
	flags := presence
	if (c.kind == datum.KindInt || c.kind == datum.KindSum) && base == 0 && -most <= low && high <= most {
		flags |= summable
	}
	out.numbers(int64(c.kind), int64(c.scale), int64(flags), base)
	if out.ints(c.values, low, high); presence == bitmapRows {
		out.arrays = append(out.arrays, bitmap[:(len(c.values)+7)/8]...)
	}
}
