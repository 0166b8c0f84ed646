package wire

import (
	"encoding/binary"
	"errors"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame is:
//
//	magic (4) | flags | block size | content size (8)? | checksum | blocks | zero (4) | checksum (4)?
//	block: length (4) | bytes | checksum (4)?
const (
	lz4Magic      = 0x184d2204
	lz4HeaderSize = 7
	lz4Stored     = 1 << 31 // in the length of a block that is not compressed
	lz4Window     = 64 << 10

	// The flags. The bits of lz4Fixed are the version, and one for a dictionary.
	lz4Fixed       = 0xc1
	lz4Version1    = 0x40
	lz4Independent = 0x20
	lz4BlockSums   = 0x10
	lz4ContentSize = 0x08
	lz4ContentSum  = 0x04
)

var errLZ4 = errors.New("it is not a whole LZ4 frame")

// expandLZ4 decompresses frames into dst, and returns the part that it has filled.
//
// The library's frame reader needs two buffers of the frame's block size, which is 4 MiB from
// Go's producers, and verifies checksums that the batch's own has made needless. In
// BenchmarkLZ4 it takes twice as long on their frames, and about as long on Java's.
func expandLZ4(dst, src []byte) ([]byte, error) {
	size := 0
	take := func(n int) (taken []byte) { // returns nil, and so does every later call, if src is too short
		if n > len(src) {
			src = nil
			return nil
		}
		taken, src = src[:n], src[n:]
		return taken
	}
	for {
		header := take(lz4HeaderSize)
		if header == nil || binary.LittleEndian.Uint32(header) != lz4Magic || header[4]&lz4Fixed != lz4Version1 {
			return nil, errLZ4
		}
		flags, maxBlock, start := header[4], 1<<(8+2*(header[5]>>4&7)), size
		skip := func(flag byte, n int) {
			if flags&flag != 0 {
				take(n)
			}
		}
		for skip(lz4ContentSize, 8); ; skip(lz4BlockSums, 4) {
			field := take(4)
			if field == nil {
				return nil, errLZ4
			}
			length := binary.LittleEndian.Uint32(field)
			if length == 0 {
				break
			}
			var history []byte
			if flags&lz4Independent == 0 {
				history = dst[max(start, size-lz4Window):size]
			}
			n, err := expandLZ4Block(dst[size:], take(int(length&^lz4Stored)), history, length&lz4Stored != 0)
			if err != nil && len(dst)-size < maxBlock { // the library has one error for a bad block and a full buffer
				return nil, errNoRoom
			} else if err != nil {
				return nil, err
			}
			size += n
		}
		if skip(lz4ContentSum, 4); src == nil {
			return nil, errLZ4
		} else if len(src) == 0 {
			return dst[:size], nil
		}
	}
}

func expandLZ4Block(dst, block, history []byte, stored bool) (int, error) {
	if !stored {
		return lz4.UncompressBlockWithDict(block, dst, history)
	}
	if len(block) > len(dst) {
		return 0, errLZ4
	}
	return copy(dst, block), nil
}
