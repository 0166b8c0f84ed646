package files

import (
	"bytes"

	"counterd/base/fault"
	"counterd/counters/event"
)

// Limits on a chunk.
const (
	chunkSize = 1 << 20
	// MaxChunkRecords is the most records in one.
	MaxChunkRecords = 1 << 15
	// maxChunkFaults keeps the text of their faults to about chunkSize.
	maxChunkFaults = 1 << 12
)

// Chunk is a run of a file's records, in a form that travels as it is.
type Chunk struct {
	// Lines holds a record on each line that is not empty.
	Lines []byte
	// First is the number, in the file, of the first of those lines or items.
	First int64
	// Faults says, by number, why some records could not be read.
	Faults map[int64]string
	// Time is the records' own, in Unix milliseconds: when they were imported.
	Time int64
	// Position is where the file stands after the chunk. [File.Replay] gives none.
	Position []byte
	// More says that further records are at hand.
	More bool

	// last is the number of the last line.
	last int64
}

// AppendRecords appends the chunk's records, which share its memory.
func (c *Chunk) AppendRecords(records []event.Record) ([]event.Record, error) {
	limit := len(records) + MaxChunkRecords
	for rest, number := c.Lines, c.First; len(rest) > 0; number++ {
		end := bytes.IndexByte(rest, '\n')
		if end < 0 {
			end = len(rest)
		}
		if end > 0 {
			if len(records) == limit {
				return nil, fault.Limit.Errorf("a chunk is over the limit of %d records", MaxChunkRecords)
			}
			records = append(records, event.Record{Value: rest[:end], Time: c.Time, Offset: number, Fault: c.Faults[number]})
		}
		rest = rest[min(end+1, len(rest)):]
	}
	return records, nil
}

// add appends a record, unless the chunk is full.
func (c *Chunk) add(r *record) bool {
	if len(r.event) == 0 {
		return true
	} else if len(r.event) > MaxRecordSize {
		r.fault = tooLarge
	}
	if r.fault != "" {
		r.event = bytes.ReplaceAll(r.event[:min(len(r.event), keptBytes)], []byte("\n"), []byte(" "))
	}
	if len(c.Lines) == 0 {
		c.First, c.last = r.number, r.number-1
	} else if len(c.Lines)+len(r.event) >= chunkSize || r.number-c.First >= MaxChunkRecords || len(c.Faults) == maxChunkFaults {
		return false
	}
	for c.last++; c.last < r.number; c.last++ {
		c.Lines = append(c.Lines, '\n')
	}
	c.Lines = append(append(c.Lines, r.event...), '\n')
	if r.fault != "" {
		if c.Faults == nil {
			c.Faults = map[int64]string{}
		}
		c.Faults[r.number] = r.fault
	}
	return true
}
