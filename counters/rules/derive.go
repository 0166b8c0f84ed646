package rules

import (
	"bytes"
	"regexp"

	"counterd/base/suggest"
	"counterd/counters/event"
	"counterd/counters/weburl"
)

// derivation is a compiled [FieldDef].
type derivation struct {
	FieldDef
	slot  int
	from  []int
	url   weburl.Part
	regex *regexp.Regexp
}

// deriveScratch is space that one derivation after another uses.
type deriveScratch struct {
	pieces []event.Value
	text   []byte
}

func newDerivation(def FieldDef, path []string) (d *derivation, err error) {
	d = &derivation{FieldDef: def}
	if len(def.From) == 0 {
		return nil, ErrorAt(path, "needs from: the field or fields to derive it from")
	}
	var known bool
	if d.url, known = weburl.PartNamed(def.URL); def.URL != "" && !known {
		return nil, ErrorAt(Under(path, "url"), "unknown part %q; %s", def.URL, suggest.Hint(def.URL, []string{"host", "path", "query.NAME"}))
	}
	if def.Regex != "" {
		if d.regex, err = regexp.Compile(def.Regex); err != nil {
			return nil, ErrorAt(Under(path, "regex"), "%v", err)
		}
		if d.regex.NumSubexp() == 0 {
			return nil, ErrorAt(Under(path, "regex"), "needs a group in parentheses: the part to keep")
		}
	}
	return d, nil
}

// derive works out the field.
func (d *derivation) derive(s *event.Scanner, scratch *deriveScratch) event.Value {
	var source event.Value
	for _, slot := range d.from {
		// If none has a value, "" says more than null, and null more than an absent field.
		if v := s.Values[slot]; !v.Missing() && !v.Empty() {
			source = v
			break
		} else if v.Kind > source.Kind {
			source = v
		}
	}
	if source.Missing() || d.URL == "" && d.Split == "" && d.regex == nil && !d.Lower {
		return source
	}
	items := []event.Value{source}
	if source.Kind == event.List {
		items = s.Items(source)
	}
	scratch.pieces = scratch.pieces[:0]
	for _, item := range items {
		switch {
		case item.Missing():
		case item.Kind == event.List: // inside another
			return event.Value{Kind: event.Invalid}
		case item.Kind != event.Text:
			return item
		case !d.cut(s, s.Text(item), scratch):
			return event.Value{Kind: event.Invalid}
		}
	}
	switch {
	case source.Kind == event.List || d.Split != "":
		return s.NewList(scratch.pieces)
	case len(scratch.pieces) == 0:
		return event.Value{Kind: event.Null}
	}
	return scratch.pieces[0]
}

// cut adds the pieces that one text gives, and reports whether it could be read.
func (d *derivation) cut(s *event.Scanner, text []byte, scratch *deriveScratch) bool {
	pieces := &scratch.pieces
	if d.URL != "" {
		var found, valid bool
		if text, found, valid = d.url.Of(text, &scratch.text); !found {
			return valid
		}
	}
	keep := func(piece []byte) bool {
		if d.Split != "" && len(piece) == 0 {
			return true
		}
		if d.regex != nil {
			match := d.regex.FindSubmatchIndex(piece)
			if match == nil || match[2] < 0 {
				return true
			}
			piece = piece[match[2]:match[3]]
		}
		if d.Lower {
			piece = bytes.ToLower(piece)
		}
		*pieces = append(*pieces, s.NewText(piece))
		return len(*pieces) <= event.MaxItems
	}
	switch d.Split {
	case "":
		keep(text)
	case "whitespace":
		bytes.FieldsSeq(text)(keep)
	default:
		bytes.SplitSeq(text, []byte(d.Split))(keep)
	}
	return len(*pieces) <= event.MaxItems
}
