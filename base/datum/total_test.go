package datum

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"counterd/base/decimal"
	"counterd/base/unique"
)

func number(kind Kind, n int64) Value { return Value{kind, decimal.FromInt(n).Encode(nil)} }

func uniques(from, to int) Value {
	rng := rand.New(rand.NewPCG(1, 1))
	var set unique.Set
	for i := range to {
		if hash := rng.Uint64(); i >= from {
			set.Add(hash)
		}
	}
	return Value{KindUnique, set.Encode(nil)}
}

func totalOf(values []Value) *Total {
	total := new(Total)
	for _, v := range values {
		total.Merge(v)
	}
	return total
}

func TestMergeAndAddAgree(t *testing.T) {
	spoilt, hugeSum := Value{Kind: KindSpoilt}, Value{KindSum, decimal.Number{Hi: math.MaxInt64}.Encode(nil)}
	for name, c := range map[string]struct {
		values []Value
		want   Value
	}{
		"nothing":        {nil, Value{}},
		"ints":           {[]Value{IntValue(2), IntValue(-7), IntValue(1)}, IntValue(-4)},
		"sum":            {[]Value{number(KindSum, 2), number(KindSum, -7)}, number(KindSum, -5)},
		"min":            {[]Value{number(KindMin, 4), number(KindMin, 2), number(KindMin, 3)}, number(KindMin, 2)},
		"max":            {[]Value{number(KindMax, -4), number(KindMax, -2), number(KindMax, -3)}, number(KindMax, -2)},
		"uniques":        {[]Value{uniques(0, 9), uniques(5, 300), uniques(200, 2000)}, uniques(0, 2000)},
		"int overflow":   {[]Value{IntValue(math.MaxInt64), IntValue(1), IntValue(0)}, spoilt},
		"sum overflow":   {[]Value{hugeSum, hugeSum}, spoilt},
		"min and max":    {[]Value{number(KindMin, 1), number(KindMax, 1)}, spoilt},
		"sum and int":    {[]Value{number(KindSum, 1), IntValue(1)}, spoilt},
		"int and set":    {[]Value{IntValue(1), uniques(0, 1)}, spoilt},
		"already spoilt": {[]Value{IntValue(1), spoilt, IntValue(1)}, spoilt},
		"text":           {[]Value{StringValue("sixteen letters!")}, spoilt},
		"damaged sum":    {[]Value{{KindSum, []byte{1}}}, spoilt},
		"damaged set":    {[]Value{{KindUnique, []byte{9}}}, spoilt},
	} {
		for split := range len(c.values) + 1 {
			total := totalOf(c.values[:split])
			total.Add(totalOf(c.values[split:]))
			if got := (Value{total.Kind, total.AppendData(nil)}); got.Kind != c.want.Kind || !bytes.Equal(got.Data, c.want.Data) {
				t.Errorf("%s, split at %d: got %s %v, want %v", name, split, got.Kind, got, c.want)
			}
		}
	}
}

func TestUniquesDoesNotAllocate(t *testing.T) {
	for _, members := range []int{100, 1000, 20_000} {
		v := uniques(0, members)
		var n int64
		if allocs := testing.AllocsPerRun(5, func() { n, _ = v.Uniques() }); allocs != 0 || math.Abs(float64(n)/float64(members)-1) > 0.03 {
			t.Errorf("%d members: counted %d with %v allocations", members, n, allocs)
		}
	}
}

func BenchmarkTotal(b *testing.B) {
	b.Run("AddInt", func(b *testing.B) {
		var total Total
		for b.Loop() {
			total.AddInt(3)
		}
	})
	b.Run("AddNumber", func(b *testing.B) {
		var total Total
		for n := decimal.FromInt(3); b.Loop(); {
			total.AddNumber(KindSum, n)
		}
	})
}
