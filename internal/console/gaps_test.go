//go:build integration

package console_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/server/servertest"
)

func TestGapsAreThoseOfQuery(t *testing.T) {
	s := servertest.Start(t, config)
	p := open(t, s.URL)
	expectGaps := func(view string, request *v1.QueryRequest) {
		t.Helper()
		request.Rollup = "pages"
		reply, err := s.Counters.Query(t.Context(), request)
		if err != nil || len(reply.Gaps) == 0 {
			t.Fatalf("%v has no gaps: %v", request, err)
		}
		var want []string
		for _, gap := range reply.Gaps {
			want = append(want, "Gap: "+gap.Message+".")
		}
		p.run(chromedp.Navigate(s.URL + "/?" + view))
		p.expect("#notes .warn", strings.Join(want, "|"))
	}
	// Nothing is counted on this day, so it lies outside the span of the data.
	track(t, s, time.Date(2025, 3, 1, 10, 0, 0, 0, time.UTC), event{"cost": "${PRICE}"})
	if err := s.Reload(config + "      late: {}\n"); err != nil {
		t.Fatal(err)
	}
	expectGaps("", &v1.QueryRequest{})

	track(t, s, time.Date(2025, 3, 9, 10, 0, 0, 0, time.UTC), event{"page": "/a"})
	expectGaps("range=all", &v1.QueryRequest{})
	expectGaps("range=all&zone=Asia/Tokyo", &v1.QueryRequest{Zone: "Asia/Tokyo"})
	expectGaps("from=2025-03-01&to=2025-03-02", &v1.QueryRequest{From: "2025-03-01", To: "2025-03-02"})
}
