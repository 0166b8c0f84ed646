package shell

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	pb "counterd/api/counterd/v1"
	"counterd/base/hbytes"
	"counterd/internal/client"
	"counterd/internal/output"
	"counterd/internal/shell/syntax"
)

// twoColumns lays out lines as HBase does: on a terminal the left column takes
// a quarter of the width and both wrap; elsewhere nothing is padded.
type twoColumns struct {
	out   io.Writer
	width int
}

func terminalWidth(out io.Writer) int {
	const narrowest = 20
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width >= narrowest {
			return width
		}
	}
	return 0
}

func (t twoColumns) header(left, right string) error {
	_, err := fmt.Fprintf(t.out, "%-*s  %s\n", t.width/4, left, right)
	return err
}

// row needs left to be ASCII.
func (t twoColumns) row(left, right string) error {
	if t.width == 0 {
		_, err := io.WriteString(t.out, " "+left+" "+right+"\n")
		return err
	}
	for left != "" || right != "" {
		// No character takes more than a few bytes a column, and measuring the rest for each line would be slow.
		room := t.width - t.width/4 - 2
		leftPart := left[:min(len(left), t.width/4)]
		rightPart := runewidth.Truncate(strings.ToValidUTF8(right[:min(len(right), 8*room)], ""), room, "")
		if _, err := fmt.Fprintf(t.out, " %-*s %s\n", t.width/4, leftPart, rightPart); err != nil {
			return err
		}
		left, right = left[len(leftPart):], right[len(rightPart):]
	}
	return nil
}

// converter shows a cell's value, as the method of HBase's Bytes class by the same name would.
type converter func(*pb.Cell) (string, error)

var converters = map[string]converter{
	"toStringBinary": toStringBinary,
	"toHex":          func(cell *pb.Cell) (string, error) { return hex.EncodeToString(cellBytes(cell)), nil },
	"toBigDecimal":   func(cell *pb.Cell) (string, error) { return hbytes.Decimal(cellBytes(cell)) },

	"toLong":    fixedWidth("a long", 8, func(bits uint64) string { return strconv.FormatInt(int64(bits), 10) }),
	"toInt":     fixedWidth("an int", 4, func(bits uint64) string { return strconv.Itoa(int(int32(bits))) }),
	"toShort":   fixedWidth("a short", 2, func(bits uint64) string { return strconv.Itoa(int(int16(bits))) }),
	"toBoolean": fixedWidth("a boolean", 1, func(bits uint64) string { return strconv.FormatBool(bits != 0) }),
	"toDouble":  fixedWidth("a double", 8, func(bits uint64) string { return syntax.FormatFloat(math.Float64frombits(bits), 64) }),
	"toFloat": fixedWidth("a float", 4, func(bits uint64) string {
		return syntax.FormatFloat(float64(math.Float32frombits(uint32(bits))), 32)
	}),

	// Cells know their types, so this one reads them all.
	"toString": func(cell *pb.Cell) (string, error) {
		_, text := client.CellText(cell)
		if data := cell.GetBytesValue(); data != nil {
			text = string(data)
		}
		return output.ForTerminal(text), nil
	},
}

func toStringBinary(cell *pb.Cell) (string, error) { return hbytes.Escape(cellBytes(cell)), nil }

func fixedWidth(name string, width int, show func(bits uint64) string) converter {
	return func(cell *pb.Cell) (string, error) {
		data := cellBytes(cell)
		if len(data) != width {
			return "", fmt.Errorf("the value is not %s, it's %d bytes wide; toString shows a value of any type", name, len(data))
		}
		var padded [8]byte
		copy(padded[8-width:], data)
		return show(binary.BigEndian.Uint64(padded[:])), nil
	}
}

// cellBytes gives the bytes that HBase would hold for a value.
func cellBytes(cell *pb.Cell) []byte {
	switch value := cell.GetValue().(type) {
	case *pb.Cell_IntValue:
		return hbytes.AppendInt(nil, value.IntValue)
	case *pb.Cell_StringValue:
		return []byte(value.StringValue)
	case *pb.Cell_DoubleValue:
		return hbytes.AppendDouble(nil, value.DoubleValue)
	case *pb.Cell_BoolValue:
		return hbytes.AppendBool(nil, value.BoolValue)
	case *pb.Cell_DecimalValue:
		return hbytes.AppendDecimal(nil, value.DecimalValue)
	case *pb.Cell_TimeValue:
		return hbytes.AppendInt(nil, value.TimeValue.AsTime().UnixMilli())
	case *pb.Cell_UniqueValue:
		return hbytes.AppendInt(nil, value.UniqueValue.GetCount())
	}
	return cell.GetBytesValue()
}
