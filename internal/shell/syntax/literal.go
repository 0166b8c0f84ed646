package syntax

import (
	"errors"
	"io"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxNumberLength keeps the conversion of a number cheap.
const maxNumberLength = 1000

var (
	numberPattern = regexp.MustCompile(`^[-+]?(?:0[xXbBoO]\w*|\d[\d_]*(\.\d[\d_]*)?([eE][-+]?\d+)?)`)
	escapePattern = regexp.MustCompile(`^(?:x([[:xdigit:]]{1,2})|([0-7]{1,3})|u([[:xdigit:]]{4})|u\{([[:xdigit:]]{1,6})\})`)
)

// number reads a number as Ruby does: 1_000, 0x1F, and 010 for eight.
func (p *Parser) number() (Kind, string, error) {
	start := p.at
	match := numberPattern.FindStringSubmatch(p.rest()[:min(len(p.rest()), maxNumberLength+1)])
	if match == nil {
		return Nil, "", start.expected("a value")
	}
	if len(match[0]) > maxNumberLength {
		return Nil, "", start.Errorf("syntax error: the number is longer than the limit of %d digits", maxNumberLength)
	}
	p.at.Offset += len(match[0])
	if match[1] == "" && match[2] == "" {
		if n, ok := new(big.Int).SetString(match[0], 0); ok {
			return Integer, n.String(), nil
		}
	} else if f, err := strconv.ParseFloat(strings.ReplaceAll(match[0], "_", ""), 64); err == nil {
		return Float, FormatFloat(f, 64), nil
	}
	return Nil, "", start.Errorf("syntax error: %.40s is not a valid number; put it in quotes if it is text", match[0])
}

// FormatFloat formats a float of the given bit size as Ruby does: 1.0, 2.5 or 1.0e+20.
func FormatFloat(f float64, bitSize int) string {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(strconv.FormatFloat(f, 'f', -1, 64))
	}
	form := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		form = 'e'
	}
	text := strconv.FormatFloat(f, form, -1, bitSize)
	if strings.Contains(text, ".") {
		return text
	}
	digits, _, _ := strings.Cut(text, "e")
	return digits + ".0" + text[len(digits):]
}

// quoted reads a string, which may span lines.
func (p *Parser) quoted() (string, error) {
	start, quote := p.at, p.rest()[:1]
	p.at.Offset++
	var text []byte
	for !p.take(quote) {
		var err error
		switch {
		case p.rest() == "":
			if err = p.nextLine(true); errors.Is(err, io.EOF) {
				err = start.Errorf("syntax error: this string has no closing %s", quote)
			}
		case quote == `"` && strings.HasPrefix(p.rest(), "#{"):
			err = p.at.Errorf(`syntax error: this shell is not Ruby, and does not fill in #{...}; write \#{ for the characters`)
		case quote == `"` && p.rest()[0] == '\\':
			text, err = p.appendEscape(text)
		case p.take("\r\n"):
			text = append(text, '\n')
		default:
			if strings.HasPrefix(p.rest(), `\\`) || strings.HasPrefix(p.rest(), `\'`) {
				p.at.Offset++
			}
			text = append(text, p.rest()[0])
			p.at.Offset++
		}
		if err != nil {
			return "", err
		}
	}
	return string(text), nil
}

// appendEscape reads a backslash and what follows it in double quotes.
func (p *Parser) appendEscape(text []byte) ([]byte, error) {
	start := p.at
	p.at.Offset++
	if p.rest() == "" || p.take("\n") || p.take("\r\n") {
		return text, nil
	}
	const longestEscape = len("u{10FFFF}")
	if match := escapePattern.FindStringSubmatch(p.rest()[:min(len(p.rest()), longestEscape)]); match != nil {
		p.at.Offset += len(match[0])
		if match[2] != "" {
			n, _ := strconv.ParseUint(match[2], 8, 16)
			return append(text, byte(n)), nil
		}
		n, _ := strconv.ParseUint(match[1]+match[3]+match[4], 16, 32)
		if match[1] != "" {
			return append(text, byte(n)), nil
		}
		if utf8.ValidRune(rune(n)) {
			return utf8.AppendRune(text, rune(n)), nil
		}
		return nil, start.Errorf(`syntax error: \%s is not a Unicode character`, match[0])
	}
	c := p.rest()[0]
	if c == 'x' || c == 'u' {
		return nil, start.Errorf(`syntax error: \%c needs hexadecimal digits, as in \x1F or \u00E9`, c)
	}
	if i := strings.IndexByte("abefnrstv", c); i >= 0 {
		c = "\a\b\x1b\f\n\r \t\v"[i]
	}
	p.at.Offset++
	return append(text, c), nil
}
