package main

import (
	"math"
	"strconv"
	"time"
	"unsafe"

	"github.com/bytedance/sonic"
	"github.com/gomodule/redigo/redis"
	"github.com/twmb/franz-go/pkg/kgo"
)

type event struct {
	Type     string    `json:"type"`
	Time     time.Time `json:"time"`
	Campaign string    `json:"campaign"`
	Ad       string    `json:"ad"`
	Page     string    `json:"page"`
	Country  string    `json:"country"`
	Cost     float64   `json:"cost"`
}

// The rollups, as indexes of rollups and of batch.rows.
const (
	campaigns = iota
	geo
	creatives
	pages
)

var rollups = [...]struct {
	name     string
	counters []string
}{
	campaigns: {"campaigns", []string{"impressions", "clicks", "conversions", "spend"}},
	geo:       {"geo", []string{"events"}},
	creatives: {"creatives", []string{"impressions", "clicks", "conversions"}},
	pages:     {"pages", []string{"views"}},
}

// batch is the sums of some events, and the offsets after them.
type batch struct {
	events int
	next   map[int32]int64
	// rows holds the places in sums, by the bucket's hour and the group's values.
	rows  [len(rollups)]map[string]int32
	sums  [][4]int64
	event event
	key   []byte
}

// newBatch makes room for as many rows as the last batch had.
func newBatch(last *batch) *batch {
	b := &batch{next: map[int32]int64{}, sums: make([][4]int64, 0, len(last.sums))}
	for i := range b.rows {
		b.rows[i] = make(map[string]int32, len(last.rows[i]))
	}
	return b
}

func (b *batch) add(record *kgo.Record) error {
	e := &b.event
	*e = event{}
	// As a string the record is not copied. Nothing writes to it.
	if err := sonic.UnmarshalString(unsafe.String(unsafe.SliceData(record.Value), len(record.Value)), e); err != nil {
		return err
	}
	hour := e.Time.Unix() / 3600
	day := hour - hour%24
	kind := -1
	switch e.Type {
	case "impression":
		kind = 0
	case "click":
		kind = 1
	case "conversion":
		kind = 2
	}
	campaign := b.row(campaigns, hour, e.Campaign)
	campaign[3] += int64(math.Round(e.Cost * 10_000)) // exact: a cost has four places
	if kind >= 0 {
		campaign[kind]++
		b.row(creatives, day, e.Ad)[kind]++
	}
	b.row(geo, day, e.Campaign, e.Country)[0]++
	b.row(pages, day, e.Page)[0]++
	b.next[record.Partition] = record.Offset + 1
	b.events++
	return nil
}

// row returns a row's sums, until the next call.
func (b *batch) row(rollup int, hour int64, group ...string) *[4]int64 {
	b.key = append(b.key[:0], byte(hour>>16), byte(hour>>8), byte(hour))
	for _, value := range group {
		b.key = append(append(b.key, '\t'), value...)
	}
	place, ok := b.rows[rollup][string(b.key)]
	if !ok {
		place = int32(len(b.sums))
		b.rows[rollup][string(b.key)] = place
		b.sums = append(b.sums, [4]int64{})
	}
	return &b.sums[place]
}

// commit adds the sums and moves the offsets in one transaction, which Valkey syncs before it answers.
func (b *batch) commit(conn redis.Conn) error {
	// A failed Send breaks the connection, and so fails EXEC too.
	_ = conn.Send("MULTI")
	for rollup, rows := range b.rows {
		for row, place := range rows {
			for counter, sum := range b.sums[place] {
				if sum != 0 {
					b.key = append(append(b.key[:0], byte(rollup), byte(counter)), row...)
					_ = conn.Send("INCRBY", b.key, sum)
				}
			}
		}
	}
	for partition, next := range b.next {
		_ = conn.Send("HSET", "offsets", partition, next)
	}
	_, err := redis.Int64s(conn.Do("EXEC"))
	return err
}

// formatKey turns a counter's short key into its rollup, hour, group and name.
func formatKey(key string) string {
	rollup := rollups[key[0]]
	hour := int(key[2])<<16 | int(key[3])<<8 | int(key[4])
	return rollup.name + "\t" + strconv.Itoa(hour) + key[5:] + "\t" + rollup.counters[key[1]]
}
