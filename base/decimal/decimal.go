// Package decimal adds decimal numbers exactly, in 128 bits with 12 places.
// Nothing in it passes through a float, and adding or parsing never allocates.
package decimal

import (
	"cmp"
	"encoding/binary"
	"math/big"
	"math/bits"
	"strconv"
)

// Places is the number of digits kept after the point.
const Places = 12

const unit = 1_000_000_000_000

// Size is the length of a number's binary form.
const Size = 16

// Number is a two's-complement count of 10^-12. Its zero value is 0.
type Number struct {
	Hi int64
	Lo uint64
}

// FromInt returns n as a Number.
func FromInt(n int64) Number { return FromScaled(n, Places) }

func product(a, b uint64) Number {
	hi, lo := bits.Mul64(a, b)
	return Number{int64(hi), lo}
}

func (n Number) negated() Number {
	lo, borrow := bits.Sub64(0, n.Lo, 0)
	return Number{-n.Hi - int64(borrow), lo}
}

// Add returns n+m, and false if that does not fit.
func (n Number) Add(m Number) (Number, bool) {
	lo, carry := bits.Add64(n.Lo, m.Lo, 0)
	hi := n.Hi + m.Hi + int64(carry)
	return Number{hi, lo}, (hi^n.Hi)&(hi^m.Hi) >= 0
}

// Compare returns -1, 0 or 1 as n is less than, equal to or greater than m.
func (n Number) Compare(m Number) int {
	if n.Hi != m.Hi {
		return cmp.Compare(n.Hi, m.Hi)
	}
	return cmp.Compare(n.Lo, m.Lo)
}

// Divide returns n/m rounded half to even, and false if m is zero or the
// quotient does not fit.
func (n Number) Divide(m Number) (Number, bool) {
	if m == (Number{}) {
		return Number{}, false
	}
	dividend, divisor := n.magnitude(), m.magnitude()
	quotient, rest := dividend.QuoRem(dividend.Mul(dividend, big.NewInt(unit)), divisor, new(big.Int))
	if half := rest.Lsh(rest, 1).Cmp(divisor); half > 0 || half == 0 && quotient.Bit(0) == 1 {
		quotient.Add(quotient, big.NewInt(1))
	}
	if quotient.BitLen() > 127 {
		return Number{}, false
	}
	result := Decode(quotient.FillBytes(make([]byte, Size)))
	if n.Hi^m.Hi < 0 {
		result = result.negated()
	}
	return result, true
}

func (n Number) magnitude() *big.Int {
	if n.Hi < 0 {
		n = n.negated()
	}
	return new(big.Int).SetBytes(n.Encode(nil))
}

// Encode appends n's binary form: [Size] bytes, big-endian.
func (n Number) Encode(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(n.Hi)), n.Lo)
}

// Decode reads what [Number.Encode] wrote.
func Decode(b []byte) Number {
	return Number{int64(binary.BigEndian.Uint64(b)), binary.BigEndian.Uint64(b[8:])}
}

// Append appends n's shortest exact text.
func (n Number) Append(dst []byte) []byte {
	if n.Hi < 0 {
		dst, n = append(dst, '-'), n.negated()
	}
	hi := uint64(n.Hi)
	whole, fraction := bits.Div64(hi%unit, n.Lo, unit)
	if hi < unit {
		dst = strconv.AppendUint(dst, whole, 10)
	} else {
		upper, lower := bits.Div64(hi/unit, whole, unit)
		dst = appendPadded(strconv.AppendUint(dst, upper, 10), lower)
	}
	if fraction == 0 {
		return dst
	}
	dst = appendPadded(append(dst, '.'), fraction)
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

func appendPadded(dst []byte, n uint64) []byte {
	var digits [Places + 1]byte
	return append(dst, strconv.AppendUint(digits[:0], unit+n, 10)[1:]...)
}

func (n Number) String() string {
	var text [48]byte
	return string(n.Append(text[:0]))
}
