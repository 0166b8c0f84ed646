package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// codecBytes covers the tables and block buffers of a decompressor. None needs a
// window of its own, whatever the frame asks for, since the output serves as one.
const codecBytes = 512 << 10

// errNoRoom reports output that does not fit. It is kgo's error, which its decoder of old formats passes on.
var errNoRoom = kgo.ErrMaxDecompress

// decompressor decompresses into a given buffer. kgo's would allocate beyond it.
type decompressor struct {
	gzip gzip.Reader
	zstd *zstd.Decoder // has no goroutines, so it needs no Close
}

// decompress returns the part of dst that it has filled, or errNoRoom. It may write to all of dst.
func (d *decompressor) decompress(dst, src []byte, codec kgo.CompressionCodecType) (out []byte, err error) {
	empty := dst[:0:len(dst)]
	switch codec {
	case kgo.CodecLz4:
		return expandLZ4(dst, src)
	case kgo.CodecGzip:
		return d.gunzip(dst, src)
	case kgo.CodecSnappy:
		out, err = xerial.DecodeCapped(empty, src)
	case kgo.CodecZstd:
		if d.zstd == nil {
			d.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)) // only an option can fail
		}
		out, err = d.zstd.DecodeAll(src, empty)
	default:
		err = fmt.Errorf("its codec %d is unknown", codec)
	}
	if errors.Is(err, xerial.ErrDstTooSmall) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return nil, errNoRoom
	}
	return out, err
}

func (d *decompressor) gunzip(dst, src []byte) ([]byte, error) {
	source := bytes.NewReader(src)
	defer source.Reset(nil) // or an idle reader would keep a response alive
	err := d.gzip.Reset(source)
	if err != nil {
		return nil, err
	}
	size := 0
	for n := 0; err == nil; size += n {
		if size == len(dst) {
			return nil, errNoRoom
		}
		n, err = d.gzip.Read(dst[size:])
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return dst[:size], nil
}
