package main

import (
	"strings"
	"testing"

	v1 "counterd/api/counterd/v1"
	"counterd/internal/server/servertest"
)

func TestAMissingDateUncoversItsOwnDayInEveryZone(t *testing.T) {
	t.Parallel()
	for zone, offset := range map[string]string{"Pacific/Honolulu": "-10:00", "Pacific/Kiritimati": "+14:00"} {
		run := at(t, servertest.Start(t, `
streams: {s: {time: day}}
rollups: {r: {stream: s, every: [hour, day], zone: `+zone+`, counters: {cost: {sum: cost}}}}`).URL)
		given := tempFile(t, "given.csv", "day,cost\n2025-03-01,1\n2025-03-03,100\n")
		run("import s "+given+" "+tempFile(t, "lost.csv", "day,cost\n2025-03-02,10\n")).mentions(t, 0, "")
		run("audit r --file "+given).mentions(t, 0, "r day/2025-03-02: 1 event came from files")
		run("recount r --file "+given).mentions(t, 1, "r day/2025-03-02: 1 event came from files")
		run("recount r --keep-uncovered --file "+given).mentions(t, 0, "")
		for _, every := range []string{"hour", "day"} {
			run("export r --every "+every).prints(t, strings.ReplaceAll("time,cost\n2025-03-01@,1\n2025-03-02@,10\n2025-03-03@,100\n", "@", "T00:00:00"+offset))
		}
	}
}

func TestEventsOfAnArrayAreReplayedAsTheyWereCounted(t *testing.T) {
	t.Parallel()
	brokers := adTopic(t)
	sendToKafka(t, brokers, "ads", `[{"id":1,"n":1},{"id":1,"n":10},null,{"id":2,"n":"many"},{"id":2,"n":100},{"n":1000}]`)
	s := servertest.Start(t, `
streams: {s: {topics: ads, id: id}}
rollups: {r: {stream: s, counters: {n: {sum: n}}}}`, servertest.WithBrokers(brokers))
	run := at(t, s.URL)
	run("export r --wait").prints(t, "n\n1101\n")
	run("status --format csv").mentions(t, 0, "s,6,3,2,1,0")
	run("rejects s --format csv").mentions(t, 0, `,null`, `"{""id"":2,""n"":""many""}"`)
	run("audit r --strict").mentions(t, 0, "")
	run("recount r").mentions(t, 0, "")
	run("export r").prints(t, "n\n1101\n")
}

func TestAnArrayOfIncrements(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "tables: {hits: {families: [pv]}}\nstreams: {s: {format: increments, tables: [hits]}}")
	const one = `{"table":"hits","row":"r","columns":{"pv:n":1}}`
	reply, err := s.Counters.Track(t.Context(), &v1.TrackRequest{Stream: "s", Events: []string{"[" + one + `,{"table":"other"},` + one + "]"}})
	check(t, err)
	if reply.Counted != 2 || reply.Rejected != 1 {
		t.Errorf("the reply is %v", reply)
	}
	at(t, s.URL)("get hits r pv:n --format csv").prints(t, "column,value\npv:n,2\n")
}
