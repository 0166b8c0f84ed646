package recount_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	v1 "counterd/api/counterd/v1"
	"counterd/engine/enginetest"
	"counterd/internal/broker/embedded"
	"counterd/internal/server"
)

const (
	idWindow   = 10 * time.Minute
	cellTTL    = time.Hour
	sameCounts = `
tables: {caps: {families: [{name: f, ttl: 1h}, kept]}}
streams:
  web: {topics: events, time: time, id: {field: id, window: 10m}}
  raw: {topics: increments, format: increments, tables: caps}
rollups:
  r: {stream: web, by: page, every: [hour, day], keep: {hour: 6h, day: 2d}, counters: {n: {}, spend: {sum: cost}}}`
)

// The same log is read live, through outages and wrong clocks, and from a backup.
func TestTheSameRecordsGiveTheSameCounts(t *testing.T) {
	seeds := uint64(3)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			cluster, err := embedded.Start(kfake.SeedTopics(partitions, topic, "increments"))
			must(t, err)
			t.Cleanup(cluster.Close)
			var servers [3]*rig
			for i := range servers {
				clocks := enginetest.StoppedAt(enginetest.Start)
				servers[i] = startWith(t, clocks, cluster.Addrs(), topic, sameCounts, func(o *server.Options) { o.TidyPause = 20 * time.Millisecond })
			}
			live, troubled, restored := servers[0], servers[1], servers[2]
			restored.Stop()
			pass := func(d time.Duration) {
				for _, r := range servers {
					r.clocks.Advance(d)
				}
			}

			const steps = 120
			random := rand.New(rand.NewPCG(seed, 0))
			log := &timedLog{Rand: random, rig: live, lastUse: map[int]time.Time{}, cells: map[int]*timedCell{}, requests: map[int]time.Time{}}
			backupAt, running := random.IntN(steps), true
			var saved []byte
			for step := range steps {
				pass([]time.Duration{time.Second, time.Minute, 4 * time.Minute, 9 * time.Minute, 40 * time.Minute, 7 * time.Hour}[random.IntN(6)])
				if random.IntN(8) == 0 {
					troubled.clocks.SetWrongBy([]time.Duration{year, -year, 3 * time.Hour}[random.IntN(3)])
				}
				switch action := random.IntN(8); {
				case running && action == 0:
					troubled.Stop()
					running = false
				case !running && action <= 1:
					if action == 0 {
						troubled.clocks.Reboot()
					}
					troubled.Restart()
					running = true
				}
				log.write()
				if live.awaitAll(); running && random.IntN(2) == 0 {
					troubled.awaitAll()
				}
				troubled.clocks.SetWrongBy(0)
				if step == backupAt {
					saved = live.backUp()
				}
			}

			restored.clocks.Reboot()
			restored.restore(saved)
			troubled.Restart()
			for range 2 { // new records end the doubt of an outage
				log.write()
				for _, r := range servers {
					r.awaitAll()
				}
				pass(11 * time.Minute)
			}
			want := live.everything()
			expect(t, "the live server's tallies and increments", want[:1+len(log.cells)], log.expected()...)
			expect(t, "the server with outages", troubled.everything(), want...)
			expect(t, "the restored server", restored.everything(), want...)
			restored.audits("r")
		})
	}
}

// timedLog writes events and increments, and keeps a plain model of them.
type timedLog struct {
	*rand.Rand
	*rig
	// lastUse is when each id last counted.
	lastUse                       map[int]time.Time
	counted, rejected, duplicates int
	cells                         map[int]*timedCell
	requests                      map[int]time.Time
}

type timedCell struct {
	recent, kept int64
	written      time.Time
}

func (l *timedLog) write() {
	for range l.IntN(12) {
		l.writeEvent()
	}
	for range l.IntN(4) {
		l.writeIncrement()
	}
}

