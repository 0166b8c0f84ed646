package rules

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"counterd/base/fault"
	"counterd/counters/bucket"
)

// A rollup's row is its bucket's name, then its group: a slash and a value for
// each field of `by`. A value's / and % are escaped, and a missing one is a lone %.

// MissingValue stands for a missing value in a group.
const MissingValue = "/%"

// While it is summed, a group is packed instead, which costs less: each value
// follows its size plus one, as a uvarint, and a missing one is a zero.

func packValue(dst, value []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

// UnpackGroup appends the group that a packed one stands for.
func UnpackGroup(dst, packed []byte) []byte {
	for len(packed) > 0 {
		size, at := binary.Uvarint(packed)
		if packed = packed[at:]; size == 0 {
			dst = append(dst, MissingValue...)
		} else {
			dst, packed = AppendGroupValue(dst, packed[:size-1]), packed[size-1:]
		}
	}
	return dst
}

// AppendGroupValue appends a slash and the escaped value.
// It copies eight bytes at a time, and then keeps those that come
// before the value's end or the next byte to escape.
func AppendGroupValue(dst, value []byte) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	if cap(value)-len(value) < 8 {
		var spare [64]byte
		value = append(append(spare[:0], value...), "01234567"...)[:len(value)]
	}
	at := len(dst)
	if most := 1 + 3*len(value) + 8; cap(dst)-at < most {
		dst = slices.Grow(dst, most)
	}
	dst = dst[:cap(dst)]
	dst[at] = '/'
	for at++; ; {
		word := binary.LittleEndian.Uint64(value[:8])
		binary.LittleEndian.PutUint64(dst[at:], word)
		slashes, percents := word^ones*'/', word^ones*'%'
		plain := bits.TrailingZeros64(((slashes-ones)&^slashes|(percents-ones)&^percents)&highs) / 8
		switch {
		case plain >= len(value):
			return dst[:at+len(value)]
		case plain == 8:
			at, value = at+8, value[8:]
		default:
			escape := "%2F"
			if value[plain] == '%' {
				escape = "%25"
			}
			dst[at+plain], dst[at+plain+1], dst[at+plain+2] = escape[0], escape[1], escape[2]
			at, value = at+plain+3, value[plain+1:]
		}
	}
}

var unescaper = strings.NewReplacer("%2F", "/", "%25", "%")

// GroupValue is the value of one field of a group.
type GroupValue struct {
	Text    string
	Missing bool
}

// SplitGroup appends the values of a group.
func SplitGroup(dst []GroupValue, group string) []GroupValue {
	for group != "" {
		value := group[1:]
		if end := strings.IndexByte(value, '/'); end >= 0 {
			value = value[:end]
		}
		group = group[1+len(value):]
		switch {
		case value == MissingValue[1:]:
			dst = append(dst, GroupValue{Missing: true})
		case strings.Contains(value, "%"):
			dst = append(dst, GroupValue{Text: unescaper.Replace(value)})
		default:
			dst = append(dst, GroupValue{Text: value})
		}
	}
	return dst
}

// CutGroupValue returns a group's first value, still escaped and with its slash.
func CutGroupValue(group []byte) (value, rest []byte) {
	if end := bytes.IndexByte(group[1:], '/'); end >= 0 {
		return group[:1+end], group[1+end:]
	}
	return group, nil
}

// RowKey is what a rollup's row says.
type RowKey struct {
	Size bucket.Size
	// Start is the bucket's, in Unix seconds.
	Start int64
	// Group has a value for each field of `by`.
	Group []GroupValue
}

// AppendRow appends a row whose bucket is of the given calendar.
func AppendRow(dst []byte, calendar bucket.Calendar, key RowKey) []byte {
	dst = calendar.AppendName(dst, key.Size, key.Start)
	for _, value := range key.Group {
		if value.Missing {
			dst = append(dst, MissingValue...)
		} else {
			dst = AppendGroupValue(dst, []byte(value.Text))
		}
	}
	return dst
}

// ParseRow reads a row of the rollup's table.
func (r *Rollup) ParseRow(row string) (key RowKey, err error) {
	if key.Size, key.Start, err = r.ParseBucket(row); err != nil {
		return key, err
	}
	group := row[bucket.NameLen(key.Size):]
	if err := r.CheckGroup(row, group); err != nil {
		return key, err
	}
	key.Group = SplitGroup(nil, group)
	return key, nil
}

// ParseBucket returns the size and the start of a row's bucket.
func (r *Rollup) ParseBucket(row string) (bucket.Size, int64, error) {
	name, _, _ := strings.Cut(row, "/")
	for _, size := range r.Sizes {
		if size.String() == name {
			if start, ok := r.Calendar.ParseName(size, row); ok {
				return size, start, nil
			}
			return 0, 0, r.malformedRow(row, "that is not the name of a "+name+" bucket")
		}
	}
	return 0, 0, r.malformedRow(row, "it keeps "+strings.Join(r.Def.Every, ", "))
}

// CheckGroup returns an error unless the part of a row after its bucket is a group of the rollup.
func (r *Rollup) CheckGroup(row, group string) error {
	if strings.Count(group, "/") != len(r.Def.By) || group != "" && group[0] != '/' {
		return r.malformedRow(row, "it needs one value for each field, with / written as %2F")
	}
	for rest := group; ; {
		at := strings.IndexByte(rest, '%')
		if at < 0 {
			return nil
		}
		lone := at > 0 && rest[at-1] == '/' && (at+1 == len(rest) || rest[at+1] == '/')
		if rest = rest[at+1:]; !lone && !strings.HasPrefix(rest, "2F") && !strings.HasPrefix(rest, "25") {
			return r.malformedRow(row, "the only escapes are %2F for / and %25 for %")
		}
	}
}

func (r *Rollup) malformedRow(row, why string) error {
	const sample = 1796101200
	size := r.Sizes[0]
	example := string(r.Calendar.AppendName(nil, size, r.Calendar.Floor(size, sample)))
	for _, field := range r.Def.By {
		example += "/<" + field + ">"
	}
	return fault.Invalid.Errorf("%.200q is not a row of rollup %q: %s; a row looks like %s", row, r.Name, why, example)
}

// BucketName returns the name of the bucket that holds a Unix second.
func (r *Rollup) BucketName(size bucket.Size, t int64) string {
	return string(r.Calendar.AppendName(nil, size, r.Calendar.Floor(size, t)))
}
