package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

func jsonLines(t *text) parser {
	return func(r *record) error {
		err := t.line(r)
		r.notEvent = len(r.raw) > 0 && (r.raw[0] == '#' || r.raw[0] == '/')
		if err == nil && r.open && len(r.raw) > 0 && !wholeValues(r.raw) {
			r.fault = "the last line is not whole JSON and has no line end; if the file is still being written, a later import counts it"
		}
		return err
	}
}

func wholeValues(line []byte) bool {
	for decoder := json.NewDecoder(bytes.NewReader(line)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

func textLines(t *text) parser {
	var event []byte
	return func(r *record) error {
		err := t.line(r)
		if err == nil && r.fault == "" {
			event = append(appendString(append(event[:0], `{"`+TextField+`":`...), r.raw), '}')
			r.event = event
		}
		return err
	}
}

// appendString appends text as a JSON string. Unlike encoding/json it keeps
// bytes that are not UTF-8, so that the rules reject them rather than count U+FFFD.
func appendString(dst, text []byte) []byte {
	return append(appendEscaped(append(dst, '"'), text), '"')
}

func appendEscaped(dst, text []byte) []byte {
	plain := 0
	for i, c := range text {
		if needsEscape(c) {
			const hex = "0123456789abcdef"
			if dst, plain = append(dst, text[plain:i]...), i+1; c < ' ' {
				dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
			} else {
				dst = append(dst, '\\', c)
			}
		}
	}
	return append(dst, text[plain:]...)
}

// jsonValues reads the items of arrays, or values that follow one another. They
// may share a line, so they are numbered. Bad syntax ends the file: nothing says
// where the next item starts.
func jsonValues(t *text, arrays bool) parser {
	limited := &io.LimitedReader{R: t}
	decoder := json.NewDecoder(limited)
	var value json.RawMessage
	var compact bytes.Buffer
	var items int64
	inside := false
	read := func() error {
		for arrays && (!inside || !decoder.More()) {
			bracket, err := decoder.Token()
			switch {
			case inside && errors.Is(err, io.EOF):
				return io.ErrUnexpectedEOF
			case err != nil:
				return err
			case !inside && bracket != json.Delim('['):
				return errors.New("something other than an array follows the array")
			}
			inside = !inside
		}
		err := decoder.Decode(&value)
		if inside && errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	return func(r *record) error {
		limited.N = MaxRecordSize
		switch err := read(); {
		case err == nil:
		case limited.N == 0:
			return fmt.Errorf("item %d: %s", items+1, tooLarge)
		case errors.Is(err, io.EOF):
			return io.EOF
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("the JSON is cut short after item %d", items)
		default:
			return fmt.Errorf("item %d, after byte %d: %w", items+1, decoder.InputOffset(), err)
		}
		items++
		compact.Reset()
		err := json.Compact(&compact, value)
		*r = record{raw: compact.Bytes(), event: compact.Bytes(), number: items}
		return err
	}
}
