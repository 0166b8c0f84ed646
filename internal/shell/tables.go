package shell

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"connectrpc.com/connect"

	pb "counterd/api/counterd/v1"
	"counterd/base/hbytes"
)

func (s *Shell) create(a *arguments) action {
	table, schema := a.table(), a.schema()
	if len(schema.families) == 0 || len(schema.drop) > 0 {
		a.fail(a.statement.At, "create needs at least one family, and deletes none")
	}
	return func(ctx context.Context) error {
		changeFeed := schema.changeFeed != nil && *schema.changeFeed
		_, err := s.client.Tables.CreateTable(ctx, &pb.CreateTableRequest{Table: table, Families: schema.families, ChangeFeed: changeFeed})
		if err == nil {
			s.printf("Created table %s\n", table)
		}
		return err
	}
}

func (s *Shell) alter(a *arguments) action {
	name := a.table()
	if !a.more() {
		a.fail(a.statement.At, "alter needs a family or a setting")
	}
	schema := a.schema()
	return s.withTable(name, func(ctx context.Context, table *pb.Table) error {
		unchanged := func(family *pb.Family) bool {
			return slices.Contains(schema.keepTTL, family.GetName()) &&
				slices.ContainsFunc(table.GetFamilies(), func(f *pb.Family) bool { return f.GetName() == family.GetName() })
		}
		_, err := s.client.Tables.AlterTable(ctx, &pb.AlterTableRequest{
			Table:        name,
			SetFamilies:  slices.DeleteFunc(schema.families, unchanged),
			DropFamilies: schema.drop,
			ChangeFeed:   schema.changeFeed,
		})
		if err == nil {
			s.printf("Updating all regions with the new schema...\n1/1 regions updated.\nDone.\n")
		}
		return err
	})
}

// withTable makes an action that starts from a table's description.
func (s *Shell) withTable(name string, do func(context.Context, *pb.Table) error) action {
	return func(ctx context.Context) error {
		reply, err := s.client.Tables.DescribeTable(ctx, &pb.DescribeTableRequest{Table: name})
		if err != nil {
			return err
		}
		return do(ctx, reply.GetTable())
	}
}

func (s *Shell) describe(a *arguments) action {
	return s.withTable(a.table(), func(_ context.Context, table *pb.Table) error {
		state, attributes := "ENABLED", []string(nil)
		if table.GetDisabled() {
			state = "DISABLED"
		}
		if table.GetChangeFeed() {
			attributes = append(attributes, "CHANGE_FEED => 'true'")
		}
		if table.GetRollup() {
			attributes = append(attributes, "ROLLUP => 'true'")
		}
		s.printf("Table %s is %s\n%[1]s", table.GetName(), state)
		if attributes != nil {
			s.printf(", {TABLE_ATTRIBUTES => {%s}}", strings.Join(attributes, ", "))
		}
		s.printf("\nCOLUMN FAMILIES DESCRIPTION\n")
		for _, family := range table.GetFamilies() {
			s.printf("{NAME => '%s', VERSIONS => '1', TTL => '%s'}\n\n", hbytes.Escape(family.GetName()), describeTTL(family.GetTtlSeconds()))
		}
		s.printCount(int64(len(table.GetFamilies())))
		return nil
	})
}

func (s *Shell) list(a *arguments) action {
	pattern := regexp.MustCompile("")
	if a.more() {
		value := a.next("a pattern")
		var err error
		if pattern, err = regexp.Compile("^(?:" + a.text(value) + ")$"); err != nil {
			a.fail(value.At, "%v", err)
		}
	}
	return func(ctx context.Context) error {
		reply, err := s.client.Tables.ListTables(ctx, &pb.ListTablesRequest{})
		if err != nil {
			return err
		}
		s.printf("TABLE\n")
		var count int64
		for _, table := range reply.GetTables() {
			if pattern.MatchString(table.GetName()) {
				s.printf("%s\n", table.GetName())
				count++
			}
		}
		s.printCount(count)
		return nil
	}
}

func (s *Shell) exists(a *arguments) action {
	name := a.table()
	return func(ctx context.Context) error {
		_, err := s.client.Tables.DescribeTable(ctx, &pb.DescribeTableRequest{Table: name})
		switch {
		case err == nil:
			s.printf("Table %s does exist\n", name)
		case connect.CodeOf(err) == connect.CodeNotFound:
			s.printf("Table %s does not exist\n", hbytes.Escape(name))
		default:
			return err
		}
		return nil
	}
}

func setDisabled(disabled bool) func(*Shell, *arguments) action {
	return func(s *Shell, a *arguments) action {
		request := &pb.AlterTableRequest{Table: a.table(), Disabled: &disabled}
		return func(ctx context.Context) error {
			_, err := s.client.Tables.AlterTable(ctx, request)
			return err
		}
	}
}

func isDisabled(disabled bool) func(*Shell, *arguments) action {
	return func(s *Shell, a *arguments) action {
		return s.withTable(a.table(), func(_ context.Context, table *pb.Table) error {
			s.printf("%t\n", table.GetDisabled() == disabled)
			return nil
		})
	}
}

func (s *Shell) drop(a *arguments) action {
	return s.withTable(a.table(), func(ctx context.Context, table *pb.Table) error {
		if !table.GetDisabled() {
			return fmt.Errorf("Table %s is enabled. Disable it first.", table.GetName()) //nolint:staticcheck,revive // HBase's words
		}
		_, err := s.client.Tables.DropTable(ctx, &pb.DropTableRequest{Table: table.GetName()})
		return err
	})
}

// truncate leaves the table enabled, as in HBase.
func (s *Shell) truncate(a *arguments) action {
	return s.withTable(a.table(), func(ctx context.Context, table *pb.Table) error {
		_, err := s.client.Tables.TruncateTable(ctx, &pb.TruncateTableRequest{Table: table.GetName()})
		if err == nil && table.GetDisabled() {
			_, err = s.client.Tables.AlterTable(ctx, &pb.AlterTableRequest{Table: table.GetName(), Disabled: new(false)})
		}
		if err == nil {
			s.printf("Truncating '%s' table (it may take a while):\nDisabling table...\nTruncating table...\n", table.GetName())
		}
		return err
	})
}

// noOp accepts a command that only HBase needs, so that scripts run as they are.
func noOp(_ *Shell, a *arguments) action {
	a.rest = nil
	a.ignore(a.statement.Name)
	return func(context.Context) error { return nil }
}
