package workload

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"strconv"
	"time"
)

// AppendJSON appends event number i as one JSON object, with no newline.
func (w *Workload) AppendJSON(b []byte, i int) []byte {
	e := w.Event(i)
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], e.ID[0])
	binary.BigEndian.PutUint64(id[8:], e.ID[1])
	b = hex.AppendEncode(append(b, `{"id":"`...), id[:])
	b = append(append(b, `","type":"`...), Types[e.Type]...)
	b = appendTime(append(b, `","time":"`...), e.Time)

	between := &flatText
	if w.Nested {
		between = &nestedText
	}
	for n, field := range [...]Field{Campaign, Ad, Page, User, Country, Device} {
		b = append(b, between[n]...)
		if field == Page && w.Escaped {
			// Two encodings of one text, which must land in one group.
			b = strconv.AppendUint(append(b, escapedPage[e.User%2]...), uint64(e.Page), 10)
		} else {
			b = w.appendValue(b, field, e.Value(field))
		}
	}
	b = append(b, between[6]...)
	cost := e.Cost
	b = append(b, '0', '.', digit(cost/1000), digit(cost/100), digit(cost/10), digit(cost))
	return append(b, between[7]...)
}

// WriteLines writes all of the workload's events as JSON Lines.
func (w *Workload) WriteLines(out io.Writer) (err error) {
	var line []byte
	for i := 0; i < w.Events && err == nil; i++ {
		line = append(w.AppendJSON(line[:0], i), '\n')
		_, err = out.Write(line)
	}
	return err
}

// WriteFile makes a file, and syncs it so that no writing goes on during a measurement.
func WriteFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	return errors.Join(write(out), out.Flush(), file.Sync(), file.Close())
}

func digit(n uint32) byte { return '0' + byte(n%10) }

// appendTime writes RFC 3339 with milliseconds, on the time package's fast path.
func appendTime(b []byte, unixMilli int64) []byte {
	b = time.UnixMilli(unixMilli).UTC().AppendFormat(b, time.RFC3339)
	milli := uint32(unixMilli % 1000)
	return append(b[:len(b)-1], '.', digit(milli/100), digit(milli/10), digit(milli), 'Z')
}

// The text before campaign, ad, page, user, country, device and cost, and after cost.
var (
	flatText = [8]string{
		`","campaign":"`, `","ad":"`, `","page":"`, `","user":"`, `","country":"`, `","device":"`, `","cost":`, `}`,
	}
	nestedText = [8]string{
		`","version":3,"sampled":false,"creative":{"format":"banner","size":{"width":300,"height":250},"campaign":"`,
		`","labels":["retail","seasonal","brand-safe"],"id":"`,
		`"},"context":{"library":{"name":"analytics.js","version":"4.1.0"},"locale":"en-US","page":{` +
			`"title":"Winter boots, coats and gloves for all the family","referrer":` +
			`"https://search.example/results?q=winter+boots&source=suggest&page=2","path":"`,
		`"},"user":{"consent":{"analytics":true,"ads":true,"updated":null},"segments":[12,407,1093,2210,5871],"id":"`,
		`"},"geo":{"latitude":48.1372,"longitude":11.5756,"accuracy":2.5e3,"country":"`,
		`"},"device":{"agent":"Mozilla/5.0 (Linux; Android 15; K) AppleWebKit/537.36 (KHTML, like Gecko) ` +
			`Chrome/140.0.0.0 Mobile Safari/537.36","screen":{"width":1080,"height":2400,"density":2.625},"type":"`,
		`"}},"auction":{"bids":[{"seat":"north","price":0.21,"won":false},{"seat":"south","price":0.18,"won":false}],` +
			`"currency":"USD","cost":`,
		`}}`,
	}
)

// escapedPageText starts the pages of an Escaped workload, and escapedPage encodes it in JSON.
const escapedPageText = `/café/"東京" 100%😀/`

var escapedPage = [2]string{
	`/café/\"東京\" 100%😀/`,
	`\/caf\u00e9\/\"\u6771\u4eac\" 100%\ud83d\ude00\/`,
}
