package api_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/internal/client"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

const watchedTables = `
feed: {size: 64KiB}
tables: {a: {families: [f], feed: true}, b: {families: [f], feed: true}, quiet: {families: [f]}}`

func openWatch(t *testing.T, s *servertest.Server, request *v1.WatchRequest) *connect.ServerStreamForClient[v1.WatchResponse] {
	stream, err := client.Service(s.Client, counterdv1connect.NewFeedServiceClient).Watch(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

// watchToEnd returns a line for each change, the last cursor, and how the stream ended.
func watchToEnd(stream *connect.ServerStreamForClient[v1.WatchResponse]) (lines []string, cursor string, err error) {
	for stream.Receive() {
		cursor = stream.Msg().Cursor
		for _, c := range stream.Msg().Changes {
			_, value := client.CellText(c.Cell)
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(strings.TrimPrefix(c.Kind.String(), "CHANGE_KIND_"), c.Table, c.Row, c.GetStopRow(), c.Cell.GetColumn(), value)), " "))
		}
	}
	return lines, cursor, stream.Err()
}

func TestWatchFiltersResumesAndEndsWithItsTable(t *testing.T) {
	s := servertest.Start(t, watchedTables)
	put := func(table, row string) {
		callTables(t, s, "Put", fmt.Sprintf(`{"table":%q,"row":%q,"cells":[{"column":"f:q","stringValue":"v"}]}`, table, row))
	}
	put("a", "user/0")
	live := openWatch(t, s, &v1.WatchRequest{Tables: []string{"a"}, Prefix: "user/"})
	if !live.Receive() {
		t.Fatal(live.Err())
	}
	start := live.Msg().Cursor
	put("b", "user/1")
	put("a", "user/1")
	put("a", "other")
	for _, prefix := range []string{"user.", "user/1", "u", "user0"} {
		callTables(t, s, "Delete", fmt.Sprintf(`{"table":"a","prefix":%q}`, prefix))
	}
	callTables(t, s, "DropTable", `{"table":"a"}`)
	want := []string{"PUT a user/1 f:q v", "DELETE_RANGE a user/1 user/2", "DELETE_RANGE a u v", "DROP a"}
	if got, _, err := watchToEnd(live); !slices.Equal(got, want) || connect.CodeOf(err) != connect.CodeNotFound {
		t.Errorf("the watch gives %q and %v", got, err)
	}

	s.Restart()
	got, end, err := watchToEnd(openWatch(t, s, &v1.WatchRequest{Tables: []string{"a"}, Prefix: "user/", Cursor: start, NoFollow: true}))
	if err != nil || len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
		t.Errorf("from the cursor it gives %q and %v", got, err)
	}
	put("quiet", "r")
	put("b", "r")
	if got, _, err := watchToEnd(openWatch(t, s, &v1.WatchRequest{Cursor: end, NoFollow: true})); err != nil || !slices.Equal(got, []string{"PUT b r f:q v"}) {
		t.Errorf("all tables give %q and %v", got, err)
	}
	for request, code := range map[*v1.WatchRequest]connect.Code{
		{Tables: []string{"quiet"}}: connect.CodeFailedPrecondition,
		{Tables: []string{"c"}}:     connect.CodeNotFound,
		{Cursor: "12"}:              connect.CodeInvalidArgument,
		{Cursor: "ANOTHER-1"}:       connect.CodeOutOfRange,
	} {
		if _, _, err := watchToEnd(openWatch(t, s, request)); connect.CodeOf(err) != code {
			t.Errorf("%v gives %v", request, err)
		}
	}
}

func TestStalledWatcherDelaysNothingAndIsToldThatItFellOff(t *testing.T) {
	s := servertest.Start(t, watchedTables, func(o *server.Options) { o.ClientTimeout = time.Hour })
	stalled := openWatch(t, s, &v1.WatchRequest{})
	if !stalled.Receive() {
		t.Fatal(stalled.Err())
	}
	start := stalled.Msg().Cursor
	cell := &v1.Cell{Column: "f:q", Value: &v1.Cell_BytesValue{BytesValue: make([]byte, 1<<20)}}
	// Far more than the sockets hold.
	for range 40 {
		if _, err := s.Tables.Put(t.Context(), &v1.PutRequest{Table: "a", Row: "r", Cells: []*v1.Cell{cell}}); err != nil {
			t.Fatal(err)
		}
	}
	noise := &v1.BatchIncrementRequest{}
	for i := range 15_000 {
		noise.Increments = append(noise.Increments, &v1.IncrementRequest{Table: "a", Row: fmt.Sprint(uint64(i) * 0x9e3779b97f4a7c15), Columns: map[string]int64{"f:n": 1}})
	}
	if _, err := s.Counters.BatchIncrement(t.Context(), noise); err != nil {
		t.Fatal(err)
	}
	for deadline, kept := time.Now().Add(time.Minute), true; kept; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithCancel(t.Context())
		probe, err := client.Service(s.Client, counterdv1connect.NewFeedServiceClient).Watch(ctx, &v1.WatchRequest{Cursor: start})
		kept = err == nil && probe.Receive()
		if cancel(); time.Now().After(deadline) {
			t.Fatal("the feed is never trimmed")
		}
	}
	for stalled.Receive() {
	}
	if connect.CodeOf(stalled.Err()) != connect.CodeOutOfRange {
		t.Errorf("the watch ends with %v", stalled.Err())
	}
}
