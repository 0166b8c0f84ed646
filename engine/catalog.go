package engine

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"counterd/base/fault"
	"counterd/engine/runs"
)

// Keys under metaID.
const (
	nextIDKey   = "next-id"
	epochKey    = "epoch"
	tablePrefix = "table/"
)

// catalog is the set of tables at one instant. It is replaced, never modified.
type catalog struct {
	tables map[string]*Table
	nextID uint32
	// seqNum is that of the commit that made it.
	seqNum uint64
}

func (c *catalog) sorted() []*Table {
	return slices.SortedFunc(maps.Values(c.tables), func(a, b *Table) int { return strings.Compare(a.Name, b.Name) })
}

type storedTable struct {
	ID       uint32         `json:"id"`
	Families []storedFamily `json:"families"`
	Owner    string         `json:"owner,omitempty"`
	Feed     bool           `json:"feed,omitempty"`
	Disabled bool           `json:"disabled,omitempty"`
	Unswept  bool           `json:"unswept,omitempty"`
	Note     []byte         `json:"note,omitempty"`
}

type storedFamily struct {
	Name  string `json:"name"`
	ID    uint32 `json:"id"`
	TTLms int64  `json:"ttlMs,omitempty"`
}

func encodeTable(t *Table) []byte {
	stored := storedTable{ID: t.id, Owner: t.Owner, Feed: t.Feed, Disabled: t.Disabled, Unswept: t.unswept, Note: t.Note}
	for _, f := range t.Families {
		stored.Families = append(stored.Families, storedFamily{f.Name, f.id, f.TTL.Milliseconds()})
	}
	encoded, _ := json.Marshal(stored) // plain fields cannot fail
	return encoded
}

func decodeTable(name string, encoded []byte) (*Table, error) {
	var stored storedTable
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return nil, corruptError(err)
	}
	t := &Table{
		TableSpec: TableSpec{Name: name, Owner: stored.Owner, Feed: stored.Feed, Disabled: stored.Disabled, Note: stored.Note},
		id:        stored.ID, unswept: stored.Unswept, gate: new(tableGate),
	}
	for _, f := range stored.Families {
		t.Families = append(t.Families, Family{f.Name, time.Duration(f.TTLms) * time.Millisecond, f.ID, familyKey(f.Name, f.ID)})
	}
	return t, nil
}

func (e *Engine) loadCatalog() error {
	c := &catalog{tables: map[string]*Table{}, nextID: firstID}
	start, end := tableSpan(metaID)
	it, err := e.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		key := string(it.Key()[tableIDSize:])
		if name, ok := strings.CutPrefix(key, tablePrefix); ok {
			c.tables[name], err = decodeTable(name, it.Value())
		} else if key == nextIDKey {
			c.nextID = binary.BigEndian.Uint32(it.Value())
		}
	}
	e.catalog.Store(c)
	return errors.Join(err, it.Close())
}

// Table returns a table as it is now. To read its cells, use [View.Table].
func (e *Engine) Table(name string) (*Table, error) { return e.catalog.Load().table(name) }

// Tables returns all tables in order of name, hidden ones too.
func (e *Engine) Tables() []*Table { return e.catalog.Load().sorted() }

// CreateTable makes an empty table.
func (e *Engine) CreateTable(spec TableSpec) error {
	return e.changeSchema(nil, func(s *schemaChange) error { return s.create(spec) })
}

// AlterTable lets edit change a copy of a table's spec, all but its name.
// A family that it removes loses its cells.
func (e *Engine) AlterTable(name string, edit func(*TableSpec) error) error {
	return e.changeSchema([]string{name}, func(s *schemaChange) error {
		spec := s.tables[name].TableSpec
		spec.Families = slices.Clone(spec.Families)
		if err := edit(&spec); err != nil {
			return err
		}
		spec.Name = name
		return s.alter(spec)
	})
}

// TruncateTable removes all of a table's cells. Like [Batch.Owner], owner must
// match the table's, if it has one.
func (e *Engine) TruncateTable(name, owner string) error {
	return e.changeSchema([]string{name}, func(s *schemaChange) error {
		t := *s.tables[name]
		s.erase(&t)
		s.changes.addTableChange(ChangeTruncate, name, t.Feed)
		t.id, t.unswept = s.newID(), false
		return errors.Join(t.writableBy(owner), s.put(&t, t.TableSpec))
	})
}

