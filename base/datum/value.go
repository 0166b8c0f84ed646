// Package datum has the typed values that cells hold, and merges them.
package datum

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"regexp"
	"strconv"
	"time"

	"counterd/base/decimal"
	"counterd/base/fault"
	"counterd/base/unique"
)

// Kind is the type of a cell's value. The numbers are part of the stored format.
type Kind uint8

const (
	KindInt     Kind = iota + 1 // zigzag varint
	KindString                  // UTF-8
	KindBytes                   // as given
	KindDouble                  // IEEE bits, big-endian
	KindBool                    // 00 or 01
	KindDecimal                 // the text as written
	KindTime                    // Unix seconds (8) and nanoseconds (4), big-endian

	// These kinds, and KindInt, can be merged into a [Total].
	KindSum    // decimal.Number
	KindMin    // decimal.Number
	KindMax    // decimal.Number
	KindUnique // unique.Set

	// KindSpoilt is what a merge leaves if it overflows or meets another kind:
	// a merge has nobody to refuse, and must not wrap.
	KindSpoilt
)

var kindNames = [...]string{"nothing", "int64", "string", "bytes", "double", "bool", "decimal", "time",
	"sum", "min", "max", "unique", "overflowed counter"}

func (k Kind) String() string { return kindNames[k] }

// ErrSpoilt is the answer for a cell of [KindSpoilt].
var ErrSpoilt = fault.OutOfRange.Errorf("the counter has overflowed")

// Value is a typed value. Each accessor requires its kind.
type Value struct {
	Kind Kind
	Data []byte
}

// IntValue returns a counter.
func IntValue(n int64) Value { return Value{KindInt, binary.AppendVarint(nil, n)} }

// StringValue returns a text value.
func StringValue(s string) Value { return Value{KindString, []byte(s)} }

// BytesValue returns a binary value that shares b.
func BytesValue(b []byte) Value { return Value{KindBytes, b} }

// DoubleValue returns a floating-point value.
func DoubleValue(f float64) Value {
	return Value{KindDouble, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}
}

// BoolValue returns a truth value.
func BoolValue(b bool) Value {
	if b {
		return Value{KindBool, []byte{1}}
	}
	return Value{KindBool, []byte{0}}
}

var decimalSyntax = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// DecimalValue returns a decimal that reads back exactly as it is written.
func DecimalValue(text string) (Value, error) {
	if len(text) > 1000 || !decimalSyntax.MatchString(text) {
		return Value{}, fault.Invalid.Errorf("%.40q is not a decimal number of up to 1,000 characters", text)
	}
	return Value{KindDecimal, []byte(text)}, nil
}

// TimeValue returns an instant.
func TimeValue(t time.Time) Value {
	seconds := binary.BigEndian.AppendUint64(nil, uint64(t.Unix()))
	return Value{KindTime, binary.BigEndian.AppendUint32(seconds, uint32(t.Nanosecond()))}
}

// Int reads KindInt.
func (v Value) Int() int64 {
	n, _ := binary.Varint(v.Data)
	return n
}

// Double reads KindDouble.
func (v Value) Double() float64 { return math.Float64frombits(binary.BigEndian.Uint64(v.Data)) }

// Bool reads KindBool.
func (v Value) Bool() bool { return v.Data[0] != 0 }

// Time reads KindTime.
func (v Value) Time() time.Time {
	return time.Unix(int64(binary.BigEndian.Uint64(v.Data)), int64(binary.BigEndian.Uint32(v.Data[8:]))).UTC()
}

// Number reads KindSum, KindMin and KindMax.
func (v Value) Number() decimal.Number { return decimal.Decode(v.Data) }

// Uniques reads KindUnique.
func (v Value) Uniques() (n int64, estimated bool) {
	n, estimated, _ = unique.Count(v.Data) // Pebble's checksums have verified the bytes
	return n, estimated
}

// IsCounter reports whether increments can add to the value: an int64, or eight raw bytes as in HBase.
func (v Value) IsCounter() bool { return v.Kind == KindInt || v.Kind == KindBytes && len(v.Data) == 8 }

// Counter reads a value that increments can add to.
func (v Value) Counter() (int64, error) {
	switch {
	case v.Kind == KindInt:
		return v.Int(), nil
	case v.IsCounter():
		return int64(binary.BigEndian.Uint64(v.Data)), nil
	}
	return 0, NotACounter(v.Kind, len(v.Data))
}

// NotACounter is the error of [Value.Counter] for a value of this kind and width.
func NotACounter(kind Kind, width int) error {
	if kind == KindSpoilt {
		return ErrSpoilt
	}
	return fault.Precondition.Errorf("Field is not a long, it's %d bytes wide (type %s)", width, kind)
}

// AppendText appends the value as text; bytes come out in base64.
func (v Value) AppendText(dst []byte) []byte {
	switch v.Kind {
	case KindInt:
		return strconv.AppendInt(dst, v.Int(), 10)
	case KindBytes:
		return base64.StdEncoding.AppendEncode(dst, v.Data)
	case KindDouble:
		return strconv.AppendFloat(dst, v.Double(), 'g', -1, 64)
	case KindBool:
		return strconv.AppendBool(dst, v.Bool())
	case KindTime:
		return v.Time().AppendFormat(dst, time.RFC3339Nano)
	case KindSum, KindMin, KindMax:
		return v.Number().Append(dst)
	case KindUnique:
		n, _ := v.Uniques()
		return strconv.AppendInt(dst, n, 10)
	case KindSpoilt:
		return append(dst, "overflow"...)
	}
	return append(dst, v.Data...)
}

func (v Value) String() string { return string(v.AppendText(nil)) }

// AddInt64 returns a+b, and false if that does not fit.
func AddInt64(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum^a)&(sum^b) >= 0
}
