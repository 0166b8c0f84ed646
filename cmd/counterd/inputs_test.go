package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/server/servertest"
)

// realInput is a folder of testdata/inputs. Its config.yaml has a stream s and a
// rollup r, and its other files are written as users' files are. They are
// imported in order of name; JSON also goes through Kafka and Track.
type realInput struct {
	folder string
	// flags are the import's. An input that needs some is only imported.
	flags string
	// stops, if set, is part of the message with which an import without the flags counts nothing.
	stops string
	// says is part of what the import prints.
	says string
	// want is what `counterd export r` prints.
	want string
}

var realInputs = []realInput{
	{folder: "google-total-rows", says: "left out as totals: lines 6, 7, 8", want: "campaign,clicks,cost\nBrand,10,12.5\nShoes,30,20.25\n"},
	{folder: "total-row-inexact", says: "left out as totals: line 4", want: "campaign,n,cost\nBrand,1,12.5\nShoes,1,20.25\n"},
	{folder: "meta-summary-row", says: "left out as totals: line 2",
		want: "time,campaign_name,cost\n2025-03-01T00:00:00Z,Brand,12.5\n2025-03-01T00:00:00Z,Shoes,100.25\n"},
	{folder: "thousands-point", stops: `line 2, column "clicks": "1.200" could have a fraction or a thousands separator`, flags: "--decimal comma",
		want: "campaign,clicks\nBrand,1200\nShoes,30\n"},
	{folder: "currency-sign", want: "campaign,cost\nBrand,1234.5\nShoes,2.5\n"},
	{folder: "tsv-quote-merges-rows", want: "term,n,clicks\n\"\"\"red shoes\",1,1\nblue hat,1,2\n\"monitor 24\"\"\",1,4\n"},
	{folder: "cloudfront-second-file", flags: "--columns date,time,edge,bytes,method,path,status", says: "left out as comments: lines 1, 2",
		want: "time,path,n,bytes\n2025-02-28T00:00:00Z,/z,1,50\n2025-03-01T00:00:00Z,/a,1,392\n"},
	{folder: "yaml-capital-true", want: "page,n,paid\n/a,1,1\n"},
	{folder: "null-word", flags: "--null=-", want: "page,n,t\n/a,2,0.304\n"},
	{folder: "zone-abbreviation", want: "time,page,n\n2025-03-02T04:00:00Z,/a,1\n"},
	{folder: "zoneddatetime-z", want: "time,page,n\n2025-03-01T10:00:00Z,/a,2\n"},
	{folder: "date-only-previous-day", want: "time,campaign,cost\n2025-03-01T00:00:00-05:00,Brand,12.5\n"},
	{folder: "date-only-json", want: "time,campaign,cost\n2025-03-01T00:00:00-05:00,Brand,12.5\n"},
	{folder: "url-query-dropped", want: "c,n\n50%off,1\n"},
	{folder: "url-bare-percent", want: "h,n\nshop.example,2\n"},
	{folder: "empty-number-drops-event", want: "page,n,t\n/a,2,0.304\n"},
	{folder: "dash-for-no-number", want: "page,n,t\n/a,2,0.304\n"},
	{folder: "empty-first-choice", want: "visitors\n3\n"},
	{folder: "nested-each", want: "seatbid.bid.cid,n,spend\na,1,2\nb,1,3\n"},
	{folder: "array-in-record", want: "page,n\n/a,2\n"},
}

func TestRealInputs(t *testing.T) {
	t.Parallel()
	for _, in := range realInputs {
		dir := filepath.Join("testdata", "inputs", in.folder)
		config := readText(t, dir, "config.yaml")
		paths, err := filepath.Glob(filepath.Join(dir, "*"))
		check(t, err)
		paths = paths[1:] // after config.yaml

		t.Run(in.folder+"/import", func(t *testing.T) {
			run := at(t, servertest.Start(t, config).URL)
			for _, path := range paths {
				if in.stops != "" {
					run("import s "+path).mentions(t, 1, "received 0", in.stops)
				}
				run("import s "+path+" "+in.flags).mentions(t, 0, in.says)
				run("import s "+path+" "+in.flags).mentions(t, 0, "received 0")
			}
			run("export r").prints(t, in.want)
		})

		events := jsonRecords(t, paths)
		if in.flags != "" || events == nil {
			continue
		}
		t.Run(in.folder+"/kafka", func(t *testing.T) {
			brokers := adTopic(t)
			sendToKafka(t, brokers, "ads", events...)
			s := servertest.Start(t, withTopic(t, config, "ads"), servertest.WithBrokers(brokers))
			at(t, s.URL)("export r --wait").prints(t, in.want)
		})
		t.Run(in.folder+"/track", func(t *testing.T) {
			s := servertest.Start(t, config)
			_, err := s.Counters.Track(t.Context(), &v1.TrackRequest{Stream: "s", Events: events})
			check(t, err)
			at(t, s.URL)("export r").prints(t, in.want)
		})
	}
}

// jsonRecords returns each line of the .jsonl files, and each .json file whole.
func jsonRecords(t *testing.T, paths []string) (records []string) {
	for _, path := range paths {
		switch text := strings.TrimSpace(readText(t, path)); filepath.Ext(path) {
		case ".jsonl":
			records = append(records, strings.Split(text, "\n")...)
		case ".json":
			records = append(records, text)
		}
	}
	return records
}

// withTopic gives the stream s a topic, and keeps the rest of a config as it is written.
func withTopic(t *testing.T, config, topic string) string {
	var sections map[string]map[string]map[string]yaml.Node
	check(t, yaml.Unmarshal([]byte(config), &sections))
	sections["streams"]["s"]["topics"] = yaml.Node{Kind: yaml.ScalarNode, Value: topic}
	text, err := yaml.Marshal(sections)
	check(t, err)
	return string(text)
}

func TestCapitalBooleansAreNoEdit(t *testing.T) {
	// The quoted words give the definition that store format 1 holds for the bare ones.
	const config = `
streams:
  s: {id: id, where: {bot: {not: %s}}}
rollups:
  r: {stream: s, counters: {n: {}, paid: {where: {paid: %s}}}}
`
	s := servertest.Start(t, fmt.Sprintf(config, `"True"`, `"TRUE"`))
	first := tempFile(t, "a.jsonl", `{"id":1,"bot":"True"} {"id":2,"paid":"TRUE"} {"id":3}`)
	at(t, s.URL)("import s "+first).mentions(t, 0, "counted 2")
	s.SetConfig(fmt.Sprintf(config, "True", "TRUE"))
	s.Restart()
	run := at(t, s.URL)
	second := tempFile(t, "b.jsonl", `{"id":4,"bot":true} {"id":5,"bot":"True"} {"id":6,"paid":true} {"id":7,"paid":"TRUE"}`)
	run("import s "+second).mentions(t, 0, "counted 2")
	run("export r").prints(t, "n,paid\n4,3\n")
	run("audit r --strict --file "+first+" --file "+second).mentions(t, 0, "")

	quoted := at(t, servertest.Start(t, fmt.Sprintf(config, `"True"`, `"TRUE"`)).URL)
	quoted("import s "+second).mentions(t, 0, "counted 3")
	quoted("export r").prints(t, "n,paid\n3,1\n")
}
