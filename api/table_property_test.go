package api_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	v1 "counterd/api/counterd/v1"
	"counterd/base/clock"
	"counterd/engine"
	"counterd/internal/client"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

// samples are values of every type, each with the bytes that HBase would store.
var samples = map[string]*v1.Cell{
	"":                                 {Value: &v1.Cell_StringValue{}},
	"Ab\n":                             {Value: &v1.Cell_StringValue{StringValue: "Ab\n"}},
	"2":                                {Value: &v1.Cell_StringValue{StringValue: "2"}},
	"12345678":                         {Value: &v1.Cell_StringValue{StringValue: "12345678"}},
	"a\xff":                            {Value: &v1.Cell_BytesValue{BytesValue: []byte("a\xff")}},
	"\x00\x00\x00\x00\x00\x00\x00\x02": {Value: &v1.Cell_BytesValue{BytesValue: []byte{7: 2}}},
	"\x7f\xff\xff\xff\xff\xff\xff\xff": {Value: &v1.Cell_IntValue{IntValue: math.MaxInt64}},
	"\x00\x00\x00\x00\x00\x00\x00\x00": {Value: &v1.Cell_IntValue{}},
	"\x3f\xf8\x00\x00\x00\x00\x00\x00": {Value: &v1.Cell_DoubleValue{DoubleValue: 1.5}},
	"\xff":                             {Value: &v1.Cell_BoolValue{BoolValue: true}},
	"\x00\x00\x00\x02\x00\x96":         {Value: &v1.Cell_DecimalValue{DecimalValue: "1.50"}},
	"\x00\x00\x00\x00\x00\x00\x03\xe8": {Value: &v1.Cell_TimeValue{TimeValue: timestamppb.New(time.Unix(1, 7))}},
}

// sampleBytes finds those bytes by a sample's type and text.
var sampleBytes = func() map[string]string {
	found := map[string]string{}
	for data, cell := range samples {
		kind, text := client.CellText(cell)
		found[kind+" "+text] = data
	}
	return found
}()

// Keys come from a few bytes, so that they meet, and those are the ones that escaping and prefixes treat apart.
func keyGen(minLength int) *rapid.Generator[[]byte] {
	return rapid.SliceOfN(rapid.SampledFrom([]byte{'a', 0, 0xff, 1}), minLength, 2)
}

var (
	sampleGen    = rapid.SampledFrom(slices.Sorted(maps.Keys(samples)))
	familyGen    = rapid.SampledFrom([]string{"f", "f-", "g"})
	qualifierGen = rapid.SampledFrom([]string{"a", "", "a:b", "\x00", "\xff", "b", "c", "d", "e", "f", "g", "h"})
)

// rarely is true about once in n draws, without rapid's leaning to small numbers.
func rarely(t *rapid.T, n uint64) bool {
	return (rapid.Uint64().Draw(t, "chance")*0x9e3779b97f4a7c15>>32)%n == n-1
}

// tableMachine does the same to a server and to models of two of its tables.
type tableMachine struct {
	server *servertest.Server
	now    *atomic.Int64
	names  []string
	tables map[string]*modelTable
}

func TestTablesMatchAModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "5"); err != nil {
			t.Fatal(err)
		}
	}
	var now atomic.Int64
	now.Store(1e12)
	s := servertest.Start(t, "", func(o *server.Options) {
		o.TuneEngine = func(e *engine.Options) {
			e.Machine = clock.Machine{Wall: func() time.Time { return time.UnixMilli(now.Load()) }, Uptime: func() time.Duration { return time.Duration(now.Load()) * time.Millisecond }}
		}
	})
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		m := &tableMachine{s, &now, []string{fmt.Sprint("t", runs), fmt.Sprint("ns:t", runs)}, map[string]*modelTable{}}
		for _, name := range m.names {
			m.create(t, name)
			for range 4 {
				m.write(t, &v1.Operation{Kind: &v1.Operation_Put{Put: m.drawPut(t, name, 20)}})
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": m.writeOne, "batch": m.batch, "manage": m.manage, "wait": m.wait, "scan": m.scan, "scan again": m.scan, "get": m.get,
		})
		for _, name := range m.names {
			m.compare(t, &v1.ScanRequest{Table: name})
		}
	})
}

func requireModelCode(t *rapid.T, err error, want connect.Code) (succeeded bool) {
	t.Helper()
	if (err == nil) != (want == 0) || err != nil && connect.CodeOf(err) != want {
		t.Fatalf("got %v, want code %d", err, want)
	}
	return err == nil
}

