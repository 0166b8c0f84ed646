package engine

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// A cell's key is
//
//	table id (4) | row, escaped | 00 | family name | 00 | family id (uvarint) | qualifier
//
// A row's bytes 00 and 01 are escaped as 01 01 and 01 02, which keeps rows in
// byte order. The family's name orders a row's cells; its id, never reused,
// keeps a dropped family's cells out of a new one with the same name.

const tableIDSize = 4

// Table ids that are not in the catalog.
const (
	metaID     = 0 // the catalog and the feed's epoch
	stateID    = 1
	feedID     = 2
	requestsID = 3
	redoID     = 4
	firstID    = 16 // package runs has some of those before
)

func appendTableID(dst []byte, id uint32) []byte {
	return binary.BigEndian.AppendUint32(dst, id)
}

// tableSpan returns the bounds of a table's keys.
func tableSpan(id uint32) (start, end []byte) {
	return appendTableID(nil, id), appendTableID(nil, id+1)
}

func rawKey(id uint32, name string) []byte {
	return append(appendTableID(make([]byte, 0, tableIDSize+len(name)), id), name...)
}

// appendRowBound appends a key that sorts before the cells of row and after
// those of every earlier row.
func appendRowBound[T string | []byte](dst []byte, id uint32, row T) []byte {
	dst = append(appendTableID(dst, id), row...)
	start := len(dst) - len(row)
	if bytes.IndexByte(dst[start:], 0) < 0 && bytes.IndexByte(dst[start:], 1) < 0 {
		return dst
	}
	dst, plain := dst[:start], 0
	for i := range len(row) {
		if row[i] <= 1 {
			dst = append(append(dst, row[plain:i]...), 1, row[i]+1)
			plain = i + 1
		}
	}
	return append(dst, row[plain:]...)
}

// appendEndBound is appendRowBound for the end of a range, where empty means open.
func appendEndBound[T string | []byte](dst []byte, id uint32, row T) []byte {
	if len(row) == 0 {
		return appendTableID(dst, id+1)
	}
	return appendRowBound(dst, id, row)
}

func appendCellKey[T string | []byte](dst []byte, t *Table, row T, f *Family, qualifier string) []byte {
	return append(append(appendRowBound(dst, t.id, row), f.key...), qualifier...)
}

// familyKey is what stands between a row and a qualifier.
func familyKey(name string, id uint32) string {
	return string(binary.AppendUvarint([]byte("\x00"+name+"\x00"), uint64(id)))
}

// splitKey returns a cell key's escaped row, family and qualifier. The family
// is nil if it has been dropped.
func (t *Table) splitKey(key []byte) (row []byte, f *Family, qualifier []byte) {
	key = key[tableIDSize:]
	end := bytes.IndexByte(key, 0)
	row, rest := key[:end], key[end:]
	for i := range t.Families {
		if f := &t.Families[i]; len(rest) >= len(f.key) && string(rest[:len(f.key)]) == f.key {
			return row, f, rest[len(f.key):]
		}
	}
	return row, nil, nil
}

// unescapeRow returns the row itself, using scratch only if it has to.
func unescapeRow(escaped []byte, scratch *[]byte) []byte {
	if bytes.IndexByte(escaped, 1) < 0 {
		return escaped
	}
	row := (*scratch)[:0]
	for i := 0; i < len(escaped); i++ {
		if escaped[i] == 1 {
			i++
			row = append(row, escaped[i]-1)
		} else {
			row = append(row, escaped[i])
		}
	}
	*scratch = row
	return row
}

// PrefixEnd returns the first row after all those that start with prefix, or ""
// if there is none.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return string(end)
}

// SplitColumn splits "family:qualifier". The qualifier may be empty.
func SplitColumn(column string) (family, qualifier string) {
	family, qualifier, _ = strings.Cut(column, ":")
	return family, qualifier
}
