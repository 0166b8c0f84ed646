package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"counterd/api/codec"
	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/base/limits"
	"counterd/counters/rollup"
	"counterd/engine"
)

// maxTTLSeconds is a century, and well within a [time.Duration].
const maxTTLSeconds = 100 * 365 * 24 * 3600

// TableService manages tables, and reads and writes their cells.
type TableService struct {
	Engine *engine.Engine
	// MaxReaderWait bounds the time that one scan spends waiting for its reader;
	// an hour if zero. The router drops a reader that stalls, but one that only
	// crawls would pin its view of the store for as long as it liked.
	MaxReaderWait time.Duration
	// NeedsFeed, if set, reports whether the config gives a table a feed or an index.
	NeedsFeed func(table string) bool
}

// CreateTable implements TableService.
func (s *TableService) CreateTable(ctx context.Context, request *v1.CreateTableRequest) (*v1.CreateTableResponse, error) {
	families, err := readFamilies(ctx, request.Families)
	if err != nil {
		return nil, err
	}
	spec := engine.TableSpec{Name: request.Table, Families: families, Feed: request.ChangeFeed || s.NeedsFeed != nil && s.NeedsFeed(request.Table)}
	if err := s.Engine.CreateTable(spec); err != nil {
		return nil, err
	}
	return &v1.CreateTableResponse{Table: describe(spec)}, nil
}

// ListTables implements TableService.
func (s *TableService) ListTables(ctx context.Context, _ *v1.ListTablesRequest) (*v1.ListTablesResponse, error) {
	view, err := s.Engine.View()
	if err != nil {
		return nil, err
	}
	tables := view.Tables()
	view.Close()
	messages := len(tables)
	for _, table := range tables {
		messages += len(table.Families)
	}
	if err := reserve(ctx, memoryOf[v1.Table](messages)+codec.EncodeMemory(32*messages)); err != nil {
		return nil, err
	}
	reply := new(v1.ListTablesResponse)
	for _, table := range tables {
		if !table.Hidden() {
			reply.Tables = append(reply.Tables, describe(table.TableSpec))
		}
	}
	return reply, nil
}

// DescribeTable implements TableService.
func (s *TableService) DescribeTable(ctx context.Context, request *v1.DescribeTableRequest) (*v1.DescribeTableResponse, error) {
	view, err := s.Engine.View()
	if err != nil {
		return nil, err
	}
	table, err := visibleTable(view, request.Table)
	if view.Close(); err != nil {
		return nil, err
	}
	return reserveReply(ctx, &v1.DescribeTableResponse{Table: describe(table.TableSpec)})
}

// AlterTable implements TableService.
func (s *TableService) AlterTable(ctx context.Context, request *v1.AlterTableRequest) (*v1.AlterTableResponse, error) {
	set, err := readFamilies(ctx, request.SetFamilies)
	if err != nil {
		return nil, err
	}
	if err := limits.CheckTableName(request.Table); err != nil {
		return nil, err
	}
	reply := new(v1.AlterTableResponse)
	return reply, s.Engine.AlterTable(request.Table, func(spec *engine.TableSpec) error {
		if err := checkRollupChange(&engine.Table{TableSpec: *spec}, request); err != nil {
			return err
		}
		if err := alterFamilies(spec, set, request.DropFamilies); err != nil {
			return err
		}
		if request.ChangeFeed != nil {
			if !*request.ChangeFeed && s.NeedsFeed != nil && s.NeedsFeed(spec.Name) {
				return fault.Precondition.Errorf("the config gives table %q `feed: true` or an index, whose readers would miss changes; "+
					"remove that there and reload", spec.Name)
			}
			spec.Feed = *request.ChangeFeed
		}
		if request.Disabled != nil {
			spec.Disabled = *request.Disabled
		}
		reply.Table = describe(*spec)
		return nil
	})
}

// checkRollupChange refuses what would stop a rollup's stream from writing to it.
func checkRollupChange(table *engine.Table, request *v1.AlterTableRequest) error {
	if !rollup.IsRollup(table) {
		return nil
	}
	if len(request.SetFamilies)+len(request.DropFamilies) > 0 {
		return fault.Precondition.Errorf("table %q is a rollup, whose family cannot change; keep: in the config sets its retention", table.Name)
	}
	rollup, err := rollup.Of(table)
	if err == nil && request.GetDisabled() && !rollup.Retired {
		return fault.Precondition.Errorf("rollup %q is still in the config; remove it there first", table.Name)
	}
	return err
}

func alterFamilies(spec *engine.TableSpec, set []engine.Family, drop []string) error {
	named := func(families []engine.Family, name string) bool {
		return slices.ContainsFunc(families, func(f engine.Family) bool { return f.Name == name })
	}
	before := engine.Table{TableSpec: *spec}
	for _, name := range drop {
		if _, err := before.Family(name); err != nil {
			return err
		}
		if named(set, name) {
			return fault.Invalid.Errorf("family %q is both set and dropped; to empty it, drop it and then add it", name)
		}
	}
	spec.Families = append(slices.DeleteFunc(spec.Families, func(f engine.Family) bool {
		return slices.Contains(drop, f.Name) || named(set, f.Name)
	}), set...)
	return nil
}

// TruncateTable implements TableService.
func (s *TableService) TruncateTable(_ context.Context, request *v1.TruncateTableRequest) (*v1.TruncateTableResponse, error) {
	return &v1.TruncateTableResponse{}, s.Engine.TruncateTable(request.Table, "")
}

// DropTable implements TableService.
func (s *TableService) DropTable(_ context.Context, request *v1.DropTableRequest) (*v1.DropTableResponse, error) {
	if table, err := s.Engine.Table(request.Table); err == nil && rollup.IsRollup(table) && !table.Hidden() {
		return &v1.DropTableResponse{}, rollup.Drop(s.Engine, request.Table)
	}
	return &v1.DropTableResponse{}, s.Engine.DropTable(request.Table, "")
}

// visibleTable returns a table of a view, if users may see it.
func visibleTable(view *engine.View, name string) (*engine.Table, error) {
	table, err := view.Table(name)
	if err == nil && table.Hidden() {
		return nil, fault.NotFound.Errorf("no table %.100q", name)
	}
	return table, err
}

func readFamilies(ctx context.Context, messages []*v1.Family) (families []engine.Family, err error) {
	const perFamily = 2 << 10 // in the catalog, in its stored form and in the reply
	if err := reserve(ctx, perFamily*int64(len(messages))); err != nil {
		return nil, err
	}
	for _, family := range messages {
		if family.TtlSeconds < 0 || family.TtlSeconds > maxTTLSeconds {
			return nil, fault.Invalid.Errorf("the TTL of family %.100q must be up to %d seconds, or 0 for ever", family.Name, int64(maxTTLSeconds))
		}
		families = append(families, engine.Family{Name: family.Name, TTL: time.Duration(family.TtlSeconds) * time.Second})
	}
	return families, nil
}

func describe(spec engine.TableSpec) *v1.Table {
	table := &v1.Table{Name: spec.Name, ChangeFeed: spec.Feed, Disabled: spec.Disabled, Rollup: spec.Owner != ""}
	for _, family := range spec.Families {
		seconds := (family.TTL + time.Second - 1) / time.Second // the config allows less than one
		table.Families = append(table.Families, &v1.Family{Name: family.Name, TtlSeconds: int64(seconds)})
	}
	slices.SortFunc(table.Families, func(a, b *v1.Family) int { return strings.Compare(a.Name, b.Name) })
	return table
}
