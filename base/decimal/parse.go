package decimal

import (
	"bytes"
	"errors"
)

// Errors of [Parse].
var (
	ErrSyntax = errors.New("not a number")
	ErrRange  = errors.New("beyond the limit of 10^15")
)

// limitDigits makes the limit 10^15, which leaves room to add 10^11 of the largest values.
const limitDigits = 15

var limit = FromInt(1e15)

// Parse reads a number of at most 10^15 in size, with an optional sign, point
// and exponent. Digits beyond [Places] are rounded half to even.
func Parse(text []byte) (Number, error) {
	negative, text := cutSign(text)
	n, ok := parseShort(text)
	if !ok {
		var err error
		if n, err = parseLong(text); err != nil {
			return Number{}, err
		}
	}
	if n.Compare(limit) > 0 {
		return Number{}, ErrRange
	}
	if negative {
		n = n.negated()
	}
	return n, nil
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// parseShort reads the usual number: few digits, no exponent, nothing to round.
func parseShort(text []byte) (Number, bool) {
	if len(text) == 0 || len(text) > Places+1 {
		return Number{}, false
	}
	var digits uint64
	places := 0
	for i, c := range text {
		if c-'0' <= 9 {
			digits = digits*10 + uint64(c-'0')
		} else if c == '.' && places == 0 && i+1 < len(text) {
			places = len(text) - i - 1
		} else {
			return Number{}, false
		}
	}
	return product(digits, Powers[Places-places]), true
}

func parseLong(text []byte) (Number, error) {
	exponent := 0
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		negative, digits := cutSign(text[at+1:])
		if len(digits) == 0 || !allDigits(digits) {
			return Number{}, ErrSyntax
		}
		for _, c := range digits {
			exponent = min(exponent*10+int(c-'0'), 1<<27)
		}
		if negative {
			exponent = -exponent
		}
		text = text[:at]
	}
	before, after, _ := bytes.Cut(text, []byte{'.'})
	if len(before)+len(after) == 0 || !allDigits(before) || !allDigits(after) {
		return Number{}, ErrSyntax
	}

	var whole, fraction uint64
	var next byte // the first digit dropped
	var more bool // whether any later one is not zero
	weight := len(before) + exponent
	for _, part := range [...][]byte{before, after} {
		for _, c := range part {
			weight--
			switch digit := uint64(c - '0'); {
			case digit == 0:
			case weight > limitDigits:
				return Number{}, ErrRange
			case weight >= 0:
				whole += digit * Powers[weight/2] * Powers[weight-weight/2]
			case weight >= -Places:
				fraction += digit * Powers[Places+weight]
			case weight == -Places-1:
				next = c - '0'
			default:
				more = true
			}
		}
	}
	if next > 5 || next == 5 && (more || fraction%2 == 1) {
		fraction++
	}
	n, _ := product(whole, unit).Add(Number{Lo: fraction})
	return n, nil
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return true
}
