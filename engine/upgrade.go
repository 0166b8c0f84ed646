package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/s2"

	"counterd/base/block"
	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/base/sized"
	"counterd/engine/runs"
)

// Format 1 has a key for each cell of an owned table too, and keeps recent
// operands in pending records. Each step of the upgrade is one write that adds
// the new form of some cells and deletes the old, so it goes on after any stop.

const (
	pendingID = 5
	// filedKey has the number of the last pending record whose cells are in their tables.
	filedKey = "filed"
	// upgradeRoom is the free disk that a step needs: for the log, and for files until the old ones are deleted.
	upgradeRoom = 128 << 20
)

func (e *Engine) upgrade() error {
	if err := e.applyPendingRecords(); err != nil {
		return err
	}
	for _, t := range e.Tables() {
		if t.inBlocks() {
			if err := e.upgradeTable(t); err != nil {
				return fmt.Errorf("upgrade table %q: %w", t.Name, err)
			}
		}
	}
	return nil
}

func (e *Engine) checkRoomToUpgrade() error {
	needed := min(upgradeRoom, e.opts.MinFreeDisk)
	if e.checkDisk(); e.health.freeDisk.Load() < needed {
		return fmt.Errorf("the disk has %s free, and upgrading the store needs %s; nothing is lost, so free some space and try again",
			humanize.IBytes(uint64(e.health.freeDisk.Load())), humanize.IBytes(uint64(needed)))
	}
	return nil
}

func (e *Engine) applyPendingRecords() (err error) {
	it, err := e.db.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	var filed uint64
	if stored, err := seekExact(it, rawKey(metaID, filedKey)); err != nil {
		return err
	} else if stored != nil {
		filed = binary.BigEndian.Uint64(stored)
	}
	it.SetBounds(tableSpan(pendingID))
	for it.First(); it.Valid(); it.Next() {
		batch := e.db.NewBatch()
		if number := binary.BigEndian.Uint64(it.Key()[tableIDSize:]); number > filed {
			cells, err := s2.Decode(nil, it.Value())
			if filed++; err != nil || number != filed {
				return corruptError(fmt.Errorf("pending record %d is missing or damaged", filed))
			}
			for len(cells) > 0 {
				var key, operand []byte
				key, cells = sized.Cut(cells)
				operand, cells = sized.Cut(cells)
				_ = batch.Merge(key, operand, nil)
			}
			_ = batch.Set(rawKey(metaID, filedKey), binary.BigEndian.AppendUint64(nil, filed), nil)
		}
		_ = batch.Delete(it.Key(), nil)
		if err := errors.Join(e.db.Apply(batch, pebble.NoSync), batch.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) upgradeTable(t *Table) error {
	start, end := tableSpan(t.id)
	size, err := e.db.EstimateDiskUsage(start, end)
	var run runs.Run
	var reported time.Time
	for from, reclaimed := start, start; err == nil; {
		var next []byte
		if next, err = e.upgradeCells(t, &run, from, end); err != nil || next == nil {
			break
		}
		left, _ := e.db.EstimateDiskUsage(next, end) // these two only inform
		passed, _ := e.db.EstimateDiskUsage(reclaimed, next)
		if done := bytes.Equal(next, end); done || time.Since(reported) >= 2*time.Second {
			reported = time.Now()
			e.opts.Logger.Info("upgrading the store", "table", t.Name, "rows", run.Rows, "done", fmt.Sprint(100-min(100, 100*left/max(size, 1)), "%"))
		}
		if from = next; passed > upgradeRoom/4 || bytes.Equal(next, end) {
			err, reclaimed = e.db.Compact(context.Background(), reclaimed, next, false), next
		}
	}
	return err
}

// upgradeCells converts the first of a table's cells from a key on. It returns the key after them, or nil if there were none.
func (e *Engine) upgradeCells(t *Table, run *runs.Run, from, end []byte) (next []byte, err error) {
	it, err := e.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: end})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	if !it.First() {
		return nil, nil
	}
	select {
	case <-e.opts.Stop:
		return nil, errors.New("it was stopped; the next start goes on from here")
	default:
	}
	if err := e.checkRoomToUpgrade(); err != nil {
		return nil, err
	}
	batch := e.db.NewBatch()
	defer batch.Close()
	w := e.runs.Writer(batch)
	var latest int64
	out := block.NewBuilder(func(encoded block.Encoded) { err, latest = w.Append(run, encoded, latest), 0 })
	out.Lookups = strings.HasPrefix(t.Name, "ids/")
	var last, unescaped, data []byte
	var total datum.Total
	for next = end; it.Valid() && err == nil; it.Next() {
		row, _, qualifier := t.splitKey(it.Key())
		if !bytes.Equal(row, last) {
			if batch.Len() >= e.stepSize()/2 {
				next = append(appendTableID(nil, t.id), row...)
				break
			}
			last = append(last[:0], row...)
			out.Row(unescapeRow(last, &unescaped), groupFields(t, row))
		}
		value, written := decodeStored(it.Value())
		if value.Kind == datum.KindUnique { // which may now have a smaller form
			total.Reset()
			total.Merge(value)
			data = total.AppendData(data[:0])
			value = datum.Value{Kind: total.Kind, Data: data}
		}
		if out.Add(out.Column(string(qualifier)), value); out.Lookups {
			out.AddNumber(out.Column("arrived"), datum.KindMax, decimal.FromInt(written))
		}
		latest = max(latest, written)
	}
	if closeErr := out.Close(); closeErr != nil || err != nil || it.Error() != nil {
		return nil, cmp.Or(closeErr, err, it.Error())
	}
	_ = batch.DeleteRange(from, next, nil)
	return next, w.Apply([]runs.Edit{{Table: t.id, Changed: runs.List{*run}}}, func() error { return e.db.Apply(batch, pebble.NoSync) })
}

// groupFields returns how many values follow the bucket's name in a rollup's row. In any other table there are none.
func groupFields(t *Table, row []byte) int {
	if t.Hidden() {
		return 0
	}
	if bytes.HasPrefix(row, []byte("total")) {
		return bytes.Count(row, []byte("/"))
	}
	return bytes.Count(row, []byte("/")) - 1
}
