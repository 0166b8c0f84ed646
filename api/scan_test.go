package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"counterd/api"
	v1 "counterd/api/counterd/v1"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/engine"
	"counterd/internal/client"
	"counterd/internal/server/servertest"
)

// putWideRow returns "row column" for each cell that it writes.
func putWideRow(t testing.TB, c *client.Client, row string, cells, valueSize int) (written []string) {
	t.Helper()
	put := &v1.PutRequest{Table: "t", RowBytes: []byte(row)}
	value := &v1.Cell_StringValue{StringValue: strings.Repeat("v", valueSize)}
	for i := range cells {
		column := fmt.Sprintf("%c:%06d", "fg"[2*i/cells], i)
		put.Cells = append(put.Cells, &v1.Cell{Column: column, Value: value})
		written = append(written, row+" "+column)
	}
	if _, err := c.Tables.Put(t.Context(), put); err != nil {
		t.Fatal(err)
	}
	return written
}

// readMessages reads up to limit messages of a scan, and returns their cells and the last token.
func readMessages(t *testing.T, c *client.Client, request *v1.ScanRequest, limit int) (cells []string, wholeRows int, token string) {
	t.Helper()
	stream, err := c.Tables.Scan(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stream.Close() }()
	for ; limit > 0 && stream.Receive(); limit-- {
		if size := stream.Msg().SizeVT(); size > 100<<10 {
			t.Errorf("a message has %d bytes", size)
		}
		for _, row := range stream.Msg().Rows {
			for _, cell := range row.Cells {
				cells = append(cells, client.RowKey(row)+" "+cell.Column)
			}
			if !row.GetPartial() {
				wholeRows++
			}
		}
		token = stream.Msg().ResumeToken
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	return cells, wholeRows, token
}

func TestWideRowsComeInPartsAndResumeAnywhere(t *testing.T) {
	s := servertest.Start(t, plainTable)
	rows := [][]string{putWideRow(t, s.Client, "a", 3, 1), putWideRow(t, s.Client, "b\xff", 5000, 50), putWideRow(t, s.Client, "c", 1000, 50)}
	for _, reversed := range []bool{false, true} {
		request := &v1.ScanRequest{Table: "t", Reversed: reversed}
		want := slices.Concat(rows...)
		if got, wholeRows, token := readMessages(t, s.Client, request, 1000); !slices.Equal(got, want) || wholeRows != 3 || token != "" {
			t.Errorf("reversed %t: got %d cells in %d rows and token %q, want %d in 3", reversed, len(got), wholeRows, token, len(want))
		}
		var got, part []string
		calls := 0
		for ; calls == 0 || request.ResumeToken != "" && calls < 100; calls++ {
			part, _, request.ResumeToken = readMessages(t, s.Client, request, 1)
			got = append(got, part...)
		}
		if !slices.Equal(got, want) || calls < 5 {
			t.Errorf("reversed %t: %d resumed calls gave %d cells, want %d", reversed, calls, len(got), len(want))
		}
		slices.Reverse(rows)
	}

	// The token now lies in a family that goes.
	_, _, token := readMessages(t, s.Client, &v1.ScanRequest{Table: "t"}, 1)
	callTables(t, s, "AlterTable", `{"table":"t","dropFamilies":["f"]}`)
	if got, _, _ := readMessages(t, s.Client, &v1.ScanRequest{Table: "t", ResumeToken: token, Limit: 1}, 1000); !slices.Equal(got, rows[1][2500:]) {
		t.Errorf("after the drop got %d cells, want 2500", len(got))
	}
	for _, request := range []*v1.ScanRequest{{Table: "t", ResumeToken: token, Reversed: true}, {Table: "t", ResumeToken: token[1:]}} {
		if _, err := s.Scan(t.Context(), request, nil); connect.CodeOf(err) != connect.CodeInvalidArgument {
			t.Errorf("%v gave %v", request, err)
		}
	}
}

// fillBuffers writes more than the sockets between a server and a client hold.
func fillBuffers(t *testing.T, c *client.Client) (cells int) {
	t.Helper()
	for i := range 8 {
		cells += len(putWideRow(t, c, fmt.Sprint(i), 64, 60<<10))
	}
	return cells
}

func TestScanSeesOneInstant(t *testing.T) {
	s := servertest.Start(t, plainTable)
	want, got := fillBuffers(t, s.Client), 0
	_, err := s.Scan(t.Context(), &v1.ScanRequest{Table: "t"}, func(row *v1.Row) error {
		if got == 0 {
			callTables(t, s, "TruncateTable", `{"table":"t"}`)
		}
		got += len(row.Cells)
		return nil
	})
	if err != nil || got != want {
		t.Errorf("got %d cells, %v; want %d", got, err, want)
	}
}

func TestStalledReaderIsDroppedAndCanResume(t *testing.T) {
	s := servertest.Start(t, plainTable)
	want, got := fillBuffers(t, s.Client), 0
	s.Options.ClientTimeout = time.Second
	s.Restart()
	token, err := s.Scan(t.Context(), &v1.ScanRequest{Table: "t"}, func(row *v1.Row) error {
		for deadline := time.Now().Add(time.Minute); got == 0 && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if strings.Contains(s.Page("/metrics"), "counterd_rpc_streams_open 0") {
				break
			}
		}
		got += len(row.Cells)
		return nil
	})
	if err == nil || got == want {
		t.Fatalf("the scan outlasted its reader's stall, with %d cells", got)
	}
	s.Options.ClientTimeout = time.Minute
	s.Restart()
	_, err = s.Scan(t.Context(), &v1.ScanRequest{Table: "t", ResumeToken: token}, func(row *v1.Row) error {
		got += len(row.Cells)
		return nil
	})
	if err != nil || got != want {
		t.Errorf("got %d cells in all, %v; want %d", got, err, want)
	}
}

