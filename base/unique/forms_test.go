package unique

import (
	"bytes"
	"slices"
	"testing"
)

// eachForm returns a set in each stored form, by the form's number.
func eachForm(t testing.TB) [][]byte {
	hashes := make([]uint64, 600)
	for i := range hashes {
		hashes[i] = hashAt(uint64(27*i), 1+i%9)
	}
	_, byteForm := reference(t, hashes)
	return [][]byte{setOf(0, 20).Encode(nil), byteForm, setOf(0, 600).Encode(nil), setOf(0, 50_000).Encode(nil)}
}

func TestStoredLayout(t *testing.T) {
	var s Set
	for i := range uint64(ExactLimit) {
		s.Add(hashAt(3, 2) + i)
	}
	s.Add(hashAt(40, 9))
	if got, want := s.Encode(nil), []byte{2, 0, 3, 3<<3 | 2, 31 << 3, 6<<3 | 7, 0, 1, 0, 40, 9}; !bytes.Equal(got, want) {
		t.Errorf("the sparse form is %v, want %v", got, want)
	}
	for index := range uint64(registerCount) {
		s.Add(hashAt(index, 4))
	}
	s.Add(hashAt(8192+40, 20))
	want := slices.Concat([]byte{3, 4}, make([]byte, 8192), []byte{0, 1, 0x20, 40, 20})
	if want[2+40] = 15<<4 | 5; !bytes.Equal(s.Encode(nil), want) {
		t.Error("the nibble form has changed")
	}
}

func TestStoredSizes(t *testing.T) {
	for members, most := range map[int]int{513: 850, 2000: 2100, 5000: 4600, 20_000: 8250, 300_000: 8250} {
		if size := len(setOf(0, members).Encode(nil)); size > most {
			t.Errorf("%d members take %d bytes, want at most %d", members, size, most)
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	forms := eachForm(t)
	with := func(form, at int, b byte) []byte {
		changed := slices.Clone(forms[form])
		changed[at] = b
		return changed
	}
	damaged := [][]byte{
		nil, {4},
		slices.Concat(forms[formHashes], forms[formHashes][1:]),
		with(formBytes, 2, precision+1), with(formBytes, 100, maxRank+1), with(formBytes, 100, 0xff),
		with(formNibbles, 1, maxBase+1),
		slices.Concat([]byte{formSparse, 3, 0}, bytes.Repeat([]byte{0xff}, 3<<8), []byte{0, 0}),
		{formSparse, 0, 0, 0, 1, 0x40, 0, 9},
		{formSparse, 0, 0, 0, 1, 0, 0, maxRank + 1},
	}
	for _, form := range forms {
		damaged = append(damaged, form[:2], form[:len(form)-1], form[:len(form)-3], slices.Concat(form, []byte{0}))
	}
	for i, encoded := range damaged {
		if _, _, err := Count(encoded); err == nil || new(Set).Merge(encoded) == nil {
			t.Errorf("case %d was accepted", i)
		}
	}
}

func FuzzMerge(f *testing.F) {
	for _, form := range eachForm(f) {
		f.Add(form)
	}
	f.Add([]byte{formSparse, 0, 1, 9, 0, 1, 0, 40, 9})
	held := setOf(0, ExactLimit-5).Encode(nil)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var s Set
		mergeErr := s.Merge(encoded)
		n, _, err := Count(encoded)
		if merged, _ := s.Count(); (err == nil) != (mergeErr == nil) || err == nil && n != merged {
			t.Fatalf("Count gave %d, %v, but Merge %d, %v", n, err, merged, mergeErr)
		}
		// Even after an error, the set must be sound.
		mustMerge(t, &s, held)
		want, _ := s.Count()
		if n, _, err := Count(s.Encode(nil)); n != want || err != nil {
			t.Fatalf("a set of %d reads back as %d, %v", want, n, err)
		}
	})
}
