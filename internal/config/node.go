package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"counterd/base/suggest"
)

// These limits exist because YAML aliases let a small file expand to a huge one, or an endless one.
const (
	maxNodes      = 1_000_000
	maxMergeDepth = 20
)

// reader keeps the first error, so the code that reads a section need not check for any.
type reader struct {
	config *Config
	nodes  int
	err    error
}

// node is a YAML value and the keys that lead to it.
type node struct {
	*yaml.Node
	reader *reader
	path   []string
}

// field is a key that a mapping may have, and how to read its value.
type field struct {
	key  string
	read func(node)
}

// into makes the read function of a field that is stored as it is.
func into[T any](target *T, read func(node) T) func(node) {
	return func(n node) { *target = read(n) }
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func (n node) isScalar() bool { return n.Kind == yaml.ScalarNode && !isNull(n.Node) }

func (n node) failf(format string, args ...any) {
	if n.reader.err == nil {
		n.reader.err = n.reader.config.errorAt(n.Line, describe(n.path, fmt.Sprintf(format, args...)))
	}
}

// at returns another value under the same keys, following an alias.
func (n node) at(value *yaml.Node) node {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	if n.reader.nodes++; n.reader.nodes > maxNodes {
		n.failf("the file's aliases expand to over %d values", maxNodes)
	}
	n.Node = value
	// YAML reads `!bot` as a tag on an empty value, which would change a rule unseen.
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		n.failf("YAML tags have no meaning here; quote a value that starts with !")
	}
	if n.Style == 0 && strings.IndexAny(n.Value, "“‘\u00a0") == 0 {
		n.failf("a curly quote or a no-break space starts this text, and YAML would keep it; retype it, or put it in plain quotes")
	}
	return n
}

// entries calls visit with each key and value of a mapping, in the file's order.
func (n node) entries(visit func(key, value node)) { n.merge(map[string]bool{}, 0, visit) }

// merge visits the keys that are not taken. A mapping's own win over those under "<<".
func (n node) merge(taken map[string]bool, depth int, visit func(key, value node)) {
	switch {
	case isNull(n.Node):
		return
	case n.Kind != yaml.MappingNode:
		n.failf("expected keys and values, as in `key: value`, but found %s", n.shape())
		return
	case depth > maxMergeDepth:
		n.failf("<< is nested over %d deep", maxMergeDepth)
		return
	}
	own := map[string]int{}
	var merged []node
	for i := 0; i < len(n.Content) && n.reader.err == nil; i += 2 {
		key, value := n.at(n.Content[i]), n.at(n.Content[i+1])
		switch line, twice := own[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			key.failf("expected a name as the key, but found %s", key.shape())
		case key.ShortTag() == "!!merge":
			merged = append(merged, value.items()...)
		case twice:
			key.failf("%q is already set on line %d", key.Value, line)
		case isNull(value.Node) && key.Style == 0 && strings.Contains(key.Value, ":"):
			key.failf("%q has no value; put a space after the colon", key.Value)
		case !taken[key.Value]:
			taken[key.Value] = true
			value.path = append(slices.Clip(n.path), key.Value)
			n.reader.config.lines[pathKey(value.path)] = key.Line
			visit(key, value)
		}
		own[key.Value] = key.Line
	}
	for _, other := range merged {
		other.merge(taken, depth+1, visit)
	}
}

// object reads a mapping that may have only the given keys.
func (n node) object(fields ...field) {
	n.entries(func(key, value node) {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.key == key.Value }); i >= 0 {
			fields[i].read(value)
			return
		}
		var valid []string
		for _, f := range fields {
			valid = append(valid, f.key)
		}
		key.failf("unknown key %q; %s", key.Value, suggest.Hint(key.Value, valid))
	})
}

// named reads a mapping from the user's names to values of one kind.
func named[T any](n node, read func(node) T) map[string]T {
	var values map[string]T
	n.entries(func(key, value node) {
		if values == nil {
			values = map[string]T{}
		}
		values[key.Value] = read(value)
	})
	return values
}

// items returns the values of a list. Any other value but null stands for a list of itself.
func (n node) items() []node {
	if isNull(n.Node) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []node{n}
	}
	var items []node
	for i := 0; i < len(n.Content) && n.reader.err == nil; i++ {
		items = append(items, n.at(n.Content[i]))
	}
	return items
}

func (n node) shape() string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "keys and values"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n.Node):
		return "nothing"
	}
	return "a single value"
}

// text returns a scalar as it is written in the file, which must not be empty.
func (n node) text() string {
	if !n.isScalar() {
		n.failf("expected a single value, but found %s", n.shape())
	} else if n.Value == "" {
		n.failf("the value is empty")
	}
	return n.Value
}

// name is text that cannot be mistaken for a list without its brackets.
func (n node) name() string {
	if n.Style == 0 && strings.Contains(n.Value, ",") {
		n.failf("write a list in brackets, as in [%s], or quote a name that holds a comma", n.Value)
	}
	return n.text()
}

func (n node) names() []string {
	var names []string
	for _, item := range n.items() {
		names = append(names, item.name())
	}
	return names
}

// oneOf returns the valid word that the value equals, ignoring case.
func (n node) oneOf(valid ...string) string {
	word := n.text()
	if i := slices.IndexFunc(valid, func(v string) bool { return strings.EqualFold(v, word) }); i >= 0 {
		return valid[i]
	}
	n.failf("unknown value %q; %s", word, suggest.Hint(word, valid))
	return ""
}

func (n node) boolean() (b bool) {
	if !n.isScalar() || n.Decode(&b) != nil {
		return n.oneOf("true", "false") == "true"
	}
	return b
}

func (n node) duration() time.Duration {
	d, err := model.ParseDuration(strings.ReplaceAll(n.text(), " ", ""))
	if err != nil || d == 0 {
		n.failf("%q is not a length of time such as 90s, 15m, 24h, 30d, 2w or 1d12h", n.Value)
	}
	return time.Duration(d)
}

// filePath returns a path, which if relative starts in the config file's folder.
func (n node) filePath() string {
	if path := n.text(); !filepath.IsAbs(path) {
		return filepath.Join(filepath.Dir(n.reader.config.file), path)
	}
	return n.Value
}
