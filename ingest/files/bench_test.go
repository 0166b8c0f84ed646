package files

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"counterd/counters/rules"
)

// BenchmarkCSV reads a log that is too large to be surveyed whole first.
func BenchmarkCSV(b *testing.B) {
	const rows = 400_000
	for name, quote := range map[string]string{"plain": "", "quoted": `"`} {
		b.Run(name, func(b *testing.B) {
			var text strings.Builder
			text.WriteString("id,type,time,campaign,country,user,cost\n")
			for i := range rows {
				row := fmt.Sprintf("e%d,click,2026-12-01T05:%02d:00Z,c%d,US,u%d,0.%04d", i, i%60, i%2000, i*7, i%9973)
				text.WriteString(quote + strings.ReplaceAll(row, ",", quote+","+quote) + quote + "\n")
			}
			in := saved(b, "log.csv", text.String())
			options := Options{Fields: []rules.Input{{Name: "campaign"}, {Name: "cost", Number: true}, {Name: "country"}, {Name: "time"}, {Name: "type"}}}
			var chunk Chunk
			for b.Loop() {
				f, err := Open(b.Context(), in, options)
				for err == nil {
					err = f.Next(&chunk, func() int64 { return 1 })
				}
				if f.Close(); !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
