package query

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"counterd/base/fault"
	"counterd/counters/rules"
)

// These bound the groups that a query seeks to in each bucket. Past them the
// remaining filters are applied while scanning.
const maxSeeks, maxSeekBytes = 1000, 256 << 10

// grouping says which rows a query reads, and which it adds together.
type grouping struct {
	// ranges hold every group that the leading filters pass, in order.
	ranges []groupRange
	// filters has, by field, the escaped values wanted; nil where ranges settle it.
	filters []map[string]bool
	// inKey is set for the fields that make up a result's key.
	inKey []bool
	// leading is set if a key is the start of its rows' groups. Then each
	// bucket yields the keys in order, and a range of keys is a range of rows.
	leading bool
	// whole is set if a key is its row's group and every row in ranges is wanted.
	whole bool
	// shownParts are the parts of a key that GroupBy asks for, in its order.
	shownParts []int
	parts      []rules.GroupValue
	// first bounds the text of the first field, unless it is the zero value.
	first groupRange
}

type groupRange struct{ from, to string }

func (x *execution) chooseGroups() error {
	r := x.rollup
	fields := len(r.Def.By)
	x.filters, x.inKey = make([]map[string]bool, fields), make([]bool, fields)
	listed := 0
	for _, name := range slices.Sorted(maps.Keys(x.Where)) {
		at, err := fieldIndex(r, name)
		if err != nil {
			return err
		}
		if listed += len(x.Where[name]); listed > MaxWhereValues {
			return fault.Limit.Errorf("where lists over the limit of %d values", MaxWhereValues)
		}
		x.filters[at] = map[string]bool{}
		for _, value := range x.Where[name] {
			if value == nil {
				x.filters[at][rules.MissingValue] = true
			} else if len(*value) <= rules.MaxGroupSize { // no row has a longer one
				escaped := string(rules.AppendGroupValue(nil, []byte(*value)))
				if err := x.grow(int64(len(escaped)) + 48); err != nil {
					return err
				}
				x.filters[at][escaped] = true
			}
		}
	}
	var shown []int
	for _, name := range x.GroupBy {
		at, err := fieldIndex(r, name)
		if err != nil {
			return err
		}
		if !x.inKey[at] {
			x.inKey[at], shown = true, append(shown, at)
			x.result.GroupBy = append(x.result.GroupBy, name)
		}
	}
	x.leading = true
	if len(shown) > 0 {
		for at := range slices.Max(shown) {
			// A field with one wanted value splits no group.
			x.inKey[at] = x.inKey[at] || len(x.filters[at]) == 1
			x.leading = x.leading && x.inKey[at]
		}
	}
	for _, at := range shown {
		part := 0
		for _, inKey := range x.inKey[:at] {
			if inKey {
				part++
			}
		}
		x.shownParts = append(x.shownParts, part)
	}
	x.chooseRanges()
	x.whole = !slices.Contains(x.inKey, false) && !slices.ContainsFunc(x.filters, func(f map[string]bool) bool { return f != nil })
	return x.boundFirstField()
}

// boundFirstField applies StartGroup and StopGroup. Rows sort as their values
// do except for the bytes up to the slash, so a bound with those is only filtered by.
func (x *execution) boundFirstField() error {
	if x.first = (groupRange{x.StartGroup, x.StopGroup}); x.first == (groupRange{}) {
		return nil
	} else if len(x.filters) == 0 {
		return fault.Invalid.Errorf("rollup %q is not grouped by any field, so it has no range of groups", x.rollup.Name)
	}
	x.whole = false
	seekable := func(bound string) bool {
		return bound != "" && !strings.ContainsFunc(bound, func(r rune) bool { return r <= '/' })
	}
	for i := range x.ranges {
		if seekable(x.StartGroup) {
			x.ranges[i].from = max(x.ranges[i].from, "/"+x.StartGroup)
		}
		if seekable(x.StopGroup) {
			x.ranges[i].to = min(x.ranges[i].to, "/"+x.StopGroup)
		}
	}
	x.ranges = slices.DeleteFunc(x.ranges, func(r groupRange) bool { return r.from >= r.to })
	return nil
}

func (g *grouping) firstInBounds(group []byte) bool {
	value, _ := rules.CutGroupValue(group)
	text := value[1:]
	if bytes.IndexByte(text, '%') >= 0 {
		if g.parts = rules.SplitGroup(g.parts[:0], string(value)); g.parts[0].Missing {
			return false
		}
		text = []byte(g.parts[0].Text)
	}
	return string(text) >= g.first.from && (g.first.to == "" || string(text) < g.first.to)
}

func (g *grouping) chooseRanges() {
	prefixes, pinned, size := []string{""}, 0, 0
	for ; pinned < len(g.filters) && g.filters[pinned] != nil && len(prefixes)*len(g.filters[pinned]) <= maxSeeks; pinned++ {
		size *= len(g.filters[pinned])
		for value := range g.filters[pinned] {
			size += len(prefixes) * len(value)
		}
		if size > maxSeekBytes {
			break
		}
		var longer []string
		for _, prefix := range prefixes {
			for value := range g.filters[pinned] {
				longer = append(longer, prefix+value)
			}
		}
		prefixes, g.filters[pinned] = longer, nil
	}
	for _, prefix := range prefixes {
		if pinned == len(g.filters) {
			g.ranges = append(g.ranges, groupRange{prefix, prefix + "\x00"})
		} else {
			g.ranges = append(g.ranges, groupRange{prefix + "/", prefix + "0"}) // 0 follows /
		}
	}
	slices.SortFunc(g.ranges, func(a, b groupRange) int { return strings.Compare(a.from, b.from) })
}

// keyOf appends the key that a row's group adds to, unless the filters leave it out.
func (g *grouping) keyOf(key, group []byte) ([]byte, bool) {
	if g.first != (groupRange{}) && !g.firstInBounds(group) {
		return key, false
	}
	for at, filter := range g.filters {
		var value []byte
		if value, group = rules.CutGroupValue(group); filter != nil && !filter[string(value)] {
			return key, false
		}
		if g.inKey[at] {
			key = append(key, value...)
		}
	}
	// With the next field's slash, keys sort as their rows do.
	if len(key) > 0 && !g.inKey[len(g.inKey)-1] {
		key = append(key, '/')
	}
	return key, true
}

// groupValues appends the values of a key that GroupBy asks for.
func (g *grouping) groupValues(dst []rules.GroupValue, key string) []rules.GroupValue {
	g.parts = rules.SplitGroup(g.parts[:0], key)
	for _, part := range g.shownParts {
		dst = append(dst, g.parts[part])
	}
	return dst
}
