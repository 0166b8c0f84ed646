package codec_test

import (
	"strings"
	"testing"

	"counterd/api/codec"
	pb "counterd/api/counterd/v1"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestDeepNestingIsRefused(t *testing.T) {
	const depth, filterField, allField = 100_000, 11, 1
	sizes := make([]int, depth)
	for i := depth - 2; i >= 0; i-- {
		sizes[i] = 1 + protowire.SizeBytes(sizes[i+1])
	}
	var data []byte
	field := protowire.Number(filterField)
	for _, size := range sizes {
		data = protowire.AppendVarint(protowire.AppendTag(data, field, protowire.BytesType), uint64(size))
		field = allField
	}
	err := codec.Proto{}.Decode(t.Context(), data, &pb.ScanRequest{})
	if err == nil || !strings.Contains(err.Error(), "nest at most") {
		t.Fatalf("got %v, want an error about depth", err)
	}
}
