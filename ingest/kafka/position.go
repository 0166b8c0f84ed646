package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"counterd/base/clock"
	"counterd/ingest"
	"counterd/ingest/kafka/wire"
)

// Position is all that is stored about one partition.
//
// Invariant: the counts include every committed record of this log from Start
// up to Offset, less the Gaps, and none from Offset on.
type Position struct {
	Topic     string
	Partition int32

	// Cluster and TopicID say which log the offsets belong to.
	Cluster string
	TopicID [16]byte
	Start   int64
	Offset  int64
	// Epoch is the leader epoch of the batch before Offset, or -1. It reveals
	// a log that was truncated and has since grown past Offset again.
	Epoch int32
	// Time is Kafka's timestamp on the last record read, in Unix milliseconds, or zero.
	Time int64

	// Lost is how many offsets Kafka has dropped before they were read.
	Lost int64
	// Gaps are the offsets that were not counted, oldest first. Past maxGaps, the oldest merge.
	Gaps []Gap
	// Recreated is how often the topic was deleted and made again.
	Recreated int64
	// Rewound is how often an operator moved the position back or to another
	// log. Unless it and Recreated are zero, the counts hold more than this log does.
	Rewound int64

	// formerID is the topic id before the last recreation, which a lagging broker may still report.
	formerID wire.TopicID
	// placeholder is set on the position of a topic that does not exist yet.
	placeholder bool
	// truncated stops the stream: Kafka has truncated the log, and only the offsets below agreed
	// still hold the records that were counted.
	truncated bool
	agreed    int64
}

const (
	positionVersion = 2
	maxGaps         = 16
)

// Positions decodes what [ingest.Sink.Positions] holds for [event.SourceKafka], in order of topic and partition.
func Positions(stored map[string]ingest.Position) ([]Position, error) {
	positions := make([]Position, 0, len(stored))
	for reader, position := range stored {
		p, err := ParsePosition(reader, position.Data)
		if err != nil {
			return nil, err
		}
		positions = append(positions, p)
	}
	slices.SortFunc(positions, func(a, b Position) int { return a.id().Compare(b.id()) })
	return positions, nil
}

// ParsePosition decodes the position stored for a reader such as "ad-events/3".
func ParsePosition(reader string, data []byte) (Position, error) {
	topic, index, _ := strings.Cut(reader, "/")
	partition, err := strconv.ParseUint(index, 10, 31)
	p := Position{Topic: topic, Partition: int32(partition)}
	if err == nil {
		err = p.decode(data)
	}
	if err != nil {
		return Position{}, fmt.Errorf("read the stored Kafka position of %s: %w", reader, err)
	}
	return p, nil
}

// Reader returns the name that the position is stored under.
func (p *Position) Reader() string { return p.id().String() }

// Log names the run of offsets that the position is in. It changes when they start over.
func (p *Position) Log() string { return fmt.Sprintf("%s/%x/%d", p.Cluster, p.TopicID, p.Rewound) }

func (p *Position) id() wire.Partition { return wire.Partition{Topic: p.Topic, Index: p.Partition} }

// appendTo writes the stored form. Numbers and lengths are zigzag varints, and flags a byte each.
//
//	version(2) cluster topicID(0|16) formerID(0|16) start offset epoch time lost recreated rewound
//	placeholder truncated agreed, the number of gaps, and for each: from to after before cause former found
func (p *Position) appendTo(b []byte) []byte {
	b = kbin.AppendVarintString(append(b, positionVersion), p.Cluster)
	for _, id := range [...]wire.TopicID{p.TopicID, p.formerID} {
		if id == (wire.TopicID{}) {
			b = kbin.AppendVarint(b, 0)
		} else {
			b = kbin.AppendVarintBytes(b, id[:])
		}
	}
	for _, n := range [...]int64{p.Start, p.Offset, int64(p.Epoch), p.Time, p.Lost, p.Recreated, p.Rewound} {
		b = kbin.AppendVarlong(b, n)
	}
	b = kbin.AppendBool(kbin.AppendBool(b, p.placeholder), p.truncated)
	b = kbin.AppendVarint(kbin.AppendVarlong(b, p.agreed), int32(len(p.Gaps)))
	for _, g := range p.Gaps {
		for _, n := range [...]int64{g.From, g.To, g.After, g.Before} {
			b = kbin.AppendVarlong(b, n)
		}
		b = kbin.AppendVarlong(kbin.AppendBool(kbin.AppendInt8(b, int8(g.Cause)), g.Former), g.Found)
	}
	return b
}

