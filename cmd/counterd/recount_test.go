package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	v1 "counterd/api/counterd/v1"
	rpc "counterd/api/counterd/v1/counterdv1connect"
	"counterd/counters/owned"
	"counterd/engine"
	"counterd/engine/enginetest"
	"counterd/internal/broker/embedded"
	"counterd/internal/client"
	"counterd/internal/server/servertest"
)

const salesBy = `
streams:
  shop: {topics: sales, time: time, id: id}
rollups:
  sales: {stream: shop, by: [%s], every: [day], counters: {orders: {}, paid: {sum: price}}}
`

func TestAuditAndRecountOfImportedFiles(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, fmt.Sprintf(salesBy, "item"))
	run := at(t, s.URL)
	const rows = "id;time;item;Shop;price\n1;2025-03-01;tea;n;1,50\n1;2025-03-01;tea;n;1,50\n2;2025-03-01;NA;s;2,25\n3;2025-03-01;tea;n;free\nragged\n"
	csv := tempFile(t, "march.csv", rows)
	array := tempFile(t, "more.json", `[{"id":4,"time":"2025-03-02","item":"jam","shop":"s"},{"id":4,"time":"2025-03-02","item":"jam"}]`)
	run("import shop --null NA "+csv).mentions(t, 0, "counted 2, rejected 2, duplicates 1")
	run("import shop "+array).mentions(t, 0, "counted 1")
	run("import shop --source again "+array).mentions(t, 0, "duplicates 2")
	grown := tempFile(t, "renamed.csv", rows+"5;2025-03-01;tea;n;9,00\n")
	both := " --file " + grown + " --file " + filepath.Dir(array)

	run("audit sales").mentions(t, 1, "8 events came from files that were not given", "nothing of rollup sales could be checked")
	run("audit sales --file "+csv).mentions(t, 0, "day/2025-03-02: 4 events came from files", "not given (2): more.json, again", "checked: 4")
	run("audit sales --strict --file "+csv).mentions(t, 1, "not all of rollup sales")
	run("audit sales --strict --file "+csv+both).mentions(t, 0, "events read: 9; cells checked: 5; differing: 0; not checked: 0")
	run("audit sales --file "+tempFile(t, "edited.csv", strings.Replace(rows, "2,25", "3,25", 1))).mentions(t, 1, "edited.csv is left out")
	run("audit sales --file "+tempFile(t, "moved.csv", "\n"+rows)).mentions(t, 1, "moved.csv: its records stand on other lines")
	run("audit sales --strict --file "+tempFile(t, "logo.png", "\x89PNG\x00")+both).mentions(t, 0, "logo.png is left out: it is not text")
	run("audit sales --file "+csv+".missing").mentions(t, 1, "no such file")

	s.Stop()
	e, err := engine.Open(s.Options.DataDir, engine.Options{MinFreeDisk: 1})
	if err == nil {
		run := enginetest.Run("sales", "orders", 1, map[string]int64{"day/2025-03-01/tea": 1})
		_, err = e.Commit(&engine.Batch{Owner: owned.Owner("shop"), Runs: []engine.Run{run}})
	}
	if err != nil || e.Close() != nil {
		t.Fatal("cannot plant a cell: ", err)
	}
	s.Restart()
	run = at(t, s.URL)
	run("audit sales --format csv"+both).mentions(t, 1, "row,counter,stored,recounted\nday/2025-03-01/tea,orders,2,1\n", "differing: 1")

	s.SetConfig(fmt.Sprintf(salesBy, "shop"))
	run("recount sales").mentions(t, 1, "nothing was changed", "Name the imported files with --file")
	run("recount sales"+both).mentions(t, 0, "recounted sales from 9 events", "rejected by sales as bad_number: 1")
	run("query sales --group-by shop --format csv").prints(t, "shop,orders,paid\nn,1,1.5\ns,2,2.25\n")
	run("audit sales --strict"+both).mentions(t, 0, "differing: 0")
}