func (m *tableMachine) drawTable(t *rapid.T) string {
	return rapid.SampledFrom(m.names).Draw(t, "table")
}

// drawFamily gives a declared family if there is one.
func (m *tableMachine) drawFamily(t *rapid.T, name string) string {
	if table := m.tables[name]; table != nil {
		return rapid.SampledFrom(slices.Sorted(maps.Keys(table.ttl))).Draw(t, "family")
	}
	return "f"
}

func (m *tableMachine) drawColumn(t *rapid.T, name string) []byte {
	return []byte(m.drawFamily(t, name) + ":" + qualifierGen.Draw(t, "qualifier"))
}

func (m *tableMachine) drawColumns(t *rapid.T, name string) (columns [][]byte) {
	for range rapid.IntRange(0, 3).Draw(t, "columns") {
		if rarely(t, 3) {
			columns = append(columns, []byte(m.drawFamily(t, name)))
		} else {
			columns = append(columns, m.drawColumn(t, name))
		}
	}
	return columns
}

func (m *tableMachine) drawPut(t *rapid.T, name string, cells int) *v1.PutRequest {
	put := &v1.PutRequest{Table: name, RowBytes: keyGen(1).Draw(t, "row")}
	for range cells {
		cell := &v1.Cell{ColumnBytes: m.drawColumn(t, name), Value: samples[sampleGen.Draw(t, "value")].Value}
		if rarely(t, 4) {
			cell.Timestamp = m.now.Load() + 1000*rapid.Int64Range(-3, 3).Draw(t, "timestamp")
		}
		put.Cells = append(put.Cells, cell)
	}
	return put
}

func (m *tableMachine) drawOperation(t *rapid.T) *v1.Operation {
	name := m.drawTable(t)
	switch row := keyGen(1).Draw(t, "row"); {
	case rarely(t, 3):
		increment := &v1.IncrementRequest{Table: name, RowBytes: row, Column: m.drawFamily(t, name) + ":a", Delta: rapid.Int64Range(-2, 2).Draw(t, "delta")}
		return &v1.Operation{Kind: &v1.Operation_Increment{Increment: increment}}
	case rarely(t, 10):
		return &v1.Operation{Kind: &v1.Operation_Delete{Delete: &v1.DeleteRequest{Table: name, PrefixBytes: row}}}
	case rarely(t, 3):
		return &v1.Operation{Kind: &v1.Operation_Delete{Delete: &v1.DeleteRequest{Table: name, RowBytes: row, ColumnsBytes: m.drawColumns(t, name)}}}
	}
	return &v1.Operation{Kind: &v1.Operation_Put{Put: m.drawPut(t, name, rapid.IntRange(1, 4).Draw(t, "cells"))}}
}

// apply changes the models if every operation is valid. Otherwise it returns the code of each that is not.
func (m *tableMachine) apply(operations ...*v1.Operation) (values []int64, codes []connect.Code) {
	tables := map[string]*modelTable{}
	for name, table := range m.tables {
		tables[name] = &modelTable{table.ttl, table.disabled, maps.Clone(table.cells)}
	}
	for _, operation := range operations {
		var value int64
		var code connect.Code
		switch kind := operation.Kind.(type) {
		case *v1.Operation_Put:
			code = tables[kind.Put.Table].put(kind.Put, m.now.Load())
		case *v1.Operation_Delete:
			code = tables[kind.Delete.Table].delete(kind.Delete)
		case *v1.Operation_Increment:
			value, code = tables[kind.Increment.Table].increment(kind.Increment, m.now.Load())
		}
		if values = append(values, value); code != 0 {
			codes = append(codes, code)
		}
	}
	if codes == nil {
		m.tables = tables
	}
	return values, codes
}

func (m *tableMachine) writeOne(t *rapid.T) { m.write(t, m.drawOperation(t)) }

func (m *tableMachine) write(t *rapid.T, operation *v1.Operation) {
	var reply *v1.IncrementResponse
	var err error
	switch kind := operation.Kind.(type) {
	case *v1.Operation_Put:
		_, err = m.server.Tables.Put(context.Background(), kind.Put)
	case *v1.Operation_Delete:
		_, err = m.server.Tables.Delete(context.Background(), kind.Delete)
	case *v1.Operation_Increment:
		reply, err = m.server.Counters.Increment(context.Background(), kind.Increment)
	}
	values, codes := m.apply(operation)
	if requireModelCode(t, err, append(codes, 0)[0]) && reply.GetValue() != values[0] {
		t.Fatalf("got %d, want %d", reply.GetValue(), values[0])
	}
}

