package decimal

import (
	"math"
	"math/bits"
)

// Powers has the powers of ten up to 10^[Places].
var Powers = [Places + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12}

// FromScaled returns the Number that counts n times 10^scale of its units.
func FromScaled(n int64, scale uint8) Number {
	hi, lo := bits.Mul64(uint64(n), Powers[scale])
	return Number{int64(hi - uint64(n>>63)&Powers[scale]), lo}
}

// Scaled is the inverse of [FromScaled]. It reports false unless that is exact.
func (n Number) Scaled(scale uint8) (int64, bool) {
	negative := n.Hi < 0
	if negative {
		n = n.negated()
	}
	if uint64(n.Hi) >= Powers[scale] {
		return 0, false
	}
	quotient, rest := bits.Div64(uint64(n.Hi), n.Lo, Powers[scale])
	if negative {
		return -int64(quotient), rest == 0 && quotient <= math.MaxInt64
	}
	return int64(quotient), rest == 0 && quotient <= math.MaxInt64
}
