package engine

import (
	"encoding/binary"
	"slices"
)

// keyRank stands for a key while keys are sorted. Most differ within 16 bytes,
// which compare as two numbers, without a look at memory elsewhere.
// BenchmarkKeySort sets it against sorting the keys themselves.
type keyRank struct {
	first, second uint64
	index         int32
}

func rankOf[T string | []byte](key T, index int) keyRank {
	var head [16]byte
	copy(head[:], key)
	return keyRank{binary.BigEndian.Uint64(head[:]), binary.BigEndian.Uint64(head[8:]), int32(index)}
}

// sortRanks orders keys. compare is asked about those that begin alike.
func sortRanks(ranks []keyRank, compare func(i, j int32) int) {
	slices.SortFunc(ranks, func(a, b keyRank) int {
		switch {
		case a.first == b.first && a.second == b.second:
			return compare(a.index, b.index)
		case a.first < b.first || a.first == b.first && a.second < b.second:
			return -1
		}
		return 1
	})
}
