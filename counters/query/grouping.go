package query

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"counterd/base/block"
	"counterd/base/fault"
	"counterd/counters/rules"
)

// These bound the groups that a query seeks to in each bucket. Past them the
// remaining filters are applied while scanning.
const maxSeeks, maxSeekBytes = 1000, 256 << 10

// grouping says which rows a query reads, and which it adds together.
//
// A key is a slash and then the pieces that a row has in keyFields. Each piece but that of
// the rollup's last field ends in a slash, so keys sort as their rows do.
type grouping struct {
	// ranges hold every group that the leading filters pass, in order, and tests are the other filters.
	ranges []groupRange
	tests  []fieldTest
	// allGroups is set if the ranges leave no group out.
	allGroups bool
	// fields are all that the query looks at.
	fields block.FieldSet
	// keyFields are numbered as in a block, where the bucket comes first.
	keyFields []int
	// leading is set if a key is the start of its rows' groups. Then a range of keys is a range of rows.
	leading bool
	// shownParts are the parts of a key that GroupBy asks for, in its order.
	shownParts []int
	parts      []rules.GroupValue
}

// groupRange is the groups from one up to another, each without its first slash. An empty to is open.
type groupRange struct{ from, to string }

// fieldTest is a filter on a field of a block: on its escaped values or, if those are nil, on its text.
type fieldTest struct {
	field  int
	values map[string]bool
	text   groupRange
}

// passes returns 1 if a piece does, and otherwise 0.
func (t *fieldTest) passes(piece []byte) uint8 {
	value := bytes.TrimSuffix(piece, []byte("/"))
	if t.values != nil {
		return flag(t.values[string(value)], 1)
	}
	if bytes.IndexByte(value, '%') >= 0 {
		unescaped := rules.SplitGroup(nil, "/"+string(value))[0]
		if value = []byte(unescaped.Text); unescaped.Missing {
			return 0
		}
	}
	return flag(string(value) >= t.text.from && (t.text.to == "" || string(value) < t.text.to), 1)
}

func (x *execution) chooseGroups() error {
	r := x.rollup
	fields := len(r.Def.By)
	filters, inKey := make([]map[string]bool, fields), make([]bool, fields)
	listed := 0
	for _, name := range slices.Sorted(maps.Keys(x.Where)) {
		at, err := fieldIndex(r, name)
		if err != nil {
			return err
		}
		if listed += len(x.Where[name]); listed > MaxWhereValues {
			return fault.Limit.Errorf("where lists over the limit of %d values", MaxWhereValues)
		}
		filters[at] = map[string]bool{}
		for _, value := range x.Where[name] {
			if value == nil {
				filters[at][rules.MissingValue[1:]] = true
			} else if len(*value) <= rules.MaxGroupSize { // no row has a longer one
				escaped := string(rules.AppendGroupValue(nil, []byte(*value))[1:])
				if err := x.grow(int64(len(escaped)) + 48); err != nil {
					return err
				}
				filters[at][escaped] = true
			}
		}
	}
	var shown []int
	for _, name := range x.GroupBy {
		at, err := fieldIndex(r, name)
		if err != nil {
			return err
		}
		if !inKey[at] {
			inKey[at], shown = true, append(shown, at)
			x.result.GroupBy = append(x.result.GroupBy, name)
		}
	}
	x.leading = true
	if len(shown) > 0 {
		for at := range slices.Max(shown) {
			// A field with one wanted value splits no group.
			inKey[at] = inKey[at] || len(filters[at]) == 1
			x.leading = x.leading && inKey[at]
		}
	}
	for _, at := range shown {
		part := 0
		for _, used := range inKey[:at] {
			if used {
				part++
			}
		}
		x.shownParts = append(x.shownParts, part)
	}
	x.fields = 1
	for at, used := range inKey {
		if used {
			x.keyFields = append(x.keyFields, 1+at)
		}
		if used || filters[at] != nil || at == 0 && x.StartGroup+x.StopGroup != "" {
			x.fields |= 2 << at
		}
	}
	x.chooseRanges(filters)
	if err := x.boundFirstField(); err != nil {
		return err
	}
	x.allGroups = len(x.ranges) == 1 && x.ranges[0] == groupRange{}
	return nil
}

// boundFirstField applies StartGroup and StopGroup. Rows sort as their values
// do except for the bytes up to the slash, so a bound with those is only filtered by.
func (x *execution) boundFirstField() error {
	if x.StartGroup+x.StopGroup == "" {
		return nil
	} else if len(x.rollup.Def.By) == 0 {
		return fault.Invalid.Errorf("rollup %q is not grouped by any field, so it has no range of groups", x.rollup.Name)
	}
	x.tests = append(x.tests, fieldTest{field: 1, text: groupRange{x.StartGroup, x.StopGroup}})
	seekable := func(bound string) bool {
		return bound != "" && !strings.ContainsFunc(bound, func(r rune) bool { return r <= '/' })
	}
	for i := range x.ranges {
		r := &x.ranges[i]
		if seekable(x.StartGroup) {
			r.from = max(r.from, x.StartGroup)
		}
		if seekable(x.StopGroup) {
			r.to = min(cmp.Or(r.to, x.StopGroup), x.StopGroup)
		}
	}
	x.ranges = slices.DeleteFunc(x.ranges, func(r groupRange) bool { return r.to != "" && r.from >= r.to })
	return nil
}

// chooseRanges turns the leading filters into ranges, and the rest into tests. filters has the escaped values wanted of each field, or nil.
func (g *grouping) chooseRanges(filters []map[string]bool) {
	prefixes, pinned, size := []string{""}, 0, 0
	for ; pinned < len(filters) && filters[pinned] != nil && len(prefixes)*len(filters[pinned]) <= maxSeeks; pinned++ {
		size *= len(filters[pinned])
		for value := range filters[pinned] {
			size += len(prefixes) * (len(value) + 1)
		}
		if size > maxSeekBytes {
			break
		}
		var longer []string
		for _, prefix := range prefixes {
			for value := range filters[pinned] {
				longer = append(longer, prefix+value+"/")
			}
		}
		prefixes = longer
	}
	for _, prefix := range prefixes {
		switch whole := strings.TrimSuffix(prefix, "/"); pinned {
		case 0:
			g.ranges = append(g.ranges, groupRange{})
		case len(filters):
			g.ranges = append(g.ranges, groupRange{whole, whole + "\x00"})
		default:
			g.ranges = append(g.ranges, groupRange{prefix, whole + "0"}) // 0 follows /
		}
	}
	slices.SortFunc(g.ranges, func(a, b groupRange) int { return strings.Compare(a.from, b.from) })
	for at := pinned; at < len(filters); at++ {
		if filters[at] != nil {
			g.tests = append(g.tests, fieldTest{field: 1 + at, values: filters[at]})
		}
	}
}

// keyPrefix returns the start of a group that is its key, if keys are leading.
func (g *grouping) keyPrefix(group []byte) []byte {
	end := 0
	for range g.keyFields {
		slash := bytes.IndexByte(group[end:], '/')
		if slash < 0 {
			return group
		}
		end += slash + 1
	}
	return group[:end]
}

// groupValues appends the values of a key that GroupBy asks for.
func (g *grouping) groupValues(dst []rules.GroupValue, key string) []rules.GroupValue {
	g.parts = rules.SplitGroup(g.parts[:0], key)
	for _, part := range g.shownParts {
		dst = append(dst, g.parts[part])
	}
	return dst
}
