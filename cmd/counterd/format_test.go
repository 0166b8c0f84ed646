package main

import (
	"archive/zip"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"counterd/engine"
	"counterd/engine/enginetest"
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

// kafkaPositions reads them from the store, since the cluster that they name is gone.
func kafkaPositions(t *testing.T, data string) (text string) {
	options := engine.Options{Logger: slog.New(slog.DiscardHandler)}
	stoppedClock(&options)
	e, err := engine.Open(data, options)
	check(t, err)
	defer e.Close()
	v, err := e.View()
	check(t, err)
	defer v.Close()
	check(t, v.EachState("stream/ads/position/kafka/", func(reader string, value []byte) error {
		p, err := kafka.ParsePosition(reader, value[8:])
		text += fmt.Sprintf("%s: cluster %s, topic id %x, offsets %d to %d, epoch %d\n", reader, p.Cluster, p.TopicID, p.Start, p.Offset, p.Epoch)
		return err
	}))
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

	// One batch of this many cells is loaded as a sorted file.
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
	s.Stop()

	archive := zip.NewWriter(zipped)
	check(t, archive.AddFS(os.DirFS(dir)))
	check(t, archive.Close())
	check(t, os.WriteFile(filepath.Join(fixture, "transcript"), []byte(transcribe(t, fixture, readText(t, fixture, "transcript"))), 0o644))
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
