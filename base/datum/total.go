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

// Merge folds v into t. An overflow, another kind or a damaged value spoils t.
func (t *Total) Merge(v Value) {
	switch {
	case v.Kind == KindInt:
		t.AddInt(v.Int())
	case v.Kind == KindUnique:
		if !t.takeUniques() || t.Set.Merge(v.Data) != nil {
			t.Kind = KindSpoilt
		}
	case len(v.Data) == decimal.Size:
		t.AddNumber(v.Kind, v.Number())
	default:
		t.Kind = KindSpoilt
	}
}

// Add folds other into t, as Merge would its value. It only reads other, which may be empty.
func (t *Total) Add(other *Total) {
	switch {
	case other.Kind == 0:
	case other.Kind != KindUnique:
		t.AddNumber(other.Kind, other.Number)
	case t.takeUniques():
		t.Set.Union(other.Set)
	default:
		t.Kind = KindSpoilt
	}
}

// AddInt folds in a value of KindInt.
func (t *Total) AddInt(n int64) {
	sum, ok := AddInt64(int64(t.Number.Lo), n)
	if ok && t.Kind <= KindInt {
		t.Kind, t.Number.Lo = KindInt, uint64(sum)
	} else {
		t.Kind = KindSpoilt
	}
}

// AddNumber folds in a number of a kind, given as [Total.Number] would hold it.
func (t *Total) AddNumber(kind Kind, n decimal.Number) {
	first := t.Kind == 0
	if first {
		t.Kind = kind
	}
	switch {
	case kind != t.Kind:
		t.Kind = KindSpoilt
	case kind == KindSum:
		var ok bool
		if t.Number, ok = t.Number.Add(n); !ok {
			t.Kind = KindSpoilt
		}
	case kind == KindMin || kind == KindMax:
		if first || (n.Compare(t.Number) < 0) == (kind == KindMin) {
			t.Number = n
		}
	case kind == KindInt:
		t.AddInt(int64(n.Lo))
	default:
		t.Kind = KindSpoilt
	}
}

// takeUniques readies t for a set, and reports false if it holds another kind.
func (t *Total) takeUniques() bool {
	if t.Kind != 0 && t.Kind != KindUnique {
		return false
	}
	if t.Kind = KindUnique; t.Set == nil {
		t.Set = new(unique.Set)
	}
	return true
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
