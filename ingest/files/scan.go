package files

import (
	"encoding/binary"
	"math/bits"
)

// These scan eight bytes at a time, since cells are too short for bytes.IndexByte to pay.

const (
	eachByte = 0x0101010101010101
	lowBits  = 0x7f * eachByte
)

// zeroBytes sets the top bit of each byte that is zero, and no other.
func zeroBytes(word uint64) uint64 { return ^(word&lowBits + lowBits | word | lowBits) }

// escapedBytes sets the top bit of each byte that a JSON string must escape.
func escapedBytes(word uint64) uint64 {
	return zeroBytes(word&(0xe0*eachByte)) | zeroBytes(word^'"'*eachByte) | zeroBytes(word^'\\'*eachByte)
}

// appendPlaces appends each place at which text has a separator. It reports
// false, and gives up, at any other byte that JSON escapes, such as a quote.
func appendPlaces(places []int, text []byte, separator byte) (_ []int, plain bool) {
	at := 0
	for ; at+8 <= len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:])
		found := zeroBytes(word ^ eachByte*uint64(separator))
		if escapedBytes(word)&^found != 0 {
			return places, false
		}
		for ; found != 0; found &= found - 1 {
			places = append(places, at+bits.TrailingZeros64(found)/8)
		}
	}
	for ; at < len(text); at++ {
		if text[at] == separator {
			places = append(places, at)
		} else if needsEscape(text[at]) {
			return places, false
		}
	}
	return places, true
}

func needsEscape(c byte) bool { return c < ' ' || c == '"' || c == '\\' }

// countEscapes returns how many bytes of text a JSON string must escape.
func countEscapes(text []byte) (n int) {
	for ; len(text) >= 8; text = text[8:] {
		n += bits.OnesCount64(escapedBytes(binary.LittleEndian.Uint64(text)))
	}
	return n + count(text, needsEscape)
}

// shortSize is how much appendShort copies at once.
const shortSize = 32

// appendShort is append without a call, for short text that has room behind it.
func appendShort(dst, text []byte) []byte {
	if n := len(dst); len(text) <= shortSize && cap(text) >= shortSize && cap(dst)-n >= shortSize {
		from := [shortSize]byte(text[:shortSize])
		*(*[shortSize]byte)(dst[n : n+shortSize]) = from
		return dst[:n+len(text)]
	}
	return append(dst, text...)
}
