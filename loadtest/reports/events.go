package reports

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"counterd/loadtest/workload"
)

const (
	days      = 30
	campaigns = 2000
	day       = 24 * time.Hour
)

var countries = strings.Fields("US CN IN BR DE GB JP FR ID MX RU KR IT ES CA TR AU PL NL AR TH VN PH EG NG ZA SE CH BE AT")

// start is the first event's time. The day after the last is long past too, so live events may fall on it.
var start = time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)

// config returns the two rollups as a config file. The topic is empty if the stream reads none.
func config(topic string) string {
	return fmt.Sprintf(`streams:
  %[1]s: {topics: [%[2]s], time: {field: time}}
rollups:
  delivery:
    stream: %[1]s
    by: [campaign, country, device]
    every: [hour, day]
    counters: {events: {}, clicks: {where: {type: click}}, spend: {sum: cost}}
  audience:
    stream: %[1]s
    by: [campaign]
    every: [day]
    counters: {reach: {unique: user}}
`, workload.Stream, topic)
}

// event has numbers in place of names, and is small, so that the recount can hold tens of millions.
type event struct {
	second, user    uint32 // the time is in seconds after start
	campaign, cost  uint16 // the cost is in units of 1/CostScale
	country, device uint8
	click           bool
}

func (e *event) hour() int { return int(e.second / 3600) }

func campaignName(campaign int) string { return "c" + strconv.Itoa(campaign) }

// generator makes event number i from the seed and i alone.
type generator struct {
	seed uint64
	// The first events, so many, spread evenly over the days. Later ones are live:
	// they fall on the day after, at rate a second.
	imported, rate int
}

func (g generator) event(i int) event {
	random := workload.Random(g.seed, i)
	below := func(n int) uint64 { return random.Uint64() >> 32 * uint64(n) >> 32 }
	logUniform := func(n int) int { return int(math.Pow(float64(n+1), float64(random.Uint64()>>32)/(1<<32))) - 1 }

	const daySeconds = 24 * 3600
	second := i * days * daySeconds / g.imported
	if i >= g.imported {
		second = days*daySeconds + (i-g.imported)/g.rate%daySeconds
	}
	return event{
		second:   uint32(second),
		user:     uint32(below(workload.Users)),
		campaign: uint16(logUniform(campaigns)),
		cost:     uint16(1 + below(workload.CostScale-1)),
		country:  uint8(logUniform(len(countries))),
		device:   uint8(below(len(workload.Devices))),
		click:    below(100) < 9,
	}
}

func (g generator) appendJSON(b []byte, i int) []byte {
	e, kind := g.event(i), "impression"
	if e.click {
		kind = "click"
	}
	b = append(append(b, `{"type":"`...), kind...)
	b = start.Add(time.Duration(e.second)*time.Second).AppendFormat(append(b, `","time":"`...), time.RFC3339)
	b = append(append(b, `","campaign":"`...), campaignName(int(e.campaign))...)
	b = append(append(b, `","country":"`...), countries[e.country]...)
	b = append(append(b, `","device":"`...), workload.Devices[e.device]...)
	return fmt.Appendf(b, `","user":"u%d","cost":0.%04d}`, e.user, e.cost)
}

// writeLines writes the imported events as JSON Lines.
func (g generator) writeLines(out io.Writer) (err error) {
	var line []byte
	for i := 0; i < g.imported && err == nil; i++ {
		line = append(g.appendJSON(line[:0], i), '\n')
		_, err = out.Write(line)
	}
	return err
}
