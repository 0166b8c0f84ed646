package api

import (
	"context"
	"regexp/syntax"
	"slices"
	"strings"

	v1 "counterd/api/counterd/v1"
	"counterd/engine/scan"
)

// reserveSelection reserves what a scan makes of its selection: lists, row ranges
// and a compiled filter, each with copies of the keys.
func reserveSelection(ctx context.Context, request cellSelection) error {
	const perItem, perPart, copies = 192, 512, 3
	items := len(request.GetColumns()) + len(request.GetColumnsBytes())
	if rows, ok := request.(rowSelection); ok {
		items += len(rows.GetPrefixes()) + len(rows.GetPrefixesBytes())
	}
	var filter filterSurvey
	filter.add(request.GetFilter())
	if err := reserve(ctx, int64(perItem*items+perPart*filter.parts+copies*request.SizeVT())); err != nil {
		return err
	}
	return reserveRegexes(ctx, filter.regexes)
}

// filterSurvey counts a filter's parts and matches, and lists its regular expressions.
type filterSurvey struct {
	parts   int
	regexes []string
}

func (s *filterSurvey) add(filter *v1.Filter) {
	if filter == nil {
		return
	}
	s.parts++
	for _, match := range []*v1.Match{filter.Row, filter.Family, filter.Qualifier, filter.Value, filter.Column.GetValue()} {
		if match != nil {
			s.parts++
		}
		if match.GetRegex() != "" {
			s.regexes = append(s.regexes, match.GetRegex())
		}
	}
	for _, part := range slices.Concat(filter.All, filter.Any) {
		s.add(part)
	}
}

// reserveRegexes reserves what a filter's regular expressions take once compiled.
// Ten bytes of one, such as \pL{1000}, can take megabytes.
func reserveRegexes(ctx context.Context, patterns []string) error {
	const perUnicodeClass, perByte = 32 << 10, 256
	for _, pattern := range patterns {
		if len(pattern) > scan.MaxRegexBytes {
			continue // the scan refuses it uncompiled
		}
		parsing := perByte*len(pattern) + perUnicodeClass*strings.Count(strings.ToLower(pattern), `\p`)
		if err := reserve(ctx, int64(parsing)); err != nil {
			return err
		}
		parsed, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			continue // the scan reports it
		}
		if err := reserve(ctx, programMemory(parsed)); err != nil {
			return err
		}
	}
	return nil
}

// programMemory returns the memory of the instructions that re compiles to, and of the state to run them.
func programMemory(re *syntax.Regexp) int64 {
	const perInstruction, perClassBound = 320, 12
	size := int64(perInstruction)
	if re.Op == syntax.OpLiteral {
		size *= int64(len(re.Rune))
	} else {
		size += perClassBound * int64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		size += programMemory(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= int64(max(re.Min+1, re.Max))
	}
	return size
}
