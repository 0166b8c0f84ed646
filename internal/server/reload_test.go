package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"counterd/engine"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

const (
	listTables    = "TableService/ListTables"
	describeTable = "TableService/DescribeTable"
)

func TestReloadOnALowDiskIsAppliedWhole(t *testing.T) {
	t.Parallel()
	const before = "tables: {old: {families: [f], feed: true}}"
	s := servertest.Start(t, before)
	s.Options.MinFreeDisk = 1 << 60
	s.Restart()

	after := "tables: {old: {families: [f]}, new: {families: [f], feed: true}}" + pages + "    feed: true\n"
	must(t, s.Reload(after))
	s.Expect(getStatus, "{}", `"configError":""`, `"low":true`)
	for table, feed := range map[string]bool{"old": false, "new": true, "pages": true} {
		s.Expect(describeTable, fmt.Sprintf(`{"table":%q}`, table), fmt.Sprintf(`"changeFeed":%t`, feed))
	}

	// The store knows which feeds are the config's, and a start can switch them too.
	s.SetConfig(before)
	s.Restart()
	for table, feed := range map[string]bool{"old": true, "new": false, "pages": false} {
		s.Expect(describeTable, fmt.Sprintf(`{"table":%q}`, table), fmt.Sprintf(`"changeFeed":%t`, feed))
	}
}

func TestRefusedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	cluster := httptest.NewServer(http.NotFoundHandler())
	defer cluster.Close()
	var families []string
	for i := range engine.MaxFamilies {
		families = append(families, fmt.Sprint("f", i))
	}
	tokens := filepath.Join(t.TempDir(), "tokens")
	must(t, os.WriteFile(tokens, []byte("the-first-write-token"), 0o600))
	topic := newTopic(t)
	s := servertest.Start(t, fmt.Sprintf("tables: {fed: {families: [f], feed: true}, wide: {families: [%s]}}", strings.Join(families, ","))+pages,
		servertest.WithBrokers(topic.brokers), func(o *server.Options) { o.Admin.Token, o.Write.File = "the-admin-token-here", tokens })
	tables := s.Call(listTables, "{}")

	// Every part of the config changes, and only the last table is at fault.
	must(t, os.WriteFile(tokens, []byte("the-second-write-token"), 0o600))
	err := s.Reload(fmt.Sprintf(`
tables: {added: {families: [f], feed: true}, fed: {families: [f, g]}, wide: {families: [another]}}
indexes: [{table: added, url: %q, index: added}]
streams: {other: {topics: elsewhere}}
rollups: {all: {stream: other, counters: {n: {}}}}`, cluster.URL))
	contains(t, fmt.Sprint(err), "tables.wide", "from 1 to 100 families, not 101")
	contains(t, s.Log(), "reload refused")

	if now := s.Call(listTables, "{}"); now != tables {
		t.Errorf("the tables were\n%.500s\nand are now\n%.500s", tables, now)
	}
	s.Expect(getStatus, "{}", `"indexes":[]`, `"name":"web"`)
	for token, want := range map[string]int{"the-first-write-token": http.StatusOK, "the-second-write-token": http.StatusUnauthorized} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/counterd.v1."+listTables, strings.NewReader("{}"))
		must(t, err)
		request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s gets %d, want %d", token, response.StatusCode, want)
		}
	}
	topic.send(view)
	expectRows(t, s, byPage, "page=/a views=1")
}
