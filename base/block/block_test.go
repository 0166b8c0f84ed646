package block

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/unique"
)

// anyValue returns one for a column. The wilder the seed, the more of them cannot be packed.
func anyValue(random *rand.Rand, column string, wild int) datum.Value {
	magnitude := int64(1) << random.IntN(3+wild*20)
	n := random.Int64N(magnitude) - random.Int64N(1+magnitude*int64(wild%2))
	switch kind := map[string]datum.Kind{"sum": datum.KindSum, "min": datum.KindMin, "max": datum.KindMax}[column]; {
	case wild == 3 && random.IntN(500) == 0:
		return datum.IntValue(math.MinInt64)
	case column == "time":
		return datum.Value{Kind: datum.KindMax, Data: decimal.FromInt(1_800_000_000_000 + random.Int64N(1e6)).Encode(nil)}
	case column == "users":
		var set unique.Set
		set.Add(random.Uint64N(40))
		return datum.Value{Kind: datum.KindUnique, Data: set.Encode(nil)}
	case kind != 0:
		return datum.Value{Kind: kind, Data: decimal.FromScaled(n, uint8(decimal.Places-random.IntN(1+4*wild))).Encode(nil)}
	}
	return datum.IntValue(n)
}

type totals map[string]*datum.Total

func (m totals) merge(key string, v datum.Value) {
	if m[key] == nil {
		m[key] = new(datum.Total)
	}
	m[key].Merge(v)
}

func (m totals) text() map[string]string {
	text := map[string]string{}
	for key, total := range m {
		text[key] = fmt.Sprintf("%v %x", total.Kind, total.AppendData(nil))
	}
	return text
}

var columns = []string{"count", "max", "min", "sum", "time", "users"}

func anyBlocks(t testing.TB, seed uint64) (blocks []*Block, want totals) {
	random, wild := rand.New(rand.NewPCG(seed, 1)), int(seed%4)
	var rows []string
	sizes := [...]int{1 + random.IntN(6), 1 << random.IntN(11), 1 << random.IntN(5)}
	for range 1 << random.IntN(14) {
		rows = append(rows, fmt.Sprintf("day/%d/%s/%d", random.IntN(sizes[0]), strings.Trim(fmt.Sprint(random.IntN(sizes[1])), "0"), random.IntN(sizes[2])))
	}
	slices.Sort(rows)
	want, sparse := totals{}, random.IntN(3)
	encoded, err := Build(func(out *Builder) {
		for _, row := range rows {
			out.Row([]byte(row), 2)
			for _, column := range columns {
				if v := anyValue(random, column, wild); random.IntN(1+sparse) == 0 {
					out.Add(out.Column(column), v)
					want.merge(row+" "+column, v)
				}
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range encoded {
		b := new(Block)
		if err := b.Parse(e.Main); err != nil {
			t.Fatal(err)
		}
		b.Raw, blocks = e.Raw, append(blocks, b)
	}
	return blocks, want
}

func TestBlocksHoldWhatWasAdded(t *testing.T) {
	for seed := range uint64(60) {
		blocks, want := anyBlocks(t, seed)
		got, last := totals{}, ""
		for _, b := range blocks {
			b.EachCell(func(row, column []byte, v datum.Value) {
				cell := string(row) + " " + string(column)
				if at := b.Search(0, b.Rows, 0, row); cell <= last || !bytes.Equal(b.AppendRow(nil, at), row) {
					t.Fatalf("seed %d: %s follows %s, and is found at %d", seed, cell, last, at)
				}
				got.merge(cell, v)
				last = cell
			})
		}
		if !maps.Equal(got.text(), want.text()) {
			t.Fatalf("seed %d: %d cells differ from the %d added", seed, len(got), len(want))
		}
	}
}

func TestGrouperMatchesALoop(t *testing.T) {
	g := NewGrouper()
	defer g.Release()
	for seed := range uint64(60) {
		blocks, _ := anyBlocks(t, seed)
		random := rand.New(rand.NewPCG(seed, 2))
		for _, b := range slices.Repeat(blocks, 4) {
			from := random.IntN(b.Rows) * random.IntN(2)
			to, fields, filters := b.Rows-random.IntN(b.Rows-from)*random.IntN(2), random.Perm(3)[:random.IntN(4)], map[int]*Filter{}
			g.Select(b, from, to)
			for _, field := range random.Perm(3)[:random.IntN(3)] {
				filters[field] = new(Filter)
				for code := range b.Fields[field].Entries {
					filters[field][code] = uint8(min(random.IntN(3), 1))
				}
				g.Keep(field, filters[field])
			}
			keyOf := func(row int) (key string) {
				for _, field := range fields {
					key += string(b.Fields[field].Piece(row)) + " "
				}
				return key
			}
			members := g.Group(fields, random.IntN(2) == 0)
			for i := 0; i < len(b.Columns) && len(members) > 0; i++ {
				c, places, got, want := &b.Columns[i], map[string]int32{}, make([]datum.Total, len(members)), make([]datum.Total, len(members))
				var at []int32
				for _, row := range members {
					if _, known := places[keyOf(int(row))]; !known {
						places[keyOf(int(row))] = int32(len(places))
					}
					at = append(at, places[keyOf(int(row))])
				}
				g.Fold(c, got, at)
				for row := from; row < to; row++ {
					kept := true
					for field, filter := range filters {
						kept = kept && filter[b.Fields[field].Code(row)] == 1
					}
					if place, known := places[keyOf(row)]; kept && !known {
						t.Fatalf("seed %d: row %d is in no group", seed, row)
					} else if kept {
						b.Fold(c, row, &want[place])
					}
				}
				for k := range want {
					if want[k].Kind == 0 && got[k].Number == (decimal.Number{}) && got[k].Kind != datum.KindMin && got[k].Kind != datum.KindMax {
						continue
					}
					if got[k].Kind != want[k].Kind || !bytes.Equal(got[k].AppendData(nil), want[k].AppendData(nil)) {
						t.Fatalf("seed %d: %s by %v is %v, not %v", seed, c.Name, fields, got[k], want[k])
					}
				}
			}
		}
	}
}

func TestRowsOutOfOrderAreRefused(t *testing.T) {
	blocks, err := Build(func(out *Builder) {
		for _, row := range []string{"a/2", "a/1"} {
			out.Row([]byte(row), 1)
			out.AddInt(out.Column("n"), 1)
		}
	})
	if err == nil || len(blocks) > 0 {
		t.Errorf("got %d blocks, and %v", len(blocks), err)
	}
}

func FuzzParse(f *testing.F) {
	blocks, _ := Build(func(out *Builder) {
		for i, column := range columns {
			out.Row(fmt.Append(nil, "day/", i), 1)
			out.Add(out.Column(column), anyValue(rand.New(rand.NewPCG(1, 1)), column, 1))
		}
	})
	f.Add(blocks[0].Main)
	f.Fuzz(func(t *testing.T, main []byte) {
		var b Block
		if b.Parse(main) == nil && b.Parse(main[:len(main)-1]) == nil {
			t.Error("a block that is cut short is taken")
		}
	})
}
