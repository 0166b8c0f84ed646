package files

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// nulls makes null of the JSON values that stand for a missing one.
type nulls struct {
	words   []string
	decoder jsontext.Decoder
	event   []byte
}

// apply returns the event, which is valid until the next call. What follows bad
// syntax is left as it is, for the rules to reject.
func (n *nulls) apply(event []byte) []byte {
	mayHold := func(word string) bool {
		return bytes.Contains(event, []byte(word)) || bytes.IndexByte(event, '\\') >= 0
	}
	if !slices.ContainsFunc(n.words, mayHold) {
		return event
	}
	event = bytes.TrimPrefix(event, []byte("\uFEFF"))
	d, copied := &n.decoder, 0
	d.Reset(bytes.NewBuffer(event), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for n.event = n.event[:0]; ; {
		parent, length := d.StackIndex(d.StackDepth())
		if kind := d.PeekKind(); kind == '{' || kind == '}' || kind == '[' || kind == ']' || parent == '{' && length%2 == 0 {
			if _, err := d.ReadToken(); err != nil {
				break
			}
		} else if value, err := d.ReadValue(); err != nil {
			break
		} else if end := int(d.InputOffset()); n.isNull(value) {
			n.event, copied = append(append(n.event, event[copied:end-len(value)]...), "null"...), end
		}
	}
	n.event = append(n.event, event[copied:]...)
	return n.event
}

func (n *nulls) isNull(text jsontext.Value) bool {
	if text.Kind() == '"' && bytes.IndexByte(text, '\\') >= 0 {
		text, _ = jsontext.AppendUnquote(nil, text) // the decoder has checked it
	} else if text.Kind() == '"' {
		text = text[1 : len(text)-1]
	}
	return slices.Contains(n.words, string(text))
}
