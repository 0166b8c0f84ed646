package unique

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axiomhq/hyperloglog"
)

// reference returns the count of some hashes, and their encoding as a list or in the byte form.
func reference(t testing.TB, hashes []uint64) (n int64, encoded []byte) {
	members := slices.Compact(slices.Sorted(slices.Values(hashes)))
	if len(members) <= ExactLimit {
		encoded = []byte{formHashes}
		for _, hash := range members {
			encoded = binary.BigEndian.AppendUint64(encoded, hash)
		}
		return int64(len(members)), encoded
	}
	sketch := hyperloglog.NewNoSparse()
	for _, hash := range members {
		sketch.InsertHash(hash)
	}
	encoded, err := sketch.AppendBinary([]byte{formBytes})
	if err != nil {
		t.Fatal(err)
	}
	return max(int64(sketch.Estimate()), ExactLimit+1), encoded
}

func hashAt(index uint64, rank int) uint64 {
	return index<<(64-precision) | 1<<(64-precision)>>rank
}

// randomHashes favours sizes at which the form changes, and hashes that chance would seldom give.
func randomHashes(rng *rand.Rand) []uint64 {
	sizes := []int{rng.IntN(20), rng.IntN(ExactLimit), ExactLimit - 2 + rng.IntN(4), 6100 + rng.IntN(100), int(math.Exp(6 + 5*rng.Float64()))}
	hashes := make([]uint64, sizes[rng.IntN(len(sizes))])
	style, floor := rng.IntN(10), 1+rng.IntN(40)
	for i := range hashes {
		switch hashes[i] = rng.Uint64(); style {
		case 0: // all in the table's first slot
			hashes[i] >>= 12
		case 1: // all in its last
			hashes[i] |= 0xfff << 52
		case 2:
			hashes[i] = hashAt(rng.Uint64N(registerCount), 1+rng.IntN(maxRank))
		}
	}
	if style == 3 { // as if from a vast set
		for index := range uint64(registerCount) {
			hashes = append(hashes, hashAt(index, min(floor+int(rng.ExpFloat64()*2), maxRank)))
		}
	}
	if rng.IntN(4) == 0 {
		hashes = append(hashes, 0)
	}
	hashes = append(hashes, hashes[:len(hashes)/4]...)
	rng.Shuffle(len(hashes), func(i, j int) { hashes[i], hashes[j] = hashes[j], hashes[i] })
	return hashes
}

func setOfHashes(hashes []uint64) *Set {
	s := new(Set)
	for _, hash := range hashes {
		s.Add(hash)
	}
	return s
}

func TestAnyRouteGivesTheReferenceCount(t *testing.T) {
	var reused Set
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 0))
		hashes := randomHashes(rng)
		want, referenceForm := reference(t, hashes)

		if reused.Reset(); rng.IntN(3) == 0 {
			reused = Set{}
		}
		for rest := hashes; len(rest) > 0; {
			part := rest[:1+rng.IntN(len(rest))]
			switch rest = rest[len(part):]; rng.IntN(5) {
			case 0:
				for _, hash := range part {
					reused.Add(hash)
				}
			case 1:
				reused.Union(setOfHashes(part))
				reused.Union(&reused)
			case 2:
				_, encoded := reference(t, part)
				mustMerge(t, &reused, encoded)
			default:
				mustMerge(t, &reused, setOfHashes(part).Encode(nil))
			}
			if rng.IntN(3) == 0 {
				reused.Count()
			}
		}

		direct := setOfHashes(hashes)
		encoded := direct.Encode(nil)
		if !bytes.Equal(reused.Encode([]byte("x"))[1:], encoded) {
			t.Fatalf("seed %d: the encoding depends on the route", seed)
		}
		var upgraded Set
		if mustMerge(t, &upgraded, referenceForm); !bytes.Equal(upgraded.Encode(nil), encoded) {
			t.Fatalf("seed %d: the old form is not encoded as its members are", seed)
		}
		var decoded Set
		mustMerge(t, &decoded, encoded)
		sketched := referenceForm[0] == formBytes
		if sketched && !bytes.Equal(decoded.data, referenceForm[1+len(bytesHeader):]) || !sketched && !bytes.Equal(encoded, referenceForm) {
			t.Fatalf("seed %d: form %d does not hold what the reference does", seed, encoded[0])
		}
		for _, s := range []*Set{direct, &reused, &decoded} {
			if n, estimated := s.Count(); n != want || estimated != sketched {
				t.Fatalf("seed %d: got %d, estimated %v; want %d", seed, n, estimated, want)
			}
		}
		for _, form := range [][]byte{encoded, referenceForm} {
			if n, estimated, err := Count(form); n != want || estimated != sketched || err != nil {
				t.Fatalf("seed %d, form %d: got %d, estimated %v, %v; want %d", seed, form[0], n, estimated, err, want)
			}
		}
	}
}
