package main

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/internal/server/servertest"
)

func notedGaps(t *testing.T, r result) (messages []string) {
	t.Helper()
	if r.status != 0 {
		t.Fatalf("status %d: %s", r.status, r.err)
	}
	for line := range strings.Lines(r.err) {
		if message, ok := strings.CutPrefix(line, "gap: "); ok {
			messages = append(messages, strings.TrimSuffix(message, "\n"))
		}
	}
	return messages
}

func parquetMetadata(t *testing.T, content, key string) string {
	t.Helper()
	file, err := parquet.OpenFile(strings.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	value, _ := file.Lookup(key)
	return value
}

func TestCommandsShowTheGapsThatQueryGives(t *testing.T) {
	const (
		streams = "streams: {ads: {time: {field: time}}}\n"
		rollup  = "rollups: {spend: {stream: ads, by: [campaign], every: [minute, day], zone: Asia/Tokyo, counters: {n: {}, cost: {sum: cost}"
	)
	s := servertest.Start(t, streams+rollup+"}}}")
	run := at(t, s.URL)
	run("import ads "+tempFile(t, "ads.jsonl", exportEvents+`{"time":"2025-03-01T11:00:00Z","cost":"${PRICE}"}`+"\n")).mentions(t, 0, "rejected 1")
	for _, config := range []string{streams + rollup + ", late: {}}}}", streams} {
		if err := s.Reload(config); err != nil {
			t.Fatal(err)
		}
	}

	for flags, request := range map[string]string{
		"":                                     ``,
		"--from 2025-03-01 --to 2025-03-02":    `,"from":"2025-03-01","to":"2025-03-02"`,
		"--from 2025-04-01 --counters n":       `,"from":"2025-04-01","counters":["n"]`,
		"--where campaign=none --zone Etc/UTC": `,"where":{"campaign":"none"},"zone":"Etc/UTC"`,
	} {
		var reply struct{ Gaps []map[string]string }
		if err := json.Unmarshal([]byte(s.Call("CounterService/Query", `{"rollup":"spend"`+request+`}`)), &reply); err != nil || len(reply.Gaps) == 0 {
			t.Fatalf("%s has no gaps: %v", request, err)
		}
		var want []string
		for _, gap := range reply.Gaps {
			want = append(want, gap["message"])
		}
		commands := []string{"query spend --format table", "query spend --format csv", "query spend --format json", "export spend -o " + t.TempDir() + "/spend.csv.gz"}
		for _, format := range []string{"csv", "tsv", "jsonl", "text", "parquet"} {
			commands = append(commands, "export spend --format "+format)
		}
		if flags == "" {
			commands = append(commands, "export spend --prefix day/")
		}
		for _, command := range commands {
			if got := notedGaps(t, run(command+" "+flags)); !slices.Equal(got, want) {
				t.Errorf("%s %s\n got %q\nwant %q", command, flags, got, want)
			}
		}

		file, zone := run("export spend --format parquet "+flags).out, "Asia/Tokyo"
		if _, other, given := strings.Cut(flags, "--zone "); given {
			zone = other
		}
		var stored []map[string]string
		if err := json.Unmarshal([]byte(parquetMetadata(t, file, "counterd.gaps")), &stored); err != nil || !reflect.DeepEqual(stored, reply.Gaps) {
			t.Errorf("Parquet with %q has the gaps %v, want %v: %v", flags, stored, reply.Gaps, err)
		}
		if got := parquetMetadata(t, file, "counterd.zone"); got != zone {
			t.Errorf("Parquet with %q has the zone %q", flags, got)
		}
	}
}

// pages answers Query with each of its replies in turn.
type pages struct {
	rpc.UnimplementedCounterServiceHandler
	replies []*v1.QueryResponse
}

func (p *pages) Query(_ context.Context, request *v1.QueryRequest) (*v1.QueryResponse, error) {
	page, _ := strconv.Atoi(request.PageToken)
	if page+1 < len(p.replies) {
		p.replies[page].NextPageToken = strconv.Itoa(page + 1)
	}
	return p.replies[page], nil
}

func TestQueryPrintsEachGapOfEveryPageOnce(t *testing.T) {
	lost := []*v1.Gap{{Kind: "lost", Message: "partition 0"}, {Kind: "lost", Message: "partition 1"}}
	_, handler := rpc.NewCounterServiceHandler(&pages{replies: []*v1.QueryResponse{
		{Gaps: append(lost, &v1.Gap{Kind: "mended", Message: "on the first page only"})},
		{Gaps: append(lost, &v1.Gap{Kind: "growing", Message: "1 event"})},
		{Gaps: append(lost, &v1.Gap{Kind: "growing", Message: "2 events"})},
	}})
	server := httptest.NewServer(handler)
	defer server.Close()
	got := notedGaps(t, at(t, server.URL)("query r"))
	if want := []string{"on the first page only", "partition 0", "partition 1", "2 events"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCommandsSayWhenTheLagIsUnknown(t *testing.T) {
	run := at(t, servertest.Start(t, `
streams: {unread: {topics: [events]}, direct: {}}
rollups:
  unread: {stream: unread, every: [day], counters: {n: {}}}
  direct: {stream: direct, every: [day], counters: {n: {}}}
`).URL)
	for _, command := range []string{"query", "export"} {
		run(command+" unread").mentions(t, 0, "Kafka may hold records")
		if r := run(command + " direct"); r.err != "" {
			t.Errorf("%s of a stream without topics notes %s", command, r.err)
		}
	}
}