func (p *Position) decode(data []byte) error {
	r := kbin.Reader{Src: data}
	version := r.Int8()
	if r.Ok() && (version < 1 || version > positionVersion) {
		return fmt.Errorf("it has format %d, and this counterd reads format %d: use a newer counterd", version, positionVersion)
	}
	p.Cluster = r.VarintString()
	copy(p.TopicID[:], r.VarintBytes())
	copy(p.formerID[:], r.VarintBytes())
	p.Start, p.Offset, p.Epoch, p.Time = r.Varlong(), r.Varlong(), int32(r.Varlong()), r.Varlong()
	p.Lost, p.Recreated, p.Rewound = r.Varlong(), r.Varlong(), r.Varlong()
	p.placeholder, p.truncated, p.agreed = r.Bool(), r.Bool(), r.Varlong()
	for range r.VarintArrayLen() {
		gap := Gap{From: r.Varlong(), To: r.Varlong(), After: r.Varlong(), Before: r.Varlong(), Cause: Cause(r.Int8()), Former: r.Bool()}
		if version > 1 {
			gap.Found = r.Varlong()
		}
		p.Gaps = append(p.Gaps, gap)
	}
	if !r.Ok() || len(r.Src) > 0 {
		return errors.New("it is damaged")
	}
	if version == 1 && p.Start > 0 {
		// Format 1 has neither the initial gap nor the first record's time. The last record's is a bound too.
		gap := Gap{To: p.Start, Cause: Unread}
		if p.Offset > p.Start {
			gap.Before = clock.FromEpoch(p.Time)
		}
		p.Gaps = slices.Insert(p.Gaps, 0, gap)
	}
	return nil
}

// The methods below change a copy of a position, so they never write to the Gaps that it shares.

// begin starts at an offset of a log that ends at end. What lies before the offset is a gap.
func (p *Position) begin(offset, end int64, cause Cause, now time.Time) {
	if p.Start, p.Offset = offset, offset; offset == 0 {
		return
	}
	gap := Gap{To: offset, Found: now.UnixMilli(), Cause: cause}
	if offset >= end { // a record that is yet to be written cannot date the gap better, and may bear an old timestamp
		gap.Before = gap.Found
	}
	p.addGap(gap)
}

// dateGaps sets Found on the gaps that still need it. It bounds a gap in time even if no record follows.
func (p *Position) dateGaps(now time.Time) {
	p.Gaps = slices.Clone(p.Gaps)
	for i, gap := range p.Gaps {
		if gap.Found == 0 && (gap.initial() || gap.Before == 0) {
			p.Gaps[i].Found = now.UnixMilli()
		}
	}
}

// advance moves past a chunk.
func (p *Position) advance(chunk wire.Chunk) {
	p.Offset, p.Epoch = chunk.Next, chunk.Epoch
	if len(chunk.Records) == 0 {
		return
	}
	p.Time = cmp.Or(chunk.Records[len(chunk.Records)-1].Time, p.Time)
	if n, first := len(p.Gaps), chunk.Records[0].Time; n > 0 && p.Gaps[n-1].Before == 0 && first != 0 {
		p.Gaps = slices.Clone(p.Gaps)
		for i := n - 1; i >= 0 && p.Gaps[i].Before == 0; i-- {
			p.Gaps[i].Before = first
		}
	}
}

// jump moves forward over offsets without counting them.
func (p *Position) jump(to int64, cause Cause) {
	gap := Gap{From: p.Offset, To: to, After: p.Time, Cause: cause}
	if cause == Lost {
		p.Lost += to - p.Offset
	}
	p.Offset, p.Epoch = to, -1
	p.addGap(gap)
}

func (p *Position) addGap(gap Gap) {
	p.Gaps = slices.Clone(p.Gaps)
	if n := len(p.Gaps) - 1; n >= 0 && p.Gaps[n].To == gap.From && p.Gaps[n].Cause == gap.Cause && !p.Gaps[n].Former {
		p.Gaps[n].To, p.Gaps[n].Found = gap.To, gap.Found
		return
	}
	if p.Gaps = append(p.Gaps, gap); len(p.Gaps) > maxGaps {
		// The merged gap spans counted offsets, so only its times still mean anything.
		p.Gaps[1] = Gap{After: p.Gaps[0].After, Before: p.Gaps[1].Before, Former: true}
		p.Gaps = p.Gaps[1:]
	}
}

// rewind moves back, so that the offsets from there on are counted afresh.
func (p *Position) rewind(to int64) {
	p.Offset, p.Start, p.Epoch = to, min(p.Start, to), -1
	p.Rewound++
	var kept []Gap
	for _, g := range p.Gaps {
		if !g.Former && g.To > to {
			if g.To = to; g.initial() {
				g.Before = 0 // an earlier record is now the first
			}
		}
		if g.Former || g.From < g.To {
			kept = append(kept, g)
		}
	}
	p.Gaps = kept
}

// switchLog moves to the beginning of another log.
func (p *Position) switchLog(cluster string, id wire.TopicID) {
	p.formerID, p.TopicID, p.Cluster = p.TopicID, id, cluster
	p.Start, p.Offset, p.Epoch, p.truncated, p.agreed = 0, 0, -1, false, 0
	p.Gaps = slices.Clone(p.Gaps)
	for i := range p.Gaps {
		p.Gaps[i].Former = true
	}
}

// followsGap reports whether the offset just before the position was not counted.
func (p *Position) followsGap() bool {
	return slices.ContainsFunc(p.Gaps, func(g Gap) bool { return g.covers(p.Offset - 1) })
}

// inOtherCluster reports whether the position was reached in a cluster other than this one.
func (p *Position) inOtherCluster(cluster string) bool {
	return p.Cluster != cluster && p.Cluster != "" && cluster != ""
}

// replaced reports whether the topic with this id is not the one that the position is in.
func (p *Position) replaced(id wire.TopicID) bool { return id.Differs(p.TopicID) }
