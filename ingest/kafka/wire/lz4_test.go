package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"
)

func lz4Frame(t testing.TB, content []byte, options ...lz4.Option) []byte {
	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	if err := w.Apply(append([]lz4.Option{lz4.BlockSizeOption(lz4.Block64Kb)}, options...)...); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write(content); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return frame.Bytes()
}

func TestExpandLZ4(t *testing.T) {
	noise := make([]byte, 150<<10) // stored as it is
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, content := range [][]byte{bytes.Repeat([]byte("click "), 50_000), noise} {
		half := len(content) / 2
		for name, frame := range map[string][]byte{
			"no checksum":     lz4Frame(t, content, lz4.ChecksumOption(false)),
			"a checksum":      lz4Frame(t, content),
			"block checksums": lz4Frame(t, content, lz4.BlockChecksumOption(true)),
			"a content size":  lz4Frame(t, content, lz4.SizeOption(uint64(len(content)))),
			"two frames":      slices.Concat(lz4Frame(t, content[:half]), lz4Frame(t, content[half:])),
		} {
			if got, err := expandLZ4(make([]byte, len(content)), frame); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%s: expanded %d of %d bytes, %v", name, len(got), len(content), err)
			}
			if _, err := expandLZ4(make([]byte, len(content)-1), frame); !errors.Is(err, errNoRoom) {
				t.Errorf("%s, with too little room: %v", name, err)
			}
			for cut := 1; cut <= 20; cut++ {
				if _, err := expandLZ4(make([]byte, 1<<20), frame[:len(frame)-cut]); err == nil || errors.Is(err, errNoRoom) {
					t.Errorf("%s, less %d bytes: %v", name, cut, err)
				}
			}
		}
	}
	if got, err := expandLZ4(make([]byte, 100), []byte(linkedBlocks)); err != nil || string(got) != "abcdabcdabcd12345" {
		t.Errorf("linked blocks: %q, %v", got, err)
	}
}

// linkedBlocks is a frame whose second block copies from its first.
const linkedBlocks = "\x04\x22\x4d\x18\x40\x40\xc0" + "\x04\x00\x00\x80abcd" + "\x09\x00\x00\x00\x04\x04\x00\x5012345" + "\x00\x00\x00\x00"

func FuzzExpandLZ4(f *testing.F) {
	f.Add(lz4Frame(f, bytes.Repeat([]byte("click "), 20), lz4.ChecksumOption(false)))
	f.Add([]byte(linkedBlocks))
	dst := make([]byte, 64<<10)
	f.Fuzz(func(t *testing.T, frame []byte) {
		if got, err := expandLZ4(dst, frame); err == nil {
			if want, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame))); err == nil && !bytes.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

// BenchmarkLZ4 shows what expandLZ4 buys over the library's frame reader. Java's
// producer writes blocks of 64 KiB with no checksum, and Go's of 4 MiB with one.
func BenchmarkLZ4(b *testing.B) {
	events := []byte(strings.Join(adEvents(), ""))
	dst := make([]byte, 2*len(events))
	for _, producer := range []struct {
		name    string
		size    int
		options []lz4.Option
	}{
		{"java-16KB", 16 << 10, []lz4.Option{lz4.ChecksumOption(false)}},
		{"java-800KB", len(events), []lz4.Option{lz4.ChecksumOption(false)}},
		{"go-800KB", len(events), []lz4.Option{lz4.BlockSizeOption(lz4.Block4Mb)}},
	} {
		frame := lz4Frame(b, events[:producer.size], producer.options...)
		b.Run(producer.name+"/ours", func(b *testing.B) {
			b.SetBytes(int64(producer.size))
			for b.Loop() {
				if got, err := expandLZ4(dst, frame); err != nil || len(got) != producer.size {
					b.Fatal(len(got))
				}
			}
		})
		b.Run(producer.name+"/library", func(b *testing.B) {
			b.SetBytes(int64(producer.size))
			source, reader := new(bytes.Reader), lz4.NewReader(nil)
			for b.Loop() {
				source.Reset(frame)
				reader.Reset(source)
				if n, _ := io.ReadFull(reader, dst); n != producer.size {
					b.Fatal(n)
				}
			}
		})
	}
}
