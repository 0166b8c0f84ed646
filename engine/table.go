package engine

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"counterd/base/clock"
	"counterd/base/fault"
	"counterd/base/limits"
	"counterd/base/suggest"
)

// MaxFamilies is the most families in a table.
const MaxFamilies = 100

// Family is a declared group of columns.
type Family struct {
	Name string
	// TTL is how long a cell lives after its last write; zero is for ever.
	TTL time.Duration

	id  uint32
	key string // see familyKey
}

func (f *Family) expired(written int64, now clock.Reading) bool {
	return f.TTL > 0 && now.Age(written) >= f.TTL.Milliseconds()
}

// TableSpec is what can be said of a table.
type TableSpec struct {
	// Name is [namespace:]name. An owned table's name may also hold a slash,
	// which hides it from users.
	Name     string
	Families []Family
	// Owner, if set, is the only writer, in words for an error: `stream "ads"`. Such a
	// table has one family, is written in [Run]s, and is stored in blocks of columns.
	Owner string
	// Feed records the table's changes in the change feed.
	Feed bool
	// Disabled is HBase's flag. The engine refuses writes and cursors; see [Table.Usable].
	Disabled bool
	// Note is the owner's own, and changes in the same commit as the table.
	Note []byte
}

// Table is a table as it was at one instant. It must not be modified.
type Table struct {
	TableSpec // its families sorted by name

	id uint32
	// unswept is set while a dropped family's cells may still be on disk.
	unswept bool
	gate    *tableGate
}

// tableGate is a table-level lock, shared by all versions of a table.
type tableGate struct {
	// Column writers share the gate. Row and range deletes and changes to the
	// table hold it alone.
	sync.RWMutex
	// deletes counts those deletes, and invalidates what the column cache knew before.
	// It is written under both the gate and columnLocks.mu.
	deletes uint64

	sweep tableSweep
	// merging is held for a step of a merge, before the gate.
	merging sync.Mutex
}

// ID identifies the table's contents: a truncate or a replace gives a new one,
// and none is used twice.
func (t *Table) ID() uint32 { return t.id }

// Hidden reports whether the table is internal to its owner.
func (t *Table) Hidden() bool { return strings.Contains(t.Name, "/") }

// Usable returns an error if the table is disabled.
func (t *Table) Usable() error {
	if t.Disabled {
		return fault.Precondition.Errorf("table %q is disabled; enable it first", t.Name)
	}
	return nil
}

// Family returns a family, or an error that lists the valid ones.
func (t *Table) Family(name string) (*Family, error) {
	for i := range t.Families {
		if t.Families[i].Name == name {
			return &t.Families[i], nil
		}
	}
	names := make([]string, len(t.Families))
	for i, f := range t.Families {
		names[i] = f.Name
	}
	return nil, fault.Invalid.Errorf("table %q has no family %.100q; its families are %s", t.Name, name, strings.Join(names, ", "))
}

func (t *Table) writableBy(owner string) error {
	if t.Owner != "" && t.Owner != owner {
		return fault.Precondition.Errorf("table %q is written only by %s", t.Name, t.Owner)
	}
	return nil
}

// Check returns an error if no table can have this spec.
func (s TableSpec) Check() error {
	if s.Owner == "" || !strings.Contains(s.Name, "/") {
		if err := limits.CheckTableName(s.Name); err != nil {
			return err
		}
	}
	if len(s.Families) == 0 || len(s.Families) > MaxFamilies {
		return fault.Invalid.Errorf("table %q needs from 1 to %d families, not %d", s.Name, MaxFamilies, len(s.Families))
	}
	if s.Owner != "" && (len(s.Families) > 1 || s.Families[0].TTL != 0) {
		return fault.Invalid.Errorf("table %q has an owner, so it has one family and no TTL", s.Name)
	}
	for i, f := range s.Families {
		switch {
		case f.Name == "" || len(f.Name) > limits.MaxNameSize || f.Name[0] == '.' || !utf8.ValidString(f.Name) ||
			strings.ContainsAny(f.Name, `:/\`) || strings.ContainsFunc(f.Name, unicode.IsControl):
			return fault.Invalid.Errorf(`family name %.100q must be 1 to %d bytes of text with no :, /, \, control character or leading dot`, f.Name, limits.MaxNameSize)
		case f.TTL < 0:
			return fault.Invalid.Errorf("family %q has a negative TTL", f.Name)
		case slices.ContainsFunc(s.Families[:i], func(other Family) bool { return other.Name == f.Name }):
			return fault.Invalid.Errorf("family %q is named twice", f.Name)
		}
	}
	return nil
}

func (c *catalog) table(name string) (*Table, error) {
	if t := c.tables[name]; t != nil {
		return t, nil
	}
	var names []string
	for _, t := range c.sorted() {
		if !t.Hidden() {
			names = append(names, t.Name)
		}
	}
	if len(names) == 0 {
		return nil, fault.NotFound.Errorf("no table %.100q; there are no tables yet", name)
	}
	return nil, fault.NotFound.Errorf("no table %.100q; %s", name, suggest.Hint(name, names))
}
