package export

import (
	"bytes"
	"math/big"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"

	v1 "counterd/api/counterd/v1"
	"counterd/base/decimal"
)

// Readers skip a row group or a page by its bounds, so wrong ones lose rows in silence.
func TestParquetBoundsOfDecimalsAreSigned(t *testing.T) {
	var manyPages []string
	for i := range 50_000 {
		manyPages = append(manyPages, big.NewRat(int64(i*7919%20_001-10_000), 8).FloatString(3))
	}
	for _, sums := range [][]string{
		{"5", "-3", "100.5", "-0.25"}, {"-1", "-2"}, {"0.000000000001", "0", "255", "128"}, {"-2000000000000000.5", "3000000000000000"}, manyPages,
	} {
		var out bytes.Buffer
		write, finish := Options{Format: Parquet}.rollupWriter(&out, []*v1.ExportColumn{{Name: "sum", Kind: v1.ExportColumn_KIND_DECIMAL}}, nil)
		values := make([]*big.Rat, len(sums))
		for i, sum := range sums {
			values[i], _ = new(big.Rat).SetString(sum)
			if err := write(&v1.ExportRow{Values: []string{sum}}); err != nil {
				t.Fatal(err)
			}
		}
		if err := finish(); err != nil {
			t.Fatal(err)
		}
		file, err := parquet.OpenFile(bytes.NewReader(out.Bytes()), int64(out.Len()))
		if err != nil {
			t.Fatal(err)
		}
		check := func(part string, values []*big.Rat, low, high []byte) {
			wantLow, wantHigh := slices.MinFunc(values, (*big.Rat).Cmp), slices.MaxFunc(values, (*big.Rat).Cmp)
			if readDecimal(low).Cmp(wantLow) != 0 || readDecimal(high).Cmp(wantHigh) != 0 {
				t.Errorf("a %s of sums from %v to %v claims %v to %v", part, wantLow, wantHigh, readDecimal(low), readDecimal(high))
			}
		}
		group := file.Metadata().RowGroups[0].Columns[0].MetaData.Statistics
		check("row group", values, group.MinValue, group.MaxValue)
		index, end := file.ColumnIndexes()[0], len(values)
		for i, page := range slices.Backward(file.OffsetIndexes()[0].PageLocations) {
			check("page", values[page.FirstRowIndex:end], index.MinValues[i], index.MaxValues[i])
			end = int(page.FirstRowIndex)
		}
	}
}

// readDecimal reads a count of the smallest unit, in big-endian two's complement.
func readDecimal(encoded []byte) *big.Rat {
	units := new(big.Int).SetBytes(encoded)
	if encoded[0] >= 0x80 {
		units.Sub(units, new(big.Int).Lsh(big.NewInt(1), uint(8*len(encoded))))
	}
	return new(big.Rat).SetFrac(units, new(big.Int).Exp(big.NewInt(10), big.NewInt(decimal.Places), nil))
}
