package scan

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"regexp"
	"regexp/syntax"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/hbytes"
)

// Match holds if "subject Op Operand" does.
type Match struct {
	Op      Op
	By      Comparator
	Operand string
}

// Op is a relation between a subject and an operand.
type Op uint8

// The relations.
const (
	Equal Op = iota
	NotEqual
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
)

// holds takes the sign of subject minus operand.
func (op Op) holds(order int) bool {
	switch op {
	case Equal:
		return order == 0
	case NotEqual:
		return order != 0
	case Less:
		return order < 0
	case LessOrEqual:
		return order <= 0
	case Greater:
		return order > 0
	}
	return order >= 0
}

// Comparator says how a subject is compared. All but Number see a value as the
// bytes that HBase would store.
type Comparator uint8

// The comparators.
const (
	Binary    Comparator = iota // as unsigned bytes
	Prefix                      // only as many bytes as the operand has
	Substring                   // equal if it is anywhere in the subject, in any letter case
	Regex                       // equal if it matches anywhere in the subject
	Number                      // by size; a value that is no number never matches
)

func (c *compiler) bytesTest(m *Match) (func(subject []byte) bool, error) {
	if err := c.reserve(matchMemory + 3*len(m.Operand)); err != nil {
		return nil, err
	}
	op, operand := m.Op, []byte(m.Operand)
	switch {
	case m.By == Binary:
		return func(subject []byte) bool { return op.holds(bytes.Compare(subject, operand)) }, nil
	case m.By == Prefix:
		return func(subject []byte) bool {
			return op.holds(bytes.Compare(subject[:min(len(subject), len(operand))], operand))
		}, nil
	case m.By == Number:
		return nil, fault.Invalid.Errorf("only a value can be compared with a number; keys are compared as bytes")
	case op != Equal && op != NotEqual:
		return nil, fault.Invalid.Errorf("a substring or a regular expression can only be equal or not equal")
	case m.By == Substring:
		operand = bytes.ToLower(operand)
		return func(subject []byte) bool { return bytes.Contains(bytes.ToLower(subject), operand) == (op == Equal) }, nil
	}
	if c.regexBytes += len(operand); c.regexBytes > MaxRegexBytes {
		return nil, fault.Limit.Errorf("the filter's regular expressions are over the limit of %d bytes in all", MaxRegexBytes)
	}
	pattern, err := c.compileRegex("(?s)" + m.Operand) // as in HBase, a dot matches a line break
	if err != nil {
		return nil, err
	}
	return func(subject []byte) bool { return pattern.Match(subject) == (op == Equal) }, nil
}

// compileRegex reserves memory before each step, since a short pattern can expand to many MiB.
func (c *compiler) compileRegex(pattern string) (*regexp.Regexp, error) {
	if err := c.reserve(parseMemory(pattern)); err != nil {
		return nil, err
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	if err := c.reserve(programMemory(parsed)); err != nil {
		return nil, err
	}
	return regexp.Compile(pattern)
}

func (c *compiler) valueTest(m *Match) (func(datum.Value) bool, error) {
	if m.By == Number {
		if err := c.reserve(numberMemory); err != nil {
			return nil, err
		}
		return numberTest(m)
	}
	match, err := c.bytesTest(m)
	var buffer []byte
	return func(value datum.Value) bool {
		if value.Kind == datum.KindString || value.Kind == datum.KindBytes {
			return match(value.Data)
		}
		buffer = appendHBaseBytes(buffer[:0], value)
		return match(buffer)
	}, err
}

func appendHBaseBytes(dst []byte, value datum.Value) []byte {
	switch value.Kind {
	case datum.KindInt:
		return hbytes.AppendInt(dst, value.Int())
	case datum.KindDouble:
		return hbytes.AppendDouble(dst, value.Double())
	case datum.KindBool:
		return hbytes.AppendBool(dst, value.Bool())
	case datum.KindTime:
		return hbytes.AppendInt(dst, value.Time().UnixMilli())
	case datum.KindDecimal, datum.KindSum, datum.KindMin, datum.KindMax:
		return hbytes.AppendDecimal(dst, value.String())
	case datum.KindUnique:
		count, _ := value.Uniques()
		return hbytes.AppendInt(dst, count)
	}
	return dst
}

// numberTest is exact, but for doubles, which meet the double nearest to the operand.
func numberTest(m *Match) (func(datum.Value) bool, error) {
	exact, err := parseNumber(m.Operand)
	if err != nil {
		return nil, err
	}
	double, _ := exact.Float64()
	isInt := exact.IsInt() && exact.Num().IsInt64()
	return func(value datum.Value) bool {
		switch value.Kind {
		case datum.KindDouble:
			return !math.IsNaN(value.Double()) && m.Op.holds(cmp.Compare(value.Double(), double))
		case datum.KindInt, datum.KindBytes:
			n, err := value.Counter()
			if isInt {
				return err == nil && m.Op.holds(cmp.Compare(n, exact.Num().Int64()))
			}
			return err == nil && m.Op.holds(big.NewRat(n, 1).Cmp(exact))
		}
		// Strings count too, since the shell stores even numbers as text.
		number, err := parseNumber(value.String())
		return err == nil && m.Op.holds(number.Cmp(exact))
	}, nil
}

func parseNumber(text string) (*big.Rat, error) {
	if _, err := datum.DecimalValue(text); err != nil { // which also bounds the exponent
		return nil, err
	}
	number, _ := new(big.Rat).SetString(text)
	return number, nil
}
