package scan

import (
	"regexp/syntax"
	"strings"
)

// About how many bytes the parts of a compiled [Spec] take, beside their text.
const (
	prefixMemory = 160
	columnMemory = 48
	partMemory   = 384
	matchMemory  = 256
	numberMemory = 2 << 10 // which 1,000 digits need
)

// listMemory returns about how many bytes the spec's prefixes and columns take once prepared.
func (s *Spec) listMemory() int {
	size := columnMemory * len(s.Columns)
	for _, prefix := range s.Prefixes {
		size += prefixMemory + len(prefix)
	}
	return size
}

// parseMemory returns about how many bytes a parsed regular expression may take.
// Three bytes can name a Unicode class of hundreds of ranges.
func parseMemory(pattern string) int {
	return 512*len(pattern) + 32<<10*(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
}

// programMemory returns about how many bytes it may take to compile and run a regular expression.
func programMemory(re *syntax.Regexp) int {
	var runes int
	var anchored bool
	var instructions func(re *syntax.Regexp) int
	instructions = func(re *syntax.Regexp) int {
		runes, anchored = runes+len(re.Rune), anchored || re.Op == syntax.OpBeginText
		n := 2
		if re.Op == syntax.OpLiteral {
			n = len(re.Rune)
		}
		for _, sub := range re.Sub {
			n += instructions(sub)
		}
		return n * max(re.Min, re.Max, 1) // a counted repeat is written out
	}
	n := instructions(re)
	size := n * (128 + 16*re.MaxCap()) // each may have a thread, which has room for every group
	if anchored {
		// A program of up to 1,000 instructions is also compiled for one pass, with a table of runes for each.
		size += min(n, 1000) * runes * 8
	}
	return size
}
