package datum

import (
	"encoding/binary"

	"counterd/base/decimal"
	"counterd/base/unique"
)

// Total combines values of one mergeable kind, in any order.
// Its zero value holds nothing.
type Total struct {
	Kind Kind
	// Number is the total of a sum, min or max; for KindInt, Lo is the int64.
	Number decimal.Number
	Set    *unique.Set
}

// Merge folds v into t.
func (t *Total) Merge(v Value) {
	first := t.Kind == 0
	if first {
		t.Kind = v.Kind
	}
	ok := true
	switch {
	case v.Kind != t.Kind:
		ok = false
	case v.Kind == KindInt:
		var sum int64
		sum, ok = AddInt64(int64(t.Number.Lo), v.Int())
		t.Number.Lo = uint64(sum)
	case v.Kind == KindSum:
		t.Number, ok = t.Number.Add(v.Number())
	case v.Kind == KindMin || v.Kind == KindMax:
		if n := v.Number(); first || (n.Compare(t.Number) < 0) == (v.Kind == KindMin) {
			t.Number = n
		}
	case v.Kind == KindUnique:
		if t.Set == nil {
			t.Set = new(unique.Set)
		}
		ok = t.Set.Merge(v.Data) == nil
	default:
		ok = false
	}
	if !ok {
		t.Kind = KindSpoilt
	}
}

// Reset empties t, keeping its memory.
func (t *Total) Reset() {
	t.Kind, t.Number = 0, decimal.Number{}
	if t.Set != nil {
		t.Set.Reset()
	}
}

// SetSize returns about how many bytes t holds beyond its own.
func (t *Total) SetSize() int {
	if t.Set == nil {
		return 0
	}
	return t.Set.Size()
}

// AppendData appends the data of the total's [Value].
func (t *Total) AppendData(dst []byte) []byte {
	switch t.Kind {
	case KindInt:
		return binary.AppendVarint(dst, int64(t.Number.Lo))
	case KindSum, KindMin, KindMax:
		return t.Number.Encode(dst)
	case KindUnique:
		return t.Set.Encode(dst)
	}
	return dst
}