// DropTable removes a table and its cells. The owner is as for [Engine.TruncateTable].
func (e *Engine) DropTable(name, owner string) error {
	return e.changeSchema([]string{name}, func(s *schemaChange) error {
		t := s.tables[name]
		s.erase(t)
		s.remove(name)
		s.changes.addTableChange(ChangeDrop, name, t.Feed)
		return t.writableBy(owner)
	})
}

// schemaChange is the next catalog, and the writes that lead to it.
type schemaChange struct {
	catalog
	write
	emptied []span
}

func (s *schemaChange) newID() uint32 {
	s.nextID++
	return s.nextID - 1
}

func (s *schemaChange) create(spec TableSpec) error {
	if s.tables[spec.Name] != nil {
		return fault.Exists.Errorf("table %q already exists", spec.Name)
	}
	return s.put(&Table{id: s.newID(), gate: new(tableGate)}, spec)
}

func (s *schemaChange) alter(spec TableSpec) error {
	old := s.tables[spec.Name]
	if err := s.put(old, spec); err != nil {
		return err
	}
	if now := s.tables[spec.Name]; !slices.Equal(old.Families, now.Families) || old.Feed != now.Feed {
		s.changes.addTableChange(ChangeAlter, spec.Name, old.Feed || now.Feed)
	}
	return nil
}

// put stores the table that old becomes under spec.
func (s *schemaChange) put(old *Table, spec TableSpec) error {
	if err := spec.Check(); err != nil {
		return err
	}
	if old.Name != "" && (old.Owner == "") != (spec.Owner == "") {
		return fault.Precondition.Errorf("table %q cannot gain or lose its owner", spec.Name)
	}
	t := *old
	t.TableSpec = spec
	t.Families = slices.SortedFunc(slices.Values(spec.Families), func(a, b Family) int { return strings.Compare(a.Name, b.Name) })
	kept := 0
	for i := range t.Families {
		f := &t.Families[i]
		if before, err := old.Family(f.Name); err == nil {
			f.id = before.id
			kept++
		} else {
			f.id = s.newID()
		}
		f.key = familyKey(f.Name, f.id)
	}
	t.unswept = t.unswept || kept < len(old.Families)
	s.tables[t.Name] = &t
	return s.batch.Set(rawKey(metaID, tablePrefix+t.Name), encodeTable(&t), nil)
}

// Writes to a Pebble batch without an index cannot fail, here or elsewhere.

func (s *schemaChange) remove(name string) {
	delete(s.tables, name)
	_ = s.batch.Delete(rawKey(metaID, tablePrefix+name), nil)
}

func (s *schemaChange) erase(t *Table) {
	if t.inBlocks() {
		s.edits = append(s.edits, runs.Edit{Table: t.id, Drop: true})
		return
	}
	start, end := tableSpan(t.id)
	_ = s.batch.DeleteRange(start, end, nil)
	s.emptied = append(s.emptied, span{t, start, end})
}

// changeSchema commits a change to the catalog while nobody writes to the named
// tables, which exist. It works on a low disk, since dropping frees space.
func (e *Engine) changeSchema(names []string, change func(*schemaChange) error) error {
	if err := e.enter(); err != nil {
		return err
	}
	defer e.users.Done()
	defer e.log.waitForAll()

	var gates gateSet
	for _, name := range names {
		gates.need(name, true)
	}
	if err := gates.lock(e, true); err != nil {
		return err
	}
	defer gates.unlock()
	e.writeBack()
	e.changing.Lock()
	defer e.changing.Unlock()

	current := e.catalog.Load()
	s := &schemaChange{catalog: catalog{tables: maps.Clone(current.tables), nextID: current.nextID}}
	s.batch = e.db.NewBatch()
	s.runs = e.runs.Writer(s.batch)
	defer s.batch.Close()
	s.changes.time = e.Now()
	if err := change(s); err != nil {
		return err
	}
	_ = s.batch.Set(rawKey(metaID, nextIDKey), binary.BigEndian.AppendUint32(nil, s.nextID), nil)
	// The feed may be slow to come by, so readers are kept out only after that.
	if err := e.appendToFeed(&s.write, func() error {
		e.schema.Lock()
		defer e.schema.Unlock()
		err := e.appendToLog(&s.write, func(seqNum uint64) { s.seqNum = seqNum })
		if err == nil {
			e.catalog.Store(&s.catalog)
		}
		return err
	}); err != nil {
		return err
	}
	e.reclaimSoon(s.emptied)
	return nil
}
