package files

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
)

// example is the first cell of a column that has some property, kept for error messages. The
// zero value means that no cell has it.
type example struct {
	line         int64
	column, cell string
	// last is the line of the latest cell with the property.
	last int64
}

func (s *example) note(line int64, c *column, cell []byte) {
	if s.last = line; s.line == 0 {
		s.line, s.column, s.cell = line, c.Name, string(cell)
	}
}

func (s example) String() string {
	return fmt.Sprintf("%.40q in line %d, column %q", s.cell, s.line, s.column)
}

// ambiguity returns an error about the cells that s stands for.
func (s example) ambiguity(format string, args ...any) ambiguity {
	return ambiguity{s.last, fmt.Errorf("line %d, column %q: %.40q %s", s.line, s.column, s.cell, fmt.Sprintf(format, args...))}
}

// numberStyle is how one column writes its numbers.
type numberStyle struct {
	mark decimalMark
	unit string
	// relied is set once ambiguous cells have been read with mark, which must then not change.
	relied bool
	// text says that a cell was no number.
	text bool

	// shows holds, for each decimal mark, a cell that is a number only with that mark.
	shows [2]example
	// ambiguous cells fit both, and padded ones also end in a zero, as 1.200 does.
	ambiguous, padded example
	// whole cells have no mark and bare ones no unit. Neither is zero.
	whole, bare example
	// tens are whole cells of 10 or more, which make 1.234 look like a thousand.
	tens                example
	withUnit, otherUnit example
}

func (s *numberStyle) observe(line int64, c *column, cell []byte, n *number) {
	zero := len(n.digits) == 1 && n.digits[0] == '0'
	switch {
	case !n.fits[comma]:
		s.shows[point].note(line, c, cell)
	case !n.fits[point]:
		s.shows[comma].note(line, c, cell)
	case n.hasMark:
		if s.ambiguous.note(line, c, cell); cell[len(cell)-1] == '0' {
			s.padded.note(line, c, cell)
		}
	case !zero:
		if s.whole.note(line, c, cell); len(n.digits) > 1 {
			s.tens.note(line, c, cell)
		}
	}
	if s.unit == "" {
		s.unit = n.unit
	}
	switch {
	case n.unit == "" && zero:
	case n.unit == "":
		s.bare.note(line, c, cell)
	case n.unit == s.unit:
		s.withUnit.note(line, c, cell)
	default:
		s.otherUnit.note(line, c, cell)
	}
}

func (s *numberStyle) showsMark() bool { return s.shows[point].line+s.shows[comma].line > 0 }

// firstShown returns the mark that was shown first, and whether any and whether both were.
func firstShown(shows [2]example) (mark decimalMark, shown, both bool) {
	p, c := shows[point].line, shows[comma].line
	if c > 0 && (p == 0 || c < p) {
		mark = comma
	}
	return mark, p+c > 0, p > 0 && c > 0
}

// markEvidence is what a file's other columns reveal about its decimal mark.
type markEvidence struct {
	// counted is of the columns that the stream reads as numbers, and others of those that only look like numbers.
	counted, others [2]example
	separator       byte
}

const askDecimal = "say which with --decimal point or --decimal comma"

// chooseMark chooses the column's decimal mark, by its own numbers if they show it.
func (s *numberStyle) chooseMark(file markEvidence) (d ambiguity) {
	mark, shown, both := firstShown(s.shows)
	if both {
		other := s.shows[1-mark]
		d = other.ambiguity("has a decimal %v, and %v has a decimal %v; mend one, or reject one kind: %s", 1-mark, s.shows[mark], mark, askDecimal)
	} else if !shown && s.ambiguous.line > 0 {
		var why string
		if mark, why = s.inferMark(file); why != "" {
			d = s.ambiguous.ambiguity("could have a fraction or a thousands separator%s %s", why, askDecimal)
		}
	}
	if s.relied && mark != s.mark { // in a pipe
		d = s.ambiguous.ambiguity("was read with a decimal %v, which later rows contradict; save the input to a file, and correct it with `counterd recount`", s.mark)
		d.through = math.MaxInt64
	}
	s.mark, s.relied = mark, s.ambiguous.line > 0
	return d
}

// inferMark chooses a mark for a column that shows none. Unless it is sure, it
// also returns the end of a sentence that says why not.
func (s *numberStyle) inferMark(file markEvidence) (_ decimalMark, why string) {
	if mark, shown, both := firstShown(file.counted); shown && !both {
		return mark, ""
	}
	// Programs write 1.234, except where semicolons take the place of commas.
	var first number
	first.parse([]byte(s.ambiguous.cell))
	looksPlain := first.float(point) < 1000 && first.float(point) > -1000 && file.separator != ';'
	shows := [2]example{cmp.Or(file.counted[point], file.others[point]), cmp.Or(file.counted[comma], file.others[comma])}
	switch mark, shown, both := firstShown(shows); {
	case both, shown && mark == comma && looksPlain: // "1,2" may be a list, and must not multiply a sum by 1000
		return point, fmt.Sprintf(", since %v looks like a decimal comma;", shows[comma])
	case shown && file.trusts(mark, shows[mark]):
		return mark, ""
	case !looksPlain, s.unit != "" && s.unit != "%":
		return point, ";"
	case s.padded.line > 0 && s.whole.line > 0: // what pads a fraction with zeros pads every number
		return point, fmt.Sprintf(", since %v has no fraction;", s.whole)
	case s.tens.line > 0:
		return point, fmt.Sprintf(", since %v has no fraction;", s.tens)
	}
	return point, ""
}

// amount is a number that can hardly be a date such as 03.2025, a version or a list.
var amount = regexp.MustCompile(`^\D*(0|[1-9][\d.,' ]*)[.,]\d\d\D*$|[%\p{Sc}]`)

// trusts reports whether a cell of another column can decide the decimal mark. It must look
// like an amount, and its mark must suit the file's separator. Otherwise a date such as
// 03.2025 could make a sum 1000 times too large.
func (m markEvidence) trusts(mark decimalMark, shown example) bool {
	return m.counted[mark].line > 0 || amount.MatchString(shown.cell) && m.separator != ";,"[mark]
}

// checkUnit reports a column whose numbers have different units, and so cannot be added.
func (s *numberStyle) checkUnit() ambiguity {
	switch {
	case s.otherUnit.line > 0:
		return s.otherUnit.ambiguity("is in another currency or unit than %v; import each as a file of its own, "+
			"or move the currency to a column that the rollup groups by", s.withUnit)
	case s.unit == "%" && s.bare.line > 0:
		d := s.bare.ambiguity("could be a fraction or a percentage, as %v is; write all of the column one way", s.withUnit)
		d.through = max(d.through, s.withUnit.last)
		return d
	}
	return ambiguity{}
}
