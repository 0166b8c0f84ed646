package api_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/internal/client"
	"counterd/internal/server/servertest"
)

// These servers have the least --memory.

func gauge(t *testing.T, s *servertest.Server, name string) float64 {
	t.Helper()
	_, rest, _ := strings.Cut(s.Page("/metrics"), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatal(name, err)
	}
	return value
}

func awaitReservedBelow(t *testing.T, s *servertest.Server, limit float64) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		held := gauge(t, s, "counterd_memory_reserved_bytes") - gauge(t, s, "counterd_memory_connections_bytes")
		if held < limit {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%.0f bytes stay reserved", held)
		}
	}
}

func TestSmallRequestsThatExpandAreRefusedBeforeTheyDo(t *testing.T) {
	s := servertest.Start(t, plainTable)
	row, columns := strings.Repeat("r", 30_000), []string{}
	for i := range 4000 {
		columns = append(columns, fmt.Sprintf(`"f:%d"`, i))
	}
	for method, body := range map[string]string{
		"CounterService/Increment":   `{"table":"t","row":"` + row + `","columns":{` + strings.Join(columns, ":1,") + `:1}}`,
		"TableService/Put":           `{"table":"t","row":"` + row + `","cells":[{"intValue":1,"column":` + strings.Join(columns, `},{"intValue":1,"column":`) + `}]}`,
		"TableService/Delete":        `{"table":"t","row":"` + row + `","columns":[` + strings.Join(columns, ",") + `]}`,
		"CounterService/GetCounters": `{"list":{"table":"t","column":"f:` + row[:8000] + `","rows":[` + strings.Join(slices.Repeat(columns, 3), ",") + `]}}`,
		"TableService/Count":         `{"table":"t","filter":{"row":{"regex":"` + strings.Repeat(`a{1000}`, 1000) + `"}}}`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s.Expect(method, body, "resource_exhausted", "--memory leaves for one call")
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 16<<20 {
			t.Errorf("%s allocated %d MiB", method, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
	s.Expect("TableService/Count", `{"table":"t"}`, `"rows":"0"`)
	awaitReservedBelow(t, s, 1)
}

func TestLargeReadsAtOnceTakeTurns(t *testing.T) {
	s := servertest.Start(t, plainTable)
	wide := putWideRow(t, s.Client, "wide", 15_000, 100) // each Get of it holds over 4 MiB
	for _, row := range []string{"x", "y", "z"} {
		putWideRow(t, s.Client, row, 2, 2<<20)
	}
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() {
			if reply, err := s.Tables.Get(t.Context(), &v1.GetRequest{Table: "t", Row: "wide"}); len(reply.GetCells()) != len(wide) {
				t.Errorf("Get gives %d cells: %v", len(reply.GetCells()), err)
			}
		})
		calls.Go(func() {
			var cells []string
			_, err := s.Scan(t.Context(), &v1.ScanRequest{Table: "t", StartRow: "x", Limit: 2}, func(row *v1.Row) error {
				for _, cell := range row.Cells {
					cells = append(cells, fmt.Sprint(cell.Column, " ", len(cell.GetStringValue())))
				}
				return nil
			})
			if !slices.Equal(cells, slices.Repeat([]string{"f:000000 2097152", "g:000001 2097152"}, 2)) {
				t.Errorf("Scan gives %q: %v", cells, err)
			}
		})
	}
	calls.Wait()
	awaitReservedBelow(t, s, 1)
}

func TestStalledScansLeaveRoomForOtherCalls(t *testing.T) {
	s := servertest.Start(t, plainTable)
	for i := range 8 {
		putWideRow(t, s.Client, fmt.Sprint(i), 8, 512<<10)
	}
	small := putWideRow(t, s.Client, "small", 2, 1)
	for range 8 {
		stream, err := s.Tables.Scan(t.Context(), &v1.ScanRequest{Table: "t"})
		if err != nil || !stream.Receive() {
			t.Fatal(err, stream.Err())
		}
	}
	if held := gauge(t, s, "counterd_memory_reserved_bytes"); held < 8*512<<10 {
		t.Errorf("eight stalled scans are charged %.0f bytes", held)
	}
	s.Expect("CounterService/Increment", `{"table":"t","row":"a","column":"f:n","delta":1}`, `"value":"1"`)
	if got, _, _ := readMessages(t, s.Client, &v1.ScanRequest{Table: "t", StartRow: "small"}, 10); !slices.Equal(got, small) {
		t.Errorf("a short scan gives %q", got)
	}
}

func TestAnIdleWatchHoldsLittle(t *testing.T) {
	s := servertest.Start(t, "tables: {t: {families: [f, g], feed: true}}")
	want := len(putWideRow(t, s.Client, "a", 5000, 10)) + len(putWideRow(t, s.Client, "b", 2, 1<<20))
	stream, err := client.Service(s.Client, counterdv1connect.NewFeedServiceClient).Watch(t.Context(), &v1.WatchRequest{FromOldest: true})
	if err != nil {
		t.Fatal(err)
	}
	for got := 0; got < want; got += len(stream.Msg().Changes) {
		if !stream.Receive() {
			t.Fatalf("after %d of %d changes: %v", got, want, stream.Err())
		}
	}
	awaitReservedBelow(t, s, 32<<10)
}

func TestAnImportIsChargedChunkByChunk(t *testing.T) {
	s := servertest.Start(t, "streams: {s: {}}\nrollups: {r: {stream: s, every: [total], counters: {n: {}}}}")
	send := func(reader string, chunks int, chunk *v1.FileChunk) (*v1.ImportResponse, error) {
		upload, err := s.Files.Import(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		chunk.Time, chunk.Position = time.Now().UnixMilli(), []byte("p")
		for range chunks {
			_ = upload.Send(&v1.ImportRequest{Stream: "s", Reader: strings.Repeat(reader, 100), Chunk: chunk}) // the reply has the error
		}
		return upload.CloseAndReceive()
	}
	line := `{"a":"` + strings.Repeat("a", 100_000) + "\"}\n"
	if reply, err := send("a", 10, &v1.FileChunk{Lines: []byte(strings.Repeat(line, 40))}); reply.GetOutcome().GetCounted() != 400 {
		t.Errorf("an upload that is larger than the budget gives %v, %v", reply, err)
	}
	faults := map[int64]string{}
	for i := range int64(15_500) {
		faults[i] = line[:1000]
	}
	if _, err := send("b", 1, &v1.FileChunk{Lines: []byte("{}"), Faults: faults}); connect.CodeOf(err) != connect.CodeResourceExhausted {
		t.Errorf("a chunk that would be held twice gives %v", err)
	}
	awaitReservedBelow(t, s, 1)
}
