package kafka

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"counterd/counters/event"
	"counterd/ingest/kafka/wire"
)

var samplePosition = Position{
	Topic: "clicks", Partition: 3, Cluster: "c1", TopicID: [16]byte{1}, formerID: wire.TopicID{2},
	Start: 1, Offset: 300, Epoch: 4, Time: 5, Lost: 6, Recreated: 7, Rewound: 8, truncated: true, agreed: 9,
	Gaps: []Gap{{From: 10, To: 11, After: 12, Before: 13, Found: 14, Cause: Repositioned}},
}

func TestStoredPositionKeepsItsFormat(t *testing.T) {
	stored, _ := hex.DecodeString("02" + "046331" + "2001" + strings.Repeat("00", 15) + "2002" + strings.Repeat("00", 15) +
		"02" + "d804" + "08" + "0a" + "0c" + "0e" + "10" + "0001" + "12" + "02" + "1416181a" + "0100" + "1c")
	if got := samplePosition.appendTo(nil); string(got) != string(stored) {
		t.Errorf("wrote %x, want %x", got, stored)
	}
	if got, err := ParsePosition("clicks/3", stored); !reflect.DeepEqual(got, samplePosition) {
		t.Errorf("read %+v, %v", got, err)
	}
	for size := range stored {
		if _, err := ParsePosition("clicks/3", stored[:size]); err == nil {
			t.Errorf("read a position cut to %d bytes", size)
		}
	}
	stored[0]++
	if _, err := ParsePosition("clicks/3", stored); err == nil || !strings.Contains(err.Error(), "newer counterd") {
		t.Errorf("a later format gave %v", err)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add(samplePosition.appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, err := ParsePosition("clicks/3", data); err == nil {
			if second, err := ParsePosition("clicks/3", first.appendTo(nil)); !reflect.DeepEqual(first, second) {
				t.Fatalf("%+v became %+v, %v", first, second, err)
			}
		}
	})
}

func TestGapsStayFewAndKeepTheirSpan(t *testing.T) {
	var p Position
	read := func(time int64) {
		p.advance(wire.Chunk{Records: []event.Record{{Time: time}}, Next: p.Offset + 1})
	}
	read(1)
	for time := int64(2); time <= 101; time++ {
		p.jump(p.Offset+1, Lost)
		p.jump(p.Offset+1, Lost)
		read(time)
	}
	last := Gap{From: 298, To: 300, After: 100, Before: 101}
	if p.Lost != 200 || len(p.Gaps) != maxGaps || p.Gaps[0].After != 1 || p.Gaps[0].Before != p.Gaps[1].After || p.Gaps[maxGaps-1] != last {
		t.Fatalf("%+v", p)
	}
}

func TestReconcile(t *testing.T) {
	old, current, next := wire.TopicID{1}, wire.TopicID{2}, wire.TopicID{3}
	for name, test := range map[string]struct {
		change func(*leaderLog)
		want   func(*Position)
		err    error
	}{
		"nothing changed":             {change: func(*leaderLog) {}},
		"the leader cannot tell":      {change: func(f *leaderLog) { f.epochEnd = -1 }},
		"the leader gives no id":      {change: func(f *leaderLog) { f.lead.TopicID = wire.TopicID{} }},
		"a new leader's end lags":     {change: func(f *leaderLog) { f.end = 8 }},
		"a broker knows the old one":  {change: func(f *leaderLog) { f.lead.TopicID = old }, err: errAhead},
		"the leader's epoch is older": {change: func(f *leaderLog) { f.lead.Epoch = 1 }, err: errAhead},
		"the epoch ends early": {
			change: func(f *leaderLog) { f.epochEnd = 7 },
			want:   func(p *Position) { p.truncated, p.agreed = true, 7 },
		},
		"refused, though the epoch goes on": {change: func(f *leaderLog) { f.outOfRange = true }},
		"refused at the log's start":        {change: func(f *leaderLog) { f.outOfRange, f.epochEnd, f.start = true, -1, 10 }},
		"refused, and perhaps grown again since": {
			change: func(f *leaderLog) { f.outOfRange, f.epochEnd = true, -1 },
			want:   func(p *Position) { p.truncated, p.agreed = true, 10 },
		},
		"refused, since retention passed it": {
			change: func(f *leaderLog) { f.outOfRange, f.start = true, 13 },
			want:   func(p *Position) { p.Offset, p.Epoch, p.Lost, p.Gaps = 13, -1, 3, []Gap{{From: 10, To: 13}} },
		},
		"recreated with records unread": {
			change: func(f *leaderLog) { f.lead.TopicID, f.formerUntil = next, 12 },
			want: func(p *Position) {
				p.TopicID, p.formerID, p.Offset, p.Epoch, p.Recreated = next, current, 0, -1, 1
				p.Lost, p.Gaps = 2, []Gap{{From: 10, To: 12, Former: true}}
			},
		},
	} {
		position := Position{Cluster: "c", TopicID: current, formerID: old, Offset: 10, Epoch: 2}
		found := leaderLog{cluster: "c", lead: wire.Lead{TopicID: current, Epoch: 3}, end: 20, epochEnd: 10}
		test.change(&found)
		got, err := position.reconcile(found)
		if test.want != nil {
			test.want(&position)
		}
		if !reflect.DeepEqual(got, position) || !errors.Is(err, test.err) {
			t.Errorf("%s: got %+v, %v\nwant %+v", name, got, err, position)
		}
	}
}
