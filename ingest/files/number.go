package files

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// decimalMark is what comes before a fraction.
type decimalMark int

const (
	point decimalMark = iota
	comma
)

func (m decimalMark) String() string { return [...]string{"point", "comma"}[m] }

// Thousands are grouped by the other mark, a space or an apostrophe; India groups by two above them.
var numberPatterns = [...]*regexp.Regexp{
	point: regexp.MustCompile(`^([1-9]\d{0,2}([,'’\p{Zs}]\d{2,3})*[,'’\p{Zs}]\d{3}|\d*)(\.\d+)?([eE][-+]?\d+)?$`),
	comma: regexp.MustCompile(`^([1-9]\d{0,2}([.'’\p{Zs}]\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?$`),
}

// number is a cell as reports and spreadsheets write numbers: "-$1,234.50", "(12,5 €)", "3%".
type number struct {
	// digits are as written, with their marks and exponent.
	digits []byte
	// unit is a currency, "%" or empty.
	unit     string
	negative bool
	// fits says with which decimal marks the digits are a number.
	fits [2]bool
	// hasMark says that the digits hold a point or a comma.
	hasMark bool
	// short is their value if they have at most one mark, taken as the decimal one. Otherwise it is zero.
	short float64
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// parse reports whether a cell is a number.
func (n *number) parse(cell []byte) bool {
	if n.parseShort(cell) {
		return true
	}
	from, to := 0, len(cell)
	for from < to && !isDigit(cell[from]) {
		from++
	}
	for from < to && !isDigit(cell[to-1]) {
		to--
	}
	if from == to {
		return false
	}
	if from > 0 && (cell[from-1] == '.' || cell[from-1] == ',') {
		// ".5" starts with its mark, and "Rs.500" and "S/.500" do not.
		if before, _ := utf8.DecodeLastRune(cell[:from-1]); !unicode.IsLetter(before) && before != '/' {
			from--
		}
	}
	*n = number{digits: cell[from:to]}
	if !n.parseShort(n.digits) {
		n.fits = [2]bool{numberPatterns[point].Match(n.digits), numberPatterns[comma].Match(n.digits)}
		n.hasMark = bytes.ContainsAny(n.digits, ".,")
	}
	return (n.fits[point] || n.fits[comma]) && n.parseAffixes(cell[:from], cell[to:])
}

// parseShort reads the usual digits, with at most one mark, as the patterns would but faster.
func (n *number) parseShort(digits []byte) bool {
	if len(digits) == 0 || len(digits) > 18 {
		return false
	}
	value, at, last := int64(0), -1, len(digits)-1
	for i, c := range digits {
		if isDigit(c) {
			value = value*10 + int64(c-'0')
		} else if at >= 0 || i == last || c != '.' && c != ',' {
			return false
		} else {
			at = i
		}
	}
	n.digits, n.unit, n.negative, n.hasMark = digits, "", false, at >= 0
	if n.short, n.fits = float64(value), [2]bool{true, true}; n.hasMark {
		groups := last-at == 3 && at >= 1 && at <= 3 && digits[0] != '0'
		n.short, n.fits = n.short/math.Pow10(last-at), [2]bool{point: digits[at] == '.' || groups, comma: digits[at] == ',' || groups}
	}
	return true
}

// parseAffixes reads the sign and the unit, which may stand on either side of the digits.
func (n *number) parseAffixes(before, after []byte) bool {
	signs, opened, closed := 0, false, false
	for side, affix := range [...][]byte{before, after} {
		symbol := make([]byte, 0, 16)
		for _, r := range string(affix) {
			switch {
			case isDash(r):
				n.negative, signs = true, signs+1
			case r == '(' && side == 0:
				n.negative, signs, opened = true, signs+1, true
			case r == ')' && side == 1:
				closed = true
			case r == '+' && side == 0:
				signs++
			case !isPadding(r):
				symbol = utf8.AppendRune(symbol, r)
			}
		}
		if len(symbol) > 0 {
			unit, known := units()[string(symbol)]
			if n.unit += unit; !known {
				return false
			}
		}
	}
	return signs <= 1 && opened == closed
}

func isDash(r rune) bool { return r == '-' || r == '−' || r == '–' || r == '—' }

// isPadding includes the marks of writing direction that locales put around a currency.
func isPadding(r rune) bool {
	return unicode.IsSpace(r) || r >= utf8.RuneSelf && unicode.Is(unicode.Bidi_Control, r)
}

// isNoValue reports whether a cell is empty or dashes, as in a report's "--" and an account's "$ -".
func isNoValue(cell []byte) bool {
	// Other signs and spaces start with one of the last two bytes.
	return len(cell) == 0 || (cell[0] <= '-' || cell[0] == 0xc2 || cell[0] == 0xe2) && isDashes(cell)
}

func isDashes(cell []byte) bool {
	rest := bytes.TrimFunc(cell, func(r rune) bool { return isPadding(r) || unicode.Is(unicode.Sc, r) })
	return len(rest) > 0 && len(bytes.TrimFunc(rest, isDash)) == 0
}

// ambiguous reports whether the number's value depends on the decimal mark, as that of 1,234 does.
func (n *number) ambiguous() bool { return n.hasMark && n.fits[point] && n.fits[comma] }

// appendPlain appends the number as JSON writes it, given a mark that it fits.
func (n *number) appendPlain(dst []byte, mark decimalMark) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	for _, c := range n.digits {
		if c == ".,"[mark] {
			dst = append(dst, '.')
		} else if isDigit(c) || c == '-' || c == '+' || c == 'e' || c == 'E' {
			dst = append(dst, c)
		}
	}
	return dst
}

// approximate sets the number's value with each decimal mark or, if it fits only one, with that.
func (n *number) approximate(values *[2]float64) {
	if n.short != 0 && !n.negative && !n.ambiguous() {
		values[point], values[comma] = n.short, n.short
		return
	}
	mark := point
	if !n.fits[point] {
		mark = comma
	}
	value := n.float(mark)
	if values[point], values[comma] = value, value; n.ambiguous() {
		values[comma] = n.float(comma)
	}
}

func (n *number) float(mark decimalMark) float64 {
	value, scale, inFraction := 0.0, 1.0, false
	for _, c := range n.digits {
		switch {
		case isDigit(c):
			if value = value*10 + float64(c-'0'); inFraction {
				scale *= 10
			}
		case c == ".,"[mark]:
			inFraction = true
		case c|0x20 == 'e':
			value, _ = strconv.ParseFloat(string(n.appendPlain(nil, mark)), 64)
			return value
		}
	}
	if n.negative {
		value = -value
	}
	return value / scale
}
