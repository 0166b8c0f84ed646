package search

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// fieldType is how a value is indexed.
type fieldType string

const (
	typeText    fieldType = "text" // with a keyword beneath it
	typeKeyword fieldType = "keyword"
	typeLong    fieldType = "long"
	typeDouble  fieldType = "double"
	typeBoolean fieldType = "boolean"
	typeDate    fieldType = "date"
	typeObject  fieldType = "object"
)

const (
	// maxKeyword, in characters, keeps a term under Lucene's 32,766 bytes, past which a document is refused.
	maxKeyword        = 8191
	defaultFieldLimit = 1000
	// spareFields allows for versions that count their own fields towards the limit.
	spareFields = 20
	// maxFieldsPerColumn counts its family, the column itself and its keyword subfield.
	maxFieldsPerColumn = 3
)

// baseMapping is not dynamic: counterd adds each field before its first value, so
// no type is guessed, and no document is refused for one field too many.
func baseMapping(meta object) object {
	return object{"dynamic": false, "_meta": meta, "properties": object{"counterd": object{"properties": object{
		"version":  object{"type": typeLong},
		"key":      object{"type": typeKeyword, "doc_values": false},
		"overflow": typeKeyword.mapping(),
	}}}}
}

func (t fieldType) mapping() object {
	switch t {
	case typeText:
		return object{"type": t, "fields": object{"keyword": object{"type": typeKeyword, "ignore_above": 1024}}}
	case typeKeyword:
		return object{"type": t, "ignore_above": maxKeyword}
	}
	return object{"type": t}
}

// takes reports whether a field, which a user may have mapped, is meant for values of a type.
func (t fieldType) takes(value fieldType) bool {
	switch t {
	case typeLong, "integer", "short", "byte", "unsigned_long":
		return value == typeLong
	case typeDouble, "float", "half_float", "scaled_float":
		return value == typeDouble || value == typeLong
	case typeBoolean:
		return value == typeBoolean
	case typeDate, "date_nanos":
		return value == typeDate
	case typeObject:
		return false
	}
	return value == typeText || value == typeKeyword
}

// property is a node of a mapping.
type property struct {
	Type               fieldType
	Properties, Fields map[string]property
}

// fields is what an index has mapped, or is about to.
type fields struct {
	types map[string]fieldType // by dotted path
	room  int
	// unsent are the properties that must be put before the next documents.
	unsent object
}

func readFields(info *indexInfo) *fields {
	f := &fields{types: map[string]fieldType{}, unsent: object{}}
	f.read("", info.Mappings.Properties)
	f.room = info.number("index.mapping.total_fields.limit", defaultFieldLimit) - spareFields - len(f.types)
	return f
}

func (f *fields) read(prefix string, properties map[string]property) {
	for name, p := range properties {
		if f.types[prefix+name] = p.Type; p.Type == "" {
			f.types[prefix+name] = typeObject
		}
		f.read(prefix+name+".", p.Properties)
		f.read(prefix+name+".", p.Fields)
	}
}

func (f *fields) full() bool { return f != nil && f.room < maxFieldsPerColumn }

// place returns the path under which a value goes, and whether that is mapped.
// The first type to come keeps the plain path; any other gets path@type.
func (f *fields) place(path []byte, t fieldType) (_ []byte, mapped bool) {
	was, known := f.types[string(path)]
	if known && !was.takes(t) {
		path = append(append(path, '@'), t...)
		_, known = f.types[string(path)]
	}
	if known || f.full() {
		return path, known
	}
	f.add(string(path), t)
	return path, true
}

func (f *fields) add(path string, t fieldType) {
	f.types[path], f.unsent[path] = t, t.mapping()
	if f.room--; t == typeText {
		f.room--
	}
	if parent, _, nested := strings.Cut(path, "."); nested && f.types[parent] == "" {
		f.types[parent] = typeObject
		f.room--
	}
}

// appendName appends a family, a qualifier or a rollup's field as one step of a
// path. It percent-escapes the dot, which would make an object, and whatever
// else a cluster refuses or trims, or place uses. An empty name is a lone %.
func appendName(dst, name []byte) []byte {
	if len(name) == 0 {
		return append(dst, '%')
	}
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRune(name[i:])
		atEdge := i == 0 || i+size == len(name)
		if strings.ContainsRune(`.%@"\*`, r) || r == utf8.RuneError || unicode.IsControl(r) || atEdge && unicode.IsSpace(r) {
			for _, b := range name[i : i+size] {
				dst = fmt.Appendf(dst, "%%%02X", b)
			}
		} else {
			dst = append(dst, name[i:i+size]...)
		}
		i += size
	}
	return dst
}

// familyName keeps a family apart from the document's own fields, and the cluster's.
func familyName(family string) string {
	name := string(appendName(nil, []byte(family)))
	if name[0] == '_' || name == "row" || name == "rowBytes" || name == "counterd" {
		return fmt.Sprintf("%%%02X%s", name[0], name[1:])
	}
	return name
}
