package block

import (
	"hash/maphash"
)

// fieldBuilder gathers a field's dictionary, in order of first use, and its codes.
type fieldBuilder struct {
	text  []byte
	ends  []int64
	codes []uint16
	// last is the latest row's piece.
	last []byte

	// slots is a hash table of the first indexed entries: a code plus one, or zero.
	slots   *[2 * MaxRows]uint16
	indexed int
}

var seed = maphash.MakeSeed()

func (f *fieldBuilder) entry(code int) []byte {
	if code == 0 {
		return f.text[:f.ends[0]]
	}
	return f.text[f.ends[code-1]:f.ends[code]]
}

// slot returns the one that has a piece, or else the free one for it.
func (f *fieldBuilder) slot(piece []byte) *uint16 {
	for at := maphash.Bytes(seed, piece); ; at++ {
		if slot := &f.slots[at%(2*MaxRows)]; *slot == 0 || string(f.entry(int(*slot-1))) == string(piece) {
			return slot
		}
	}
}

// add gives the next row a piece, and returns by how much the dictionary has grown.
func (f *fieldBuilder) add(piece []byte, isNew bool) int {
	if !isNew {
		if f.slots == nil {
			f.slots = new([2 * MaxRows]uint16)
		}
		for ; f.indexed < len(f.ends); f.indexed++ {
			*f.slot(f.entry(f.indexed)) = uint16(f.indexed + 1)
		}
		slot := f.slot(piece)
		if *slot != 0 {
			f.codes, f.last = append(f.codes, *slot-1), f.entry(int(*slot-1))
			return 0
		}
		f.indexed++
		*slot = uint16(f.indexed)
	}
	f.codes, f.text = append(f.codes, uint16(len(f.ends))), append(f.text, piece...)
	f.ends, f.last = append(f.ends, int64(len(f.text))), f.text[len(f.text)-len(piece):]
	return len(piece)
}

// finish encodes the field, and empties it.
func (f *fieldBuilder) finish(out *encoder) {
	out.numbers(int64(len(f.ends)))
	out.ints(f.ends, 0, int64(len(f.text)))
	out.numbers(int64(len(f.text)))
	switch out.arrays = append(out.arrays, f.text...); {
	case len(f.ends) == 1 || len(f.ends) == len(f.codes):
		out.numbers(0)
	case len(f.ends) <= 256:
		out.numbers(1)
		out.arrays = appendAs[uint8](out.arrays, f.codes)
	default:
		out.numbers(2)
		out.arrays = appendAs[uint16](out.arrays, f.codes)
	}
	if f.indexed > 0 {
		clear(f.slots[:])
	}
	f.text, f.ends, f.codes, f.indexed = f.text[:0], f.ends[:0], f.codes[:0], 0
}
