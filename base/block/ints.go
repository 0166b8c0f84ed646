//go:build !(mips || mips64 || ppc64 || s390x)

package block

import (
	"math/bits"
	"slices"
	"unsafe"
)

// ints is an array of signed little-endian numbers, each of 1, 2, 4 or 8 bytes, or
// of none if all are zero. They are read in place, so a big-endian machine cannot build this.
type ints struct {
	width int
	data  []byte
}

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16
}

func cast[T integer](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(T(0))))
}

// widthOf returns the bytes that hold every number from low to high.
func widthOf(low, high int64) int {
	if low == 0 && high == 0 {
		return 0
	}
	size := bits.Len64(uint64(low^low>>63)|uint64(high^high>>63))/8 + 1
	return 1 << bits.Len(uint(size-1))
}

func appendInts(dst []byte, values []int64, width int) []byte {
	switch width {
	case 1:
		return appendAs[int8](dst, values)
	case 2:
		return appendAs[int16](dst, values)
	case 4:
		return appendAs[int32](dst, values)
	case 8:
		return appendAs[int64](dst, values)
	}
	return dst
}

func appendAs[T, From integer](dst []byte, values []From) []byte {
	size := len(values) * int(unsafe.Sizeof(T(0)))
	dst = slices.Grow(dst, size)[:len(dst)+size]
	out := cast[T](dst[len(dst)-size:])[:len(values)]
	for i, v := range values {
		out[i] = T(v)
	}
	return dst
}

func (a *ints) at(i int) int64 {
	switch a.width {
	case 1:
		return int64(int8(a.data[i]))
	case 2:
		return int64(cast[int16](a.data)[i])
	case 4:
		return int64(cast[int32](a.data)[i])
	case 8:
		return cast[int64](a.data)[i]
	}
	return 0
}

// span reads an array of where items end.
func (a *ints) span(i int) (from, to int64) {
	if a.width == 2 && i > 0 { // the usual case
		ends := cast[int16](a.data)
		return int64(ends[i-1]), int64(ends[i])
	}
	if i > 0 {
		from = a.at(i - 1)
	}
	return from, a.at(i)
}
