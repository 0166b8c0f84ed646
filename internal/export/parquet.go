package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/base/decimal"
	"counterd/internal/output"
)

const (
	// decimalDigits is the most that DuckDB and Spark read exactly.
	decimalDigits = 38
	// rowGroupBytes bounds the values that are held until their group is written.
	rowGroupBytes = 32 << 20
	rowsAtOnce    = 256
)

type parquetWriter struct {
	out     *parquet.Writer //nolint:staticcheck // its successor is for rows of a Go type; ours are known only at run time
	columns []*v1.ExportColumn
	covered *coverage
	// rows wait to be handed over together, which costs far less than one by one.
	rows []parquet.Row
	held int
}

// orderedGroup keeps its fields in the order given, where a [parquet.Group] sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func newParquetWriter(w io.Writer, columns []*v1.ExportColumn, covered *coverage) *parquetWriter {
	root := orderedGroup{Group: parquet.Group{}}
	for _, column := range columns {
		node := parquet.String()
		switch column.Kind {
		case v1.ExportColumn_KIND_TIME:
			node = parquet.Timestamp(parquet.Millisecond)
		case v1.ExportColumn_KIND_COUNT:
			node = parquet.Int(64)
		case v1.ExportColumn_KIND_DECIMAL:
			node = parquet.Decimal(decimal.Places, decimalDigits, parquet.FixedLenByteArrayType(decimal.Size))
		}
		// Plain values in version 1 pages are what every reader knows.
		node = parquet.Optional(parquet.Encoded(node, &parquet.Plain))
		root.Group[column.Name] = node
		root.fields = append(root.fields, parquet.Group{column.Name: node}.Fields()...)
	}
	out := parquet.NewWriter(w, parquet.NewSchema("counterd", root), parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1))
	return &parquetWriter{out: out, columns: columns, covered: covered, rows: make([]parquet.Row, 0, rowsAtOnce)}
}

func (p *parquetWriter) Row(cells ...output.Cell) error {
	row := p.rows[:len(p.rows)+1][len(p.rows)][:0]
	for i, cell := range cells {
		text, present := cell.Value()
		if p.held += len(text) + 8; !present {
			row = append(row, parquet.NullValue().Level(0, 0, i))
			continue
		}
		value, err := parquetValue(p.columns[i].Kind, text)
		if err != nil {
			return fmt.Errorf("column %q: %w", p.columns[i].Name, err)
		}
		row = append(row, value.Level(0, 1, i))
	}
	if p.rows = append(p.rows, row); len(p.rows) < rowsAtOnce && p.held < rowGroupBytes {
		return nil
	}
	if err := p.handOver(); err != nil || p.held < rowGroupBytes {
		return err
	}
	p.held = 0
	return p.out.Flush()
}

func (p *parquetWriter) handOver() error {
	_, err := p.out.WriteRows(p.rows)
	p.rows = p.rows[:0]
	return err
}

func (p *parquetWriter) Close() error { return errors.Join(p.handOver(), p.describe(), p.out.Close()) }

// describe puts a rollup's zone and gaps in the footer, so that they travel with the numbers.
func (p *parquetWriter) describe() error {
	// A server that sends no zone sends no gaps either, and an empty list would claim that there are none.
	if p.covered == nil || p.covered.zone == "" {
		return nil
	}
	gaps := make([]json.RawMessage, len(p.covered.gaps))
	for i, gap := range p.covered.gaps {
		var err error
		if gaps[i], err = (codec.JSON{}).Marshal(gap); err != nil {
			return err
		}
	}
	list, err := json.Marshal(gaps)
	p.out.SetKeyValueMetadata("counterd.zone", p.covered.zone)
	p.out.SetKeyValueMetadata("counterd.gaps", string(list))
	return err
}

func parquetValue(kind v1.ExportColumn_Kind, text string) (parquet.Value, error) {
	switch kind {
	case v1.ExportColumn_KIND_TIME:
		t, err := time.Parse(time.RFC3339, text)
		return parquet.Int64Value(t.UnixMilli()), err
	case v1.ExportColumn_KIND_COUNT:
		n, err := strconv.ParseInt(text, 10, 64)
		return parquet.Int64Value(n), err
	case v1.ExportColumn_KIND_DECIMAL:
		units, err := decimalUnits(text)
		return parquet.FixedLenByteArrayValue(units), err
	}
	return parquet.ByteArrayValue([]byte(text)), nil
}

// decimalUnits returns a number's count of the smallest unit, in big-endian two's complement.
func decimalUnits(text string) ([]byte, error) {
	if n, err := decimal.Parse([]byte(text)); err == nil {
		return n.Encode(nil), nil
	}
	// A total may be larger than any one event's value.
	whole, fraction, _ := strings.Cut(text, ".")
	units, ok := new(big.Int).SetString(whole+(fraction + strings.Repeat("0", decimal.Places))[:decimal.Places], 10)
	if !ok || len(strings.TrimPrefix(whole, "-")) > decimalDigits-decimal.Places {
		return nil, fmt.Errorf("%s does not fit a Parquet decimal of %d digits; export it as CSV", text, decimalDigits)
	}
	if units.Sign() < 0 {
		units.Add(units, new(big.Int).Lsh(big.NewInt(1), 8*decimal.Size))
	}
	return units.FillBytes(make([]byte, decimal.Size)), nil
}