func TestRecountSettlesARefusedReload(t *testing.T) {
	t.Parallel()
	const two = salesBy + "  more: {stream: shop, by: [%[1]s], counters: {orders: {}}}\n"
	s := servertest.Start(t, fmt.Sprintf(two, "item"))
	run, csv := at(t, s.URL), tempFile(t, "march.csv", "id,time,item,shop,price\n1,2025-03-01,tea,n,2\n")
	run("import shop "+csv).mentions(t, 0, "counted 1")
	if s.Reload(fmt.Sprintf(two, "shop")+"tables: {hits: {families: [f]}}") == nil {
		t.Fatal("the edit was accepted")
	}
	run("recount more --file "+csv).mentions(t, 0, "still refused")
	run("status").mentions(t, 0, "the last reload was refused", `rollup "sales"`)
	run("recount sales --file "+csv).mentions(t, 0, "is now reloaded")
	if status, err := s.Admin.GetStatus(t.Context(), &v1.GetStatusRequest{}); err != nil || status.ConfigError != "" {
		t.Errorf("the status is %v, %v", status, err)
	}
	run("incr hits r f:n").mentions(t, 0, "f:n")
}

func TestFilesWithoutTimesKeepTheTimeOfTheirImport(t *testing.T) {
	t.Parallel()
	const words = "streams:\n  text: {fields: {word: {from: line, split: whitespace, lower: %t}}}\n" +
		"rollups:\n  words: {stream: text, each: word, by: [word], every: [minute, total], counters: {n: {}}}\n"
	s := servertest.Start(t, fmt.Sprintf(words, false))
	run, text := at(t, s.URL), tempFile(t, "text.txt", strings.Repeat("To be\n\nto\n", 20_000))
	run("import text "+text).mentions(t, 0, "counted 40000")
	run("audit words --strict --file "+text).mentions(t, 0, "differing: 0")
	s.SetConfig(fmt.Sprintf(words, true))
	run("recount words --file "+text).mentions(t, 0, "recounted")
	run("query words --group-by word --format csv").prints(t, "word,n\nbe,20000\nto,40000\n")
}

func TestRecountKilledHalfWay(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := embedded.Start(kfake.SeedTopics(2, "sales"))
	check(err)
	defer cluster.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.DefaultProduceTopic("sales"))
	check(err)
	defer producer.Close()
	sent := 0
	// Each order comes twice, and has an item of its own so that the scratch table is written to early.
	send := func(orders int) {
		var records []*kgo.Record
		for end := sent + orders; sent < end; sent++ {
			order := fmt.Sprintf(`{"id":%d,"time":"2025-03-01","shop":"%d","item":"%[1]d","price":0.5}`, sent, sent%2)
			records = append(records, kgo.StringRecord(order), kgo.StringRecord(order))
		}
		check(producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	config, data := tempFile(t, "counterd.yaml", fmt.Sprintf(salesBy, "")), t.TempDir()
	serve := []string{"serve", "--memory", "128MiB", "--config", config, "--data", data, "--brokers", cluster.Addrs()[0]}
	p := startProcess(t, serve...)
	send(1000)
	at(t, p.url)("query sales --wait --format csv").prints(t, "orders,paid\n1000,500\n")

	check(os.WriteFile(config, fmt.Appendf(nil, salesBy, "shop, item"), 0o600))
	c, err := client.New(client.Config{Server: p.url})
	check(err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replies, err := client.Service(c, rpc.NewRecountServiceClient).Recount(ctx, &v1.RecountRequest{Rollups: []string{"sales"}, WithFiles: true})
	check(err)
	for replies.Receive() && replies.Msg().Progress.GetFiles() == nil {
	}
	send(19_000)
	at(t, p.url)("query sales --wait --format csv").prints(t, "orders,paid\n20000,10000\n")
	p.end(syscall.SIGKILL)

	e, err := engine.Open(data, engine.Options{MinFreeDisk: 1})
	check(err)
	v, err := e.View()
	check(err)
	scratch, err := v.Table("sales//scratch")
	check(err)
	cells, err := v.Cursor(scratch)
	check(err)
	if !cells.First() {
		t.Error("the recount was killed before it had written anything")
	}
	v.Close()
	check(e.Close())

	exited(t, serve...).mentions(t, 1, "counterd serve --defer-edits")
	p = startProcess(t, append(serve, "--defer-edits")...)
	send(1000)
	run := at(t, p.url)
	run("recount sales").mentions(t, 0, "recounted sales")
	p.end(syscall.SIGKILL)
	run = at(t, startProcess(t, serve...).url)
	run("query sales --wait --group-by shop --format csv").prints(t, "shop,orders,paid\n0,10500,5250\n1,10500,5250\n")
	run("audit sales --strict").mentions(t, 0, "cells checked: 42,000; differing: 0")
}