// Uses of an id that chain through several windows stay in one partition, as the docs ask.
// A retry of the event just sent goes to any.
func (l *timedLog) writeEvent() {
	now, id, cost := l.now(), l.IntN(25), fmt.Sprint(l.IntN(100))
	at := now.Add(-[]time.Duration{0, 0, time.Hour, 8 * time.Hour, 40 * time.Hour, 60 * time.Hour}[l.IntN(6)])
	if l.IntN(15) == 0 {
		cost = `"free"`
	}
	event := fmt.Sprintf(`{"id":%d,"time":%d,"page":"p%d","cost":%s}`, id, at.UnixMilli(), l.IntN(3), cost)
	copies, partition := 1, id%partitions
	if l.IntN(4) == 0 {
		id, copies = 1000+l.counted+l.rejected+l.duplicates, 3
		event = fmt.Sprintf(`{"id":%d,"time":%d,"page":"retried","cost":%s}`, id, at.UnixMilli(), cost)
	}
	for range copies {
		l.produceAt(now, partition, event)
		partition = l.IntN(partitions)
		switch dayEnd := at.Truncate(day).Add(day); {
		case cost == `"free"` || !now.Before(dayEnd.Add(2*day)):
			l.rejected++
		case now.Sub(l.lastUse[id]) < idWindow:
			l.duplicates++
		default:
			l.counted, l.lastUse[id] = l.counted+1, now
		}
	}
}

func (l *timedLog) writeIncrement() {
	now, row := l.now(), l.IntN(4)
	request := 4*l.IntN(10) + row
	increments := *l.rig
	increments.topic = "increments"
	increments.produceAt(now, row%partitions, fmt.Sprintf(`{"table":"caps","row":"%d","columns":{"f:n":1,"kept:n":1},"requestId":"%d"}`, row, request))
	if now.Sub(l.requests[request]) < day {
		return
	}
	if l.requests[request] = now; l.cells[row] == nil {
		l.cells[row] = new(timedCell)
	}
	cell := l.cells[row]
	if now.Sub(cell.written) >= cellTTL {
		cell.recent = 0
	}
	*cell = timedCell{cell.recent + 1, cell.kept + 1, now}
}

func (l *timedLog) expected() []string {
	lines := []string{fmt.Sprint(l.counted, l.rejected, l.duplicates)}
	for row, cell := range l.cells {
		recent := cell.recent
		if l.now().Sub(cell.written) >= cellTTL {
			recent = 0
		}
		lines = append(lines, fmt.Sprint(row, recent, cell.kept))
	}
	return lines
}

func (r *rig) awaitAll() {
	r.settle()
	r.cell(0, "f:n")
}

func (r *rig) cell(row int, column string) int64 {
	reply, err := r.Counters.GetCounters(r.t.Context(), &v1.GetCountersRequest{Wait: true, Counters: []*v1.GetCounterRequest{{Table: "caps", Row: fmt.Sprint(row), Column: column}}})
	must(r.t, err)
	return reply.Counters[0].GetValue()
}

// everything returns the tallies, the increments, and the rollup with its gaps.
func (r *rig) everything() []string {
	status, err := r.Admin.GetStatus(r.t.Context(), &v1.GetStatusRequest{})
	must(r.t, err)
	web := status.Streams[1]
	lines := []string{fmt.Sprint(web.Counted, web.Rejected, web.Duplicates)}
	for row := range 4 {
		lines = append(lines, fmt.Sprint(row, r.cell(row, "f:n"), r.cell(row, "kept:n")))
	}
	for _, every := range []string{"hour", "day"} {
		reply, err := r.Counters.Query(r.t.Context(), &v1.QueryRequest{Rollup: "r", Every: every, GroupBy: []string{"page"}})
		must(r.t, err)
		for _, part := range slices.Concat(stringsOf(reply.Rows), stringsOf(reply.Gaps)) {
			lines = append(lines, every+" "+part)
		}
	}
	return lines
}

func stringsOf[T fmt.Stringer](items []T) (texts []string) {
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return texts
}
