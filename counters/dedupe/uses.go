package dedupe

import (
	"cmp"
	"encoding/binary"
	"slices"

	"counterd/base/block"
	"counterd/base/clock"
	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/radix"
	"counterd/counters/event"
)

// idUse is an event that was counted under an id.
//
// In a table, the row of an id's first use is the id, and its value is the time.
// Most ids have no other, so one point read settles them. Each further use has
// the row id | time (8), and adds zero to the id's own row so that it is found.
type idUse struct {
	// time is the timestamp of its Kafka record or, without one, minus when it arrived.
	time int64
	hi   uint64
	lo   uint32
	// further is set unless it is the first use that is stored.
	further bool
}

func newIDUse(id event.ID, from event.Origin, record *event.Record, now *clock.Reading) idUse {
	if sent, dated := from.Sent(record, now); dated {
		return idUse{time: sent, hi: id.Hi, lo: id.Lo}
	}
	return idUse{time: -now.Now, hi: id.Hi, lo: id.Lo}
}

func (u idUse) id() event.ID { return event.ID{Hi: u.hi, Lo: u.lo} }

func appendUseRow(dst []byte, id event.ID, time int64) []byte {
	return binary.BigEndian.AppendUint64(id.Append(dst), uint64(time))
}

// arrivedColumn has when an id was last stored.
const arrivedColumn = "arrived"

// useWriter turns uses into rows.
type useWriter struct {
	entries, scratch []radix.Entry[uint32]
	row              []byte
}

// add gives a builder some uses, whose ids must come after those that it has had.
func (s *useWriter) add(out *block.Builder, uses []idUse, now int64) {
	out.Lookups = true
	times, arrivals, arrived := out.Column(""), out.Column(arrivedColumn), decimal.FromInt(now)
	for entries := s.sort(uses); len(entries) > 0; {
		id, first, n := uses[entries[0].Value].id(), int64(0), 0
		for ; n < len(entries) && uses[entries[n].Value].id() == id; n++ {
			if use := &uses[entries[n].Value]; !use.further {
				first = use.time
			}
		}
		s.row = id.Append(s.row[:0])
		out.Row(s.row, 0)
		out.AddInt(times, first)
		out.AddNumber(arrivals, datum.KindMax, arrived)
		for _, e := range entries[:n] {
			if use := &uses[e.Value]; use.further {
				s.row = appendUseRow(s.row[:0], id, use.time)
				out.Row(s.row, 0)
				out.AddInt(times, 1)
			}
		}
		entries = entries[n:]
	}
}

// sort returns the indexes of uses in the order of their rows. They last until the next call.
func (s *useWriter) sort(uses []idUse) []radix.Entry[uint32] {
	s.entries, s.scratch = s.entries[:0], slices.Grow(s.scratch[:0], len(uses))[:len(uses)]
	for i := range uses {
		s.entries = append(s.entries, radix.Entry[uint32]{Key: uses[i].hi, Value: uint32(i)})
	}
	radix.Sort(s.entries, s.scratch)
	for k := 1; k < len(s.entries); k++ {
		if s.entries[k].Key == s.entries[k-1].Key { // an id that is used twice in one batch
			slices.SortFunc(s.entries, func(x, y radix.Entry[uint32]) int {
				a, b := &uses[x.Value], &uses[y.Value]
				return cmp.Or(cmp.Compare(a.hi, b.hi), cmp.Compare(a.lo, b.lo), cmp.Compare(uint64(a.time), uint64(b.time)))
			})
			break
		}
	}
	return s.entries
}