func TestCrawlingReaderRunsOutOfTime(t *testing.T) {
	store, err := engine.Open(t.TempDir(), engine.Options{MinFreeDisk: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = store.Close() }() // which would wait for a view that was left open
	mux := http.NewServeMux()
	mux.Handle(counterdv1connect.NewTableServiceHandler(&api.TableService{Engine: store, MaxReaderWait: time.Nanosecond}))
	listener := httptest.NewServer(mux)
	defer listener.Close()
	c, err := client.New(client.Config{Server: listener.URL})
	if err != nil {
		t.Fatal(err)
	}
	if err := store.CreateTable(engine.TableSpec{Name: "t", Families: []engine.Family{{Name: "f"}, {Name: "g"}}}); err != nil {
		t.Fatal(err)
	}
	putWideRow(t, c, "r", 10, 60<<10)
	token, err := c.Scan(t.Context(), &v1.ScanRequest{Table: "t"}, func(*v1.Row) error { return nil })
	if !strings.Contains(fmt.Sprint(err), "waited for its reader") || token == "" {
		t.Errorf("got %v and token %q", err, token)
	}
}

// BenchmarkScan counts the work of both the server and the client.
func BenchmarkScan(b *testing.B) {
	const rows, columns = 100_000, 5
	s := servertest.Start(b, plainTable)
	batch := new(v1.BatchRequest)
	for row := range rows {
		put := &v1.PutRequest{Table: "t", Row: fmt.Sprintf("ad/%09d", row)}
		for column := range columns {
			put.Cells = append(put.Cells, &v1.Cell{Column: fmt.Sprint("f:counter", column), Value: &v1.Cell_IntValue{IntValue: int64(row)}})
		}
		if batch.Operations = append(batch.Operations, &v1.Operation{Kind: &v1.Operation_Put{Put: put}}); len(batch.Operations) == 1000 {
			if _, err := s.Tables.Batch(b.Context(), batch); err != nil {
				b.Fatal(err)
			}
			batch.Operations = nil
		}
	}
	for b.Loop() {
		if _, err := s.Scan(b.Context(), &v1.ScanRequest{Table: "t"}, func(*v1.Row) error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*rows*columns)/b.Elapsed().Seconds(), "cells/s")
}

// BenchmarkGetWideRow counts the work of both the server and the client.
func BenchmarkGetWideRow(b *testing.B) {
	s := servertest.Start(b, plainTable)
	putWideRow(b, s.Client, "r", 20_000, 8)
	for b.Loop() {
		if _, err := s.Tables.Get(b.Context(), &v1.GetRequest{Table: "t", Row: "r"}); err != nil {
			b.Fatal(err)
		}
	}
}
