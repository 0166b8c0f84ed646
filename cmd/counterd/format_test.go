package main

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"counterd/base/block"
	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/engine/runs"
	"counterd/ingest/kafka"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

var writeFixture = flag.Bool("write-fixture", false, "add a store of this format to testdata/formats")

// A fixture is a folder with a config, a file that was imported, files.zip (a
// store and an early backup of it) and a transcript of what the store must answer.
func fixtureOf(format int) string { return filepath.Join("testdata", "formats", fmt.Sprint(format)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

// stoppedClock keeps a fixture's TTLs, request ids and event ids alive.
func stoppedClock(o *engine.Options) { enginetest.StoppedAt(enginetest.Start).Tune(o) }

func serveFixture(t *testing.T, fixture, data string, brokers []string) *servertest.Server {
	return servertest.Start(t, readText(t, fixture, "counterd.yaml"), func(o *server.Options) {
		o.DataDir, o.Brokers, o.TuneEngine = data, brokers, stoppedClock
	})
}

func unzipFixture(t *testing.T, fixture string) (dir string) {
	files, err := zip.OpenReader(filepath.Join(fixture, "files.zip"))
	check(t, err)
	defer files.Close()
	dir = t.TempDir()
	check(t, os.CopyFS(dir, files))
	return dir
}

// transcribe asks a copy of a fixture's store what the lines that start with "$ " ask.
func transcribe(t *testing.T, fixture, questions string) string {
	data := filepath.Join(unzipFixture(t, fixture), "data")
	transcript := kafkaPositions(t, data)
	s := serveFixture(t, fixture, data, nil)
	for line := range strings.Lines(questions) {
		question, asks := strings.CutPrefix(strings.TrimSpace(line), "$ ")
		if !asks {
			continue
		}
		transcript += "\n$ " + question + "\n"
		if method, body, _ := strings.Cut(question, " "); strings.Contains(method, "/") {
			transcript += s.Call(method, body) + "\n"
			continue
		}
		answer := at(t, s.URL)(strings.ReplaceAll(question, "FIXTURE", fixture))
		answer.mentions(t, 0, "")
		transcript += answer.out
	}
	return transcript
}

func withView(t *testing.T, data string, read func(*engine.View)) {
	options := engine.Options{Logger: slog.New(slog.DiscardHandler)}
	stoppedClock(&options)
	e, err := engine.Open(data, options)
	check(t, err)
	defer e.Close()
	v, err := e.View()
	check(t, err)
	defer v.Close()
	read(v)
}

// kafkaPositions reads them from the store, since the cluster that they name is gone.
func kafkaPositions(t *testing.T, data string) (text string) {
	withView(t, data, func(v *engine.View) {
		check(t, v.EachState("stream/ads/position/kafka/", func(reader string, value []byte) error {
			p, err := kafka.ParsePosition(reader, value[8:])
			text += fmt.Sprintf("%s: cluster %s, topic id %x, offsets %d to %d, epoch %d\n", reader, p.Cluster, p.TopicID, p.Start, p.Offset, p.Epoch)
			return err
		}))
	})
	return text
}

func TestStoresOfEveryFormatOpen(t *testing.T) {
	t.Parallel()
	for format := 1; format <= engine.FormatVersion; format++ {
		fixture := fixtureOf(format)
		want := strings.Split(readText(t, fixture, "transcript"), "\n$ ")
		for i, got := range strings.Split(transcribe(t, fixture, strings.Join(want, "\n$ ")), "\n$ ") {
			if got != want[i] {
				t.Errorf("format %d:\n got %s\nwant %s", format, got, want[i])
			}
		}
		data := t.TempDir()
		counterd(t, "", "restore", filepath.Join(unzipFixture(t, fixture), "backup"), "--data", data).mentions(t, 0, "restored")
		at(t, serveFixture(t, fixture, data, nil).URL)("get cells r f:int --format csv").prints(t, "column,value\nf:int,-7\n")
	}
}

func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("needs -write-fixture")
	}
	fixture, dir, brokers := fixtureOf(engine.FormatVersion), t.TempDir(), adTopic(t)
	zipped, err := os.OpenFile(filepath.Join(fixture, "files.zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) // never over an old one
	check(t, err)
	defer zipped.Close()

	s := serveFixture(t, fixture, filepath.Join(dir, "data"), brokers)
	do := at(t, s.URL)
	s.Expect("TableService/CreateTable", `{"table":"cells","families":[{"name":"f"}],"changeFeed":true}`, `"name":"cells"`)
	do("incr cells r f:int=-7 --request-id first").mentions(t, 0, "-7")
	do("backup "+filepath.Join(dir, "backup")).mentions(t, 0, "wrote")

	// So many rows make a run of several blocks.
	words := make([]string, 20_000)
	for i := range words {
		words[i] = fmt.Sprint(i)
	}
	s.Expect("CounterService/Track", `{"stream":"text","events":["{\"line\":\"`+strings.Join(words, " ")+`\"}"],"requestId":"words"}`, `"counted":"1"`)
	sendToKafkaAt(t, enginetest.Start, brokers, "ads", billedEvents(0, 600)...)
	sendToKafkaAt(t, enginetest.Start, brokers, "ads", append(billedEvents(599, 601), "not JSON", `{"time":"2026-01-01","cost":"free"}`)...)
	sendToKafkaAt(t, enginetest.Start.AddDate(0, 0, -2), brokers, "ads", billedEvents(5, 6)...) // a further use of an id
	do("query geo --wait").mentions(t, 0, "events")
	do("import ads "+filepath.Join(fixture, "ads.csv")).mentions(t, 0, "")

	// What follows the restart is only in the log.
	s.Restart()
	s.Expect("TableService/Batch", `{"operations":[
		{"put":{"table":"cells","rowBytes":"AAH/","cells":[{"column":"f:string","stringValue":"é"},{"column":"f:bytes","bytesValue":"AP8="},
			{"column":"f:double","doubleValue":0.1},{"column":"f:bool","boolValue":true},{"column":"f:decimal","decimalValue":"1.50"},
			{"column":"f:time","timeValue":"2026-01-01T00:00:00.000000001Z","timestamp":1000}]}},
		{"increment":{"table":"cells","row":"gone","columns":{"f:n":1}}},
		{"delete":{"table":"cells","row":"gone"}},
		{"increment":{"table":"cells","row":"r","columns":{"f:int":10}}},
		{"put":{"table":"caps","row":"r","cells":[{"column":"daily:live","intValue":1},{"column":"daily:expired","intValue":1,"timestamp":1000}]}}]}`, "results")
	s.Expect("CounterService/Track", `{"stream":"text","events":["{\"line\":\"7 7 new\"}"]}`, `"counted":"1"`)
	// So many counters go into a redo record, which a stop leaves in place.
	at(t, s.URL)("incr caps many daily:a daily:b daily:c daily:d daily:e daily:f daily:g daily:h=8").mentions(t, 0, "8")
	// These come last, so that the stop leaves their runs unmerged.
	for _, events := range [][]string{visits(0, 9600), visits(7, 8), visits(1602, 1603)} {
		body, err := json.Marshal(map[string]any{"stream": "visits", "events": events})
		check(t, err)
		s.Expect("CounterService/Track", string(body), fmt.Sprintf(`"counted":"%d"`, len(events)))
	}
	s.Stop()

	archive := zip.NewWriter(zipped)
	check(t, archive.AddFS(os.DirFS(dir)))
	check(t, archive.Close())
	requireUnmergedSummaries(t, filepath.Join(dir, "data"))
	check(t, os.WriteFile(filepath.Join(fixture, "transcript"), []byte(transcribe(t, fixture, readText(t, fixture, "transcript"))), 0o644))
}

// visits returns events that cycle through 1,600 rows: enough for a block with every summary. Costs are
// absent, zero or 0.25, and the tiers' uniques take the exact, the sparse and the full form.
func visits(from, to int) (events []string) {
	for i := from; i < to; i++ {
		tier := "many"
		if i < 100 {
			tier = "few"
		} else if i < 1100 {
			tier = "some"
		}
		events = append(events, fmt.Sprintf(`{"page":"p%02d","country":"c%d","device":"d%d","cost":%s,"tier":%q,"user":%d}`,
			i%100, i/100%8, i/800%2, [...]string{"null", "0", "0.25", "0.25"}[i%4], tier, i))
	}
	return events
}

// requireUnmergedSummaries checks what no answer shows: how the visits are stored.
func requireUnmergedSummaries(t *testing.T, data string) {
	withView(t, data, func(v *engine.View) {
		table, err := v.Table("pages")
		check(t, err)
		reader, list := v.Runs(table)
		defer reader.Close()
		if len(list) != 3 {
			t.Fatalf("the visits are in %d runs; delete files.zip and try again", len(list))
		}
		for _, fields := range []block.FieldSet{0b0001, 0b0011, 0b1101} {
			var entry runs.Entry
			if !reader.Seek(&list[0], nil, &entry) || !reader.LoadSummary(&entry, fields, new(block.Block)) {
				t.Errorf("no summary by the fields %04b: %v", fields, reader.Err())
			}
		}
	})
}

func TestRejectsOfFormat1AreAGap(t *testing.T) {
	t.Parallel()
	data := filepath.Join(unzipFixture(t, fixtureOf(1)), "data")
	s := serveFixture(t, fixtureOf(1), data, nil)
	for range 2 {
		s.Expect("CounterService/Query", `{"rollup":"geo"}`, `"kind":"rejected"`, "up to 2 events")
		s.Expect("CounterService/Query", `{"rollup":"geo","from":"2026-12-11"}`, `"gaps":[]`)
		s.Expect("CounterService/Query", `{"rollup":"words","limit":1}`, `"gaps":[]`)
		s.Restart()
	}
	if format := readText(t, data, engine.FormatFile); format != "counterd store format 2\n" {
		t.Errorf("the FORMAT file says %q", format)
	}
}
