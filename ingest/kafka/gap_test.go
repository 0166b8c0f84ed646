package kafka

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"counterd/base/clock"
	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka/wire"
	"counterd/internal/broker"
)

func (r *rig) sendAt(partition int32, at time.Time, word string) {
	r.Helper()
	r.must(r.producer().ProduceSync(r.ctx, &kgo.Record{Partition: partition, Value: []byte(word), Timestamp: at}).FirstErr())
}

func (r *rig) trim(partition int32, below int64) {
	r.Helper()
	r.must(broker.DeleteRecords(r.ctx, r.addrs, r.topic, partition, below))
}

// gaps returns the stored gaps, which must be of these kinds.
func (r *rig) gaps(kinds ...string) []GapReport {
	r.Helper()
	stored, _ := r.sink.Positions(event.SourceKafka)
	gaps, err := ReportGaps(stored)
	if r.must(err); !slices.EqualFunc(gaps, kinds, func(g GapReport, kind string) bool { return g.Kind == kind }) {
		r.Fatalf("the gaps are %+v, want %q", gaps, kinds)
	}
	return gaps
}

// endsAt checks that a gap affects a range from a time, and none from an hour later.
func (r *rig) endsAt(gap GapReport, end time.Time, words ...string) {
	r.Helper()
	if !gap.Affects(end) || gap.Affects(end.Add(time.Hour)) || !containsAll(gap.Message, words...) {
		r.Fatalf("got %+v, want an end at %s and %q", gap, end, words)
	}
}

func trimmedStory(r *rig) {
	yesterday := time.Now().Add(-24 * time.Hour)
	r.create(3)
	for i := range int32(2) {
		r.sendAt(i, yesterday.Add(-5*time.Hour), "gone")
		r.sendAt(i, yesterday.Add(-time.Duration(i)*3*time.Hour), "first")
		r.send(i, "later")
		r.trim(i, 1)
	}
	r.send(2, "whole")
	for range 2 {
		r.start()
		r.expect("first later", "first later", "whole")
		r.endsAt(r.gaps(KindBeforeFirstRecord)[0], yesterday, r.topic, "Kafka had dropped", "offsets not counted: 2")
		if status := r.awaitNotice("Kafka had dropped"); status.Lost != 0 {
			r.Fatalf("%+v", status)
		}
		r.stop()
	}
}

func trimmedToEmptyStory(r *rig) {
	r.create(1)
	r.send(0, "gone gone")
	r.trim(0, 2)
	r.start()
	r.expect("")
	r.endsAt(r.gaps(KindBeforeFirstRecord)[0], time.Now(), "Kafka had dropped")
	r.sendAt(0, time.Now().Add(-24*time.Hour), "late")
	r.expect("late")
	r.endsAt(r.gaps(KindBeforeFirstRecord)[0], time.Now())
}

func latestGapStory(r *rig) {
	yesterday := time.Now().Add(-24 * time.Hour)
	r.create(2)
	r.sendAt(0, yesterday, "a")
	r.sendAt(0, yesterday, "b")
	r.options.Latest = true
	r.start()
	r.expect("", "")
	r.endsAt(r.gaps(KindBeforeFirstRecord)[0], time.Now(), "`start: latest` skipped", "offsets not counted: 2")

	// Going back shortens the gap, and then closes it.
	moveTo := func(offset string) {
		_, err := r.Reposition(r.ctx, Move{To: offset, Partition: new(int32(0))})
		r.must(err)
	}
	moveTo("1")
	r.expect("b")
	r.endsAt(r.gaps(KindBeforeFirstRecord)[0], yesterday, "offsets not counted: 1")
	moveTo("0")
	r.expect("b a b")
	r.gaps()
}

// trimmedLaterLogsStory has logs that begin after the stream has. What Kafka drops of those is lost.
func trimmedLaterLogsStory(r *rig) {
	r.create(1)
	r.send(0, "a")
	r.start()
	r.expect("a")
	r.gaps()
	r.stop()

	r.must(broker.GrowTopic(r.ctx, r.addrs, r.topic, 2))
	r.send(1, "gone b")
	r.trim(1, 1)
	r.start()
	r.expect("a", "b")
	r.gaps(KindLostOffsets)
	r.stop()

	r.must(broker.DeleteTopic(r.ctx, r.addrs, r.topic))
	r.create(2)
	r.send(0, "gone gone c")
	r.trim(0, 2)
	r.start()
	r.expect("a c", "b")
	if r.gaps(slices.Repeat([]string{KindLostOffsets}, 4)...); r.Status().Lost != 3 {
		r.Fatalf("%+v", r.Status())
	}
}

func TestOnlyAPlausibleTimestampDatesAGap(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		timestamp int64
		want      time.Time
	}{
		"an hour ago":     {now.Add(-time.Hour).UnixMilli(), now.Add(-time.Hour)},
		"none":            {0, now},
		"ten years ahead": {now.AddDate(10, 0, 0).UnixMilli(), now},
	} {
		var p Position
		p.begin(5, 6, Trimmed, now)
		p.advance(wire.Chunk{Records: []event.Record{{Time: test.timestamp}}, Next: 6})
		if got := p.Gaps[0].writtenBefore(); got != test.want.UnixMilli() {
			t.Errorf("%s: the gap ends at %s", name, time.UnixMilli(got))
		}
	}
}

// format1 is a position with no ids and no gaps. The numbers are varints in hex.
func format1(start, offset, time string) ingest.Position {
	data, _ := hex.DecodeString("01" + "000000" + start + offset + "01" + time + "000000" + "0000" + "00" + "00")
	return ingest.Position{Data: data}
}

func TestFormat1PositionsReportTheirInitialGap(t *testing.T) {
	r := fakeRig(t)
	r.create(1)
	r.send(0, "gone gone a")
	name, noon := r.topic+"/0", time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
	const noonInHex = "80f89e99aa65"

	r.sink.positions[name] = format1("00", "06", noonInHex)
	r.gaps()
	r.sink.positions[name] = format1("04", "06", noonInHex)
	r.endsAt(r.gaps(KindBeforeFirstRecord)[0], noon, "offsets not counted: 2")

	// With no record read there is no time, until a reader takes the position up.
	r.sink.positions[name] = format1("06", "06", "00")
	if gap := r.gaps(KindBeforeFirstRecord)[0]; !gap.Until.IsZero() {
		t.Fatalf("%+v", gap)
	}
	r.start()
	r.await("a dated gap", func(s Status) bool { return strings.Contains(strings.Join(s.Notices, ""), "written before") })
	r.endsAt(r.gaps(KindBeforeFirstRecord)[0], time.Now())
}

func TestAMachineClockThatIsBehindDoesNotShortenAGap(t *testing.T) {
	r := fakeRig(t)
	stored := time.Now().AddDate(0, 1, 0)
	r.options.Clock = func() clock.Reading {
		return clock.Reading{Now: stored.UnixMilli(), Passed: time.Now().UnixMilli(), Latest: clock.Forever}
	}
	r.create(1)
	r.send(0, "gone gone")
	r.trim(0, 2)
	r.start()
	r.expect("")
	r.stop()
	r.send(0, "lost")
	r.trim(0, 3)
	r.start()
	r.expect("")
	gaps := r.gaps(KindBeforeFirstRecord, KindLostOffsets)
	r.endsAt(gaps[0], stored)
	r.endsAt(gaps[1], stored.Add(24*time.Hour-time.Second))
}
