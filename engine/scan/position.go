package scan

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"counterd/base/fault"
)

// Position is the place just after a cell or, with no Column, after a whole row.
type Position struct {
	Row    string
	Column string // family:qualifier
}

// Token encodes a position for a client. It is good only for the same table and direction.
//
//	row length (4) | row | column | checksum (4), in URL-safe base64
func (p Position) Token(table string, reversed bool) string {
	body := append(binary.BigEndian.AppendUint32(nil, uint32(len(p.Row))), p.Row+p.Column...)
	return base64.RawURLEncoding.EncodeToString(append(body, checksum(body, table, reversed)...))
}

// ParseToken reads a token. An empty one gives no position.
func ParseToken(token, table string, reversed bool) (*Position, error) {
	if token == "" {
		return nil, nil
	}
	if data, err := base64.RawURLEncoding.DecodeString(token); err == nil && len(data) >= 8 {
		body, sum := data[:len(data)-4], data[len(data)-4:]
		size, text := int64(binary.BigEndian.Uint32(body)), string(body[4:])
		if bytes.Equal(sum, checksum(body, table, reversed)) && size <= int64(len(text)) {
			return &Position{Row: text[:size], Column: text[size:]}, nil
		}
	}
	return nil, fault.Invalid.Errorf("the resume token is not from a scan of table %q in this direction", table)
}

func checksum(body []byte, table string, reversed bool) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %t %s", table, reversed, body)))
}