func (m *tableMachine) batch(t *rapid.T) {
	request := &v1.BatchRequest{Operations: rapid.SliceOfN(rapid.Custom(m.drawOperation), 1, 5).Draw(t, "operations")}
	if rarely(t, 10) {
		unknownFamily := &v1.DeleteRequest{Table: m.names[0], RowBytes: []byte("a"), ColumnsBytes: [][]byte{[]byte("nope")}}
		request.Operations = append(request.Operations, &v1.Operation{Kind: &v1.Operation_Delete{Delete: unknownFamily}})
	}
	request.RequestId = fmt.Sprint(m.names[0], "/", m.now.Add(1))
	m.expire()
	values, codes := m.apply(request.Operations...)
	for range 2 { // the retry must change nothing
		reply, err := m.server.Tables.Batch(context.Background(), request)
		if (err != nil) != (codes != nil) || err != nil && !slices.Contains(codes, connect.CodeOf(err)) {
			t.Fatalf("got %v, want one of %v", err, codes)
		}
		if err == nil && !slices.EqualFunc(reply.Results, values, func(r *v1.IncrementResponse, n int64) bool { return r.GetValue() == n }) {
			t.Fatalf("got %v, want %v", reply.Results, values)
		}
	}
}

func (m *tableMachine) expire() {
	for _, table := range m.tables {
		table.expire(m.now.Load())
	}
}

func (m *tableMachine) wait(t *rapid.T) {
	m.now.Add(1000)
	if m.expire(); rarely(t, 10) {
		m.server.Restart()
	}
}

func (m *tableMachine) create(t *rapid.T, name string) {
	_, err := m.server.Tables.CreateTable(context.Background(), &v1.CreateTableRequest{
		Table: name, Families: []*v1.Family{{Name: "g", TtlSeconds: 3}, {Name: "f"}},
	})
	if m.tables[name] != nil {
		requireModelCode(t, err, connect.CodeAlreadyExists)
	} else if requireModelCode(t, err, 0) {
		m.tables[name] = &modelTable{ttl: map[string]int64{"f": 0, "g": 3}, cells: map[modelKey]*v1.Cell{}}
	}
}

func (m *tableMachine) manage(t *rapid.T) {
	ctx, name := context.Background(), m.drawTable(t)
	var err error
	switch table := m.tables[name]; {
	case table == nil || rarely(t, 10):
		m.create(t, name)
	case rarely(t, 10):
		_, err = m.server.Tables.DropTable(ctx, &v1.DropTableRequest{Table: name})
		delete(m.tables, name)
	case rarely(t, 10):
		_, err = m.server.Tables.TruncateTable(ctx, &v1.TruncateTableRequest{Table: name})
		clear(table.cells)
	case table.disabled || rarely(t, 8):
		table.disabled = !table.disabled
		_, err = m.server.Tables.AlterTable(ctx, &v1.AlterTableRequest{Table: name, Disabled: &table.disabled})
	default:
		request, family := &v1.AlterTableRequest{Table: name}, familyGen.Draw(t, "family")
		if ttl, declared := table.ttl[family]; declared && len(table.ttl) > 1 && rarely(t, 2) {
			request.DropFamilies = []string{family}
			delete(table.ttl, family)
		} else {
			// A TTL only shrinks here: a longer one may show cells that were not yet swept.
			table.ttl[family] = map[bool]int64{true: max(ttl-1, 2), false: 0}[declared]
			request.SetFamilies = []*v1.Family{{Name: family, TtlSeconds: table.ttl[family]}}
		}
		_, err = m.server.Tables.AlterTable(ctx, request)
	}
	requireModelCode(t, err, 0)
	m.expire()

	list, err := m.server.Tables.ListTables(ctx, &v1.ListTablesRequest{})
	requireModelCode(t, err, 0)
	if listed := slices.ContainsFunc(list.Tables, func(table *v1.Table) bool { return table.Name == name }); listed != (m.tables[name] != nil) {
		t.Fatalf("%s is listed: %t", name, listed)
	}
	described, err := m.server.Tables.DescribeTable(ctx, &v1.DescribeTableRequest{Table: name})
	if table := m.tables[name]; table == nil {
		requireModelCode(t, err, connect.CodeNotFound)
	} else {
		ttl := map[string]int64{}
		for _, family := range described.GetTable().GetFamilies() {
			ttl[family.Name] = family.TtlSeconds
		}
		if !maps.Equal(ttl, table.ttl) || described.Table.Disabled != table.disabled {
			t.Fatalf("got %v, %v; want %v", described, err, table)
		}
	}
}
