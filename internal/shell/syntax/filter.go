package syntax

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	pb "counterd/api/counterd/v1"
	"counterd/base/suggest"
)

// MaxFilterBytes limits the length of a FILTER string.
const MaxFilterBytes = 1 << 20

// Filter is a parsed FILTER string. Three of HBase's filters shape the result
// rather than test cells, and are options of a scan here.
type Filter struct {
	Cells         *pb.Filter // nil passes every cell
	KeysOnly      bool
	FirstCellOnly bool
	PageSize      int64 // 0 if there is no PageFilter
}

// Apply puts the filter into a scan, which keeps a lower limit of its own.
func (f Filter) Apply(request *pb.ScanRequest) {
	request.Filter = f.Cells
	request.KeysOnly = request.KeysOnly || f.KeysOnly
	request.FirstCellOnly = request.FirstCellOnly || f.FirstCellOnly
	if f.PageSize > 0 && (request.Limit == 0 || f.PageSize < request.Limit) {
		request.Limit = f.PageSize
	}
}

// FilterNames lists the filters that [ParseFilter] knows.
func FilterNames() []string { return slices.Sorted(maps.Keys(filterKinds)) }

// ParseFilter parses HBase's filter language, in which AND binds tighter than
// OR, as in "PrefixFilter('a') AND (ValueFilter(=, 'binary:x') OR ...)".
func ParseFilter(text string) (Filter, error) {
	p := filterParser{at: Place{Line: 1, Source: text}}
	if len(text) > MaxFilterBytes {
		return Filter{}, p.at.Errorf("the filter is longer than the limit of %d bytes", MaxFilterBytes)
	}
	if p.skipSpace(); p.rest() == "" {
		return Filter{}, nil
	}
	cells, err := p.alternatives(0)
	if err == nil && p.rest() != "" {
		err = p.at.expected("AND or OR")
	}
	p.result.Cells = cells
	return p.result, err
}

type filterParser struct {
	at      Place // the next token
	result  Filter
	options []Place // where the filters stand that became options of result
}

func (p *filterParser) alternatives(depth int) (*pb.Filter, error) {
	optionsBefore := len(p.options)
	parts, err := p.joined("OR", func() (*pb.Filter, error) { return p.conjunction(depth) })
	switch {
	case err != nil:
		return nil, err
	case len(parts) == 1:
		return parts[0], nil
	case len(p.options) > optionsBefore:
		return nil, p.options[optionsBefore].Errorf("this filter applies to the whole scan, so it can be joined with AND but not with OR")
	}
	return &pb.Filter{Any: parts}, nil
}

func (p *filterParser) conjunction(depth int) (*pb.Filter, error) {
	parts, err := p.joined("AND", func() (*pb.Filter, error) { return p.operand(depth) })
	parts = slices.DeleteFunc(parts, func(f *pb.Filter) bool { return f == nil })
	switch {
	case err != nil || len(parts) == 0:
		return nil, err
	case len(parts) == 1:
		return parts[0], nil
	}
	return &pb.Filter{All: parts}, nil
}

func (p *filterParser) joined(keyword string, part func() (*pb.Filter, error)) ([]*pb.Filter, error) {
	var parts []*pb.Filter
	for {
		filter, err := part()
		if err != nil {
			return nil, err
		}
		parts = append(parts, filter)
		if word := p.word(); !strings.EqualFold(word, keyword) || !p.take(word) {
			return parts, nil
		}
	}
}

func (p *filterParser) operand(depth int) (*pb.Filter, error) {
	if depth > MaxDepth {
		return nil, p.at.Errorf("syntax error: brackets nest deeper than the limit of %d", MaxDepth)
	}
	if p.take("(") {
		filter, err := p.alternatives(depth + 1)
		if err == nil && !p.take(")") {
			err = p.at.expected(`AND, OR or ")"`)
		}
		return filter, err
	}
	call := filterCall{at: p.at, result: &p.result}
	name := p.word()
	kind, known := filterKinds[name]
	switch {
	case name == "":
		return nil, p.at.expected("a filter")
	case name == "SKIP" || name == "WHILE":
		return nil, p.at.Errorf("%s is not supported; filters are joined with AND and OR", name)
	case !known:
		return nil, p.at.Errorf("%.40s is not a supported filter; %s", name, suggest.Hint(name, FilterNames()))
	}
	p.take(name)
	var err error
	if call.args, err = p.arguments(); err != nil {
		return nil, err
	}
	call.usage = name + "(" + kind.parameters + ")"
	filter := kind.build(&call)
	if len(call.args) > 0 {
		call.fail(call.args[0].At, "too many arguments")
	}
	if filter == nil {
		p.options = append(p.options, call.at)
	}
	return filter, call.err
}

