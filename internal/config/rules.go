package config

import (
	"regexp"
	"strings"
	"time"

	"counterd/counters/rules"

	"go.yaml.in/yaml/v3"
)

func (c *Config) readStreams(n node) {
	c.Sources = map[string]Source{}
	c.Definitions.Streams = named(n, func(n node) (s rules.StreamDef) {
		var source Source
		n.object(
			field{"topics", into(&source.Topics, readTopics)},
			field{"start", func(n node) { source.Latest = n.oneOf("earliest", "latest") == "latest" }},
			field{"format", into(&s.Format, readFormat)},
			field{"tables", into(&s.Tables, node.names)},
			field{"time", into(&s.Time, readTime)},
			field{"id", into(&s.ID, readID)},
			field{"where", into(&s.Where, readWhere)},
			field{"fields", func(n node) { s.Fields = named(n, readField) }},
		)
		if len(source.Topics) > 0 {
			c.Sources[n.path[len(n.path)-1]] = source
		}
		return s
	})
}

func readFormat(n node) string {
	if n.oneOf("events", rules.FormatIncrements) == "events" {
		return rules.FormatEvents
	}
	return rules.FormatIncrements
}

func readTime(n node) (t rules.TimeDef) {
	if n.isScalar() {
		return rules.TimeDef{Field: n.name()}
	}
	n.object(
		field{"field", into(&t.Field, node.text)},
		field{"layout", into(&t.Layout, node.text)},
		field{"zone", into(&t.Zone, node.text)},
	)
	return t
}

func readID(n node) *rules.IDDef {
	id := &rules.IDDef{}
	if n.Kind == yaml.MappingNode {
		n.object(field{"field", into(&id.Fields, node.names)}, field{"window", into(&id.Window, node.duration)})
	} else {
		id.Fields = n.names()
	}
	if len(id.Fields) == 0 {
		n.failf("name the field that holds an event's id, as in {field: id}")
	}
	return id
}

func readField(n node) (f rules.FieldDef) {
	if n.Kind != yaml.MappingNode {
		return rules.FieldDef{From: n.names()}
	}
	n.object(
		field{"from", into(&f.From, node.names)},
		field{"url", into(&f.URL, node.text)},
		field{"split", into(&f.Split, node.text)},
		field{"regex", into(&f.Regex, node.text)},
		field{"lower", into(&f.Lower, node.boolean)},
	)
	return f
}

func readWhere(n node) rules.Where { return named(n, readCondition) }

func readCondition(n node) (c rules.Condition) {
	if n.Kind != yaml.MappingNode {
		return rules.Condition{In: readValues(n)}
	}
	if len(n.Content) == 0 {
		n.failf("the condition is empty")
	}
	n.object(
		field{"in", into(&c.In, readValues)},
		field{"not", into(&c.Not, readValues)},
		field{"regex", into(&c.Regex, node.text)},
		field{"exists", func(n node) { c.Exists = new(n.boolean()) }},
	)
	return c
}

// readValues keeps each value as it is written, so 1.10 and 007 stay what they are.
// YAML's True and TRUE match JSON's true as well, unless they are quoted.
func readValues(n node) (values []*string) {
	items := []node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.items()
	}
	for _, item := range items {
		switch {
		case item.isScalar():
			values = append(values, &item.Value)
			if lower := strings.ToLower(item.Value); item.ShortTag() == "!!bool" && lower != item.Value {
				values = append(values, &lower)
			}
		case isNull(item.Node) && item.Value != "":
			values = append(values, nil)
		default:
			item.failf(`expected a value, "" for an empty one or null for a missing one, but found %s`, item.shape())
		}
	}
	if len(values) == 0 {
		n.failf("the list is empty")
	}
	return values
}

func (c *Config) readRollups(n node) {
	c.Definitions.Rollups = named(n, func(n node) (r rules.RollupDef) {
		n.object(
			field{"stream", into(&r.Stream, node.text)},
			field{"by", into(&r.By, node.names)},
			field{"every", into(&r.Every, readSizes)},
			field{"zone", into(&r.Zone, node.text)},
			field{"keep", into(&r.Keep, readKeep)},
			field{"where", into(&r.Where, readWhere)},
			field{"each", into(&r.Each, node.text)},
			field{"counters", into(&r.Counters, readCounters)},
			field{"feed", c.Feed.readSwitch},
		)
		return r
	})
}

func readSizes(n node) (sizes []string) {
	for _, item := range n.items() {
		item.name()
		sizes = append(sizes, item.oneOf(rules.SizeNames...))
	}
	return sizes
}

var minutesOnly = regexp.MustCompile(`^\d+ *m$`)

func readKeep(n node) (keep map[string]time.Duration) {
	if n.isScalar() {
		n.failf("say how long to keep each bucket size, as in {hour: 30d}")
	}
	n.entries(func(key, n node) {
		size := key.oneOf(rules.SizeNames...)
		if strings.EqualFold(n.Value, "forever") {
			return
		}
		// "m" is minutes. Someone who meant months would lose nearly all their data.
		if minutesOnly.MatchString(n.Value) && (size == "day" || size == "week" || size == "month") {
			n.failf("%s is minutes; write months as days, as in 180d", n.Value)
		}
		if keep == nil {
			keep = map[string]time.Duration{}
		}
		keep[size] = n.duration()
	})
	return keep
}

func readCounters(n node) (all []rules.CounterDef) {
	n.entries(func(name, n node) {
		c := rules.CounterDef{Name: name.Value}
		n.object(
			field{"where", into(&c.Where, readWhere)},
			field{"sum", into(&c.Sum, node.text)},
			field{"unique", into(&c.Unique, node.text)},
			field{"min", into(&c.Min, node.text)},
			field{"max", into(&c.Max, node.text)},
			field{"ratio", into(&c.Ratio, readRatio)},
		)
		all = append(all, c)
	})
	return all
}

func readRatio(n node) []string {
	names := n.names()
	if len(names) != 2 {
		n.failf("a ratio is two counters, as in [clicks, impressions]")
	}
	return names
}
