// Package hbytes encodes values as HBase stores and prints them.
package hbytes

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// Escape leaves printable ASCII as it is, and writes other bytes and the backslash as \xHH.
func Escape[T string | []byte](data T) string {
	const digits = "0123456789ABCDEF"
	text := make([]byte, 0, len(data))
	for i := range len(data) {
		if c := data[i]; ' ' <= c && c <= '~' && c != '\\' {
			text = append(text, c)
		} else {
			text = append(text, '\\', 'x', digits[c>>4], digits[c&15])
		}
	}
	return string(text)
}

// Unescape undoes [Escape].
func Unescape(text string) ([]byte, error) {
	parts := strings.Split(text, `\`)
	data := []byte(parts[0])
	for _, part := range parts[1:] {
		var err error
		if len(part) >= 3 && part[0] == 'x' {
			if data, err = hex.AppendDecode(data, []byte(part[1:3])); err == nil {
				data = append(data, part[3:]...)
				continue
			}
		}
		return nil, fmt.Errorf(`%q: a backslash must start \xHH, and is itself \x5C`, text)
	}
	return data, nil
}

// AppendInt appends 8 big-endian bytes.
func AppendInt(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

// AppendDouble appends the IEEE bits.
func AppendDouble(dst []byte, f float64) []byte {
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f))
}

// AppendBool appends FF or 00.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 0xFF)
	}
	return append(dst, 0)
}

// AppendDecimal appends a 4-byte scale, then the unscaled value in the fewest
// bytes of two's complement. The decimal must be valid.
func AppendDecimal(dst []byte, decimal string) []byte {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(decimal), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	shift, _ := strconv.Atoi(exponent)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(fraction)-shift))

	unscaled := new(big.Int)
	unscaled.SetString(whole+fraction, 10)
	negative := unscaled.Sign() < 0
	if negative {
		unscaled.Not(unscaled)
	}
	data := unscaled.FillBytes(make([]byte, unscaled.BitLen()/8+1))
	if negative {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return append(dst, data...)
}

// Decimal reads what [AppendDecimal] wrote.
func Decimal(data []byte) (string, error) {
	if len(data) < 5 {
		return "", fmt.Errorf("a decimal has at least 5 bytes, and this value has %d", len(data))
	}
	scale := int(int32(binary.BigEndian.Uint32(data)))
	unscaled := new(big.Int).SetBytes(data[4:])
	if data[4] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data[4:]))))
	}
	const maxPlainScale = 100
	if scale < 0 || scale > maxPlainScale {
		return fmt.Sprintf("%vE%+d", unscaled, -scale), nil
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return new(big.Rat).SetFrac(unscaled, power).FloatString(scale), nil
}