// arguments reads quoted strings, and as constants the words and operators.
func (p *filterParser) arguments() ([]Value, error) {
	if !p.take("(") {
		return nil, p.at.expected(`"("`)
	}
	var args []Value
	for !p.take(")") {
		if len(args) > 0 && !p.take(",") {
			return nil, p.at.expected(`a comma or ")"`)
		}
		arg := Value{Kind: Constant, At: p.at, Text: p.word()}
		if arg.Text == "" {
			arg.Text = strings.TrimSuffix(p.rest(), strings.TrimLeft(p.rest(), "<>=!"))
		}
		switch {
		case strings.HasPrefix(p.rest(), "'"):
			var closed bool
			if arg.Text, closed = p.quoted(); !closed {
				return nil, arg.At.Errorf("syntax error: this string has no closing '")
			}
			arg.Kind = String
		case arg.Text == "":
			return nil, p.at.expected("an operator, a number or a string in single quotes")
		default:
			p.take(arg.Text)
		}
		args = append(args, arg)
	}
	return args, nil
}

// quoted reads a string in which a doubled quote stands for one.
func (p *filterParser) quoted() (text string, closed bool) {
	var whole strings.Builder
	for rest := p.rest()[1:]; ; rest = rest[1:] {
		if text, rest, closed = strings.Cut(rest, "'"); !closed {
			return "", false
		}
		whole.WriteString(text)
		if !strings.HasPrefix(rest, "'") {
			p.at.Offset = len(p.at.Source) - len(rest)
			p.skipSpace()
			return whole.String(), true
		}
		whole.WriteByte('\'')
	}
}

func (p *filterParser) rest() string { return p.at.Source[p.at.Offset:] }

func (p *filterParser) word() string { return p.rest()[:wordLength(p.rest())] }

func (p *filterParser) take(token string) bool {
	found := strings.HasPrefix(p.rest(), token)
	if found {
		p.at.Offset += len(token)
		p.skipSpace()
	}
	return found
}

func (p *filterParser) skipSpace() {
	p.at.Offset = len(p.at.Source) - len(strings.TrimLeft(p.rest(), " \t\r\n\u00a0"))
}

// filterCall hands a filter its arguments in order, and keeps the first fault.
type filterCall struct {
	at     Place
	usage  string
	args   []Value
	result *Filter
	err    error
}

func (c *filterCall) fail(at Place, message string) {
	if c.err == nil {
		c.err = at.Errorf("%s; the form is %s", message, c.usage)
	}
}

func (c *filterCall) next() Value {
	if len(c.args) == 0 {
		c.fail(c.at, "too few arguments")
		return Value{At: c.at}
	}
	arg := c.args[0]
	c.args = c.args[1:]
	return arg
}

func (c *filterCall) quoted() Value {
	arg := c.next()
	if arg.Kind != String {
		c.fail(arg.At, "expected a string in single quotes")
	}
	return arg
}

func (c *filterCall) boolean() bool {
	arg := c.next()
	if !strings.EqualFold(arg.Text, "true") && !strings.EqualFold(arg.Text, "false") {
		c.fail(arg.At, "expected true or false")
	}
	return strings.EqualFold(arg.Text, "true")
}

func (c *filterCall) positive() int64 {
	arg := c.next()
	n, err := strconv.ParseInt(arg.Text, 10, 64)
	if err != nil || n < 1 {
		c.fail(arg.At, "expected a whole number above 0")
	}
	return n
}
