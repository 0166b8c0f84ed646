package event

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// The functions here take the index of a value's first byte, and return the
// index after its last, or -1 after calling fail.

// shape caches the keys seen in one object of the events. Producers write keys in a steady
// order, so each member remembers which one followed it, and one comparison usually replaces
// parsing and looking up a key.
type shape struct {
	paths   *Paths
	start   member // its next is the first member
	members map[string]*member
}

const shortLead = 16

type member struct {
	// lead is the text between the previous value and this one: `,"type":`.
	lead string
	// words holds a lead of up to 16 bytes, and masks selects its bytes, so that it compares in
	// two loads. For a longer lead they never match.
	words, masks [2]uint64
	next         *member
	slot         int // the index in Scanner.Values plus one, or zero if the value is not wanted
	paths        *Paths
	inner        *shape
	key          string
}

func newMember(lead, key string) *member {
	m := &member{lead: lead, key: key, paths: noPaths, words: [2]uint64{1}}
	if len(lead) <= shortLead {
		m.words[0] = 0
		for i := range len(lead) {
			m.words[i/8] |= uint64(lead[i]) << (i % 8 * 8)
			m.masks[i/8] |= 0xff << (i % 8 * 8)
		}
	}
	return m
}

// maxLearned bounds the members remembered, for events that use keys as data.
const maxLearned = 4096

var noPaths = new(Paths)

func (s *Scanner) forget() {
	s.shapes, s.entered, s.learned = map[*Paths]*shape{}, nil, 0
	s.root, s.item = s.shapeOf(s.paths), newMember("", "")
}

func (s *Scanner) shapeOf(paths *Paths) *shape {
	if s.entered == nil || s.entered.paths != paths {
		if s.entered = s.shapes[paths]; s.entered == nil {
			s.entered = &shape{paths: paths}
			s.shapes[paths] = s.entered
		}
	}
	return s.entered
}

func (s *Scanner) fail(at int, wanted string) int {
	s.errorAt, s.wanted = at, wanted
	return -1
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

// plainMembers reads the members after last for as long as they come in the
// known order and hold plain strings, as nearly all do. It stops at the start of
// a member, or at the value of the one that it returns as open.
//
// It makes no calls, so that its variables stay in registers.
func plainMembers(data []byte, i int, last *member, values []Value) (next int, _ *member, open bool) {
	data = data[:len(data):len(data)]
	for {
		m := last.next
		if m == nil || i < 0 || i >= len(data)-shortLead {
			return i, last, false
		}
		lead := data[i : i+shortLead]
		if (binary.LittleEndian.Uint64(lead)&m.masks[0]^m.words[0])|(binary.LittleEndian.Uint64(lead[8:])&m.masks[1]^m.words[1]) != 0 {
			return i, last, false
		}
		if i, last = i+len(m.lead), m; data[i] != '"' {
			return i, m, true
		}
		end := i + 1
		for ; ; end += 8 {
			if end > len(data)-8 {
				return i, m, true
			}
			if stops := stopBytes(binary.LittleEndian.Uint64(data[end : end+8])); stops != 0 {
				end += bits.TrailingZeros64(stops) >> 3
				break
			}
		}
		if data[end] != '"' {
			return i, m, true
		}
		if slot := m.slot - 1; uint(slot) < uint(len(values)) {
			values[slot] = Value{from: int32(i + 1), to: int32(end), Kind: Text}
		}
		i = end + 1
	}
}

func (s *Scanner) object(i int, sh *shape, depth int) int {
	for m := &sh.start; ; {
		if i < len(s.data) && s.data[i] == '}' {
			return i + 1
		}
		var open bool
		if i, m, open = plainMembers(s.data, i, m, s.Values); !open {
			if rest, next := s.data[i:], m.next; next != nil && len(rest) > len(next.lead) && string(rest[:len(next.lead)]) == next.lead {
				i, m = i+len(next.lead), next
			} else if m, i = s.member(i, sh, m); m == nil {
				return i
			}
		}
		var v Value
		if v, i = s.value(i, m, m.slot > 0, depth); i < 0 {
			return i
		}
		if m.slot > 0 {
			s.Values[m.slot-1] = v
		}
	}
}

// member reads the lead of the member after last. At the object's end, or on an
// error, it returns nil.
func (s *Scanner) member(start int, sh *shape, last *member) (*member, int) {
	data, i := s.data, start
	first := last == &sh.start
	if first {
		i++
	}
	i = skipSpace(data, i)
	switch {
	case i < len(data) && data[i] == '}':
		return nil, i + 1
	case first:
	case i < len(data) && data[i] == ',':
		i = skipSpace(data, i+1)
	default:
		return nil, s.fail(i, "a comma or a closing brace")
	}
	if i == len(data) || data[i] != '"' {
		return nil, s.fail(i, "a quoted key")
	}
	key, i := s.quoted(i, true)
	if i < 0 {
		return nil, i
	}
	if i = skipSpace(data, i); i == len(data) || data[i] != ':' {
		return nil, s.fail(i, "a colon")
	}
	if i = skipSpace(data, i+1); i == len(data) {
		return nil, s.fail(i, "a value")
	}

	m := sh.members[string(data[start:i])]
	if m == nil {
		m = newMember(string(data[start:i]), string(s.Text(key)))
		if paths := sh.paths.children[m.key]; paths != nil {
			m.paths, m.slot = paths, paths.slot
		}
		if s.learned += 1 + len(m.lead)/64; s.learned > maxLearned {
			return m, i
		}
		if sh.members == nil {
			sh.members = map[string]*member{}
		}
		sh.members[m.lead] = m
	}
	last.next = m
	return m, i
}

// value reads the value of m. It unescapes text and lists items only if keep is set.
func (s *Scanner) value(i int, m *member, keep bool, depth int) (Value, int) {
	data := s.data
	if i = skipSpace(data, i); i == len(data) {
		return Value{}, s.fail(i, "a value")
	}
	v, end := Value{from: int32(i), Kind: Text}, 0
	switch c := data[i]; {
	case c-'0' <= 9 || c == '-':
		end = s.number(i)
	case c == '"':
		return s.quoted(i, keep)
	case c == 't':
		end = s.word(i, "true")
	case c == 'f':
		end = s.word(i, "false")
	case c == 'n':
		v.Kind, end = Null, s.word(i, "null")
	case c != '{' && c != '[':
		end = s.fail(i, "a value")
	case depth == MaxDepth:
		end = s.fail(i, fmt.Sprintf("to stay within the limit of %d levels", MaxDepth))
	case c == '[':
		return s.list(i, m, keep, depth+1)
	default:
		if m.inner == nil {
			m.inner = &shape{paths: m.paths}
		}
		v.Kind, end = Object, s.object(i, m.inner, depth+1)
	}
	v.to = int32(end)
	return v, end
}

func (s *Scanner) list(i int, m *member, keep bool, depth int) (Value, int) {
	data := s.data
	v := Value{from: int32(len(s.items)), Kind: List}
	if i = skipSpace(data, i+1); i == len(data) || data[i] != ']' {
		// Items are checked but not entered: Enter does that, one at a time.
		item := s.item
		for {
			var value Value
			itemKept := keep && i < len(data) && data[i] != '['
			if value, i = s.value(i, item, itemKept, depth); i < 0 {
				return v, i
			}
			if keep {
				if s.items = append(s.items, value); len(s.items) > MaxItems {
					return v, s.fail(i, fmt.Sprintf("to stay within the limit of %d list items", MaxItems))
				}
			}
			if i = skipSpace(data, i); i < len(data) && data[i] == ']' {
				break
			}
			if i == len(data) || data[i] != ',' {
				return v, s.fail(i, "a comma or a closing bracket")
			}
			i = skipSpace(data, i+1)
		}
		for _, slot := range m.paths.below {
			s.Values[slot] = Value{Kind: InList}
		}
	}
	v.to = int32(len(s.items))
	return v, i + 1
}

func (s *Scanner) word(i int, word string) int {
	if len(s.data)-i < len(word) || string(s.data[i:i+len(word)]) != word {
		return s.fail(i, "a value")
	}
	return i + len(word)
}

func (s *Scanner) number(i int) int {
	data := s.data
	if data[i] == '-' {
		i++
	}
	if i < len(data) && data[i] == '0' {
		i++
	} else if i = s.digits(i); i < 0 {
		return i
	}
	if i < len(data) && data[i] == '.' {
		if i = s.digits(i + 1); i < 0 {
			return i
		}
	}
	if i < len(data) && data[i]|0x20 == 'e' {
		if i++; i < len(data) && (data[i] == '+' || data[i] == '-') {
			i++
		}
		return s.digits(i)
	}
	return i
}

func (s *Scanner) digits(start int) int {
	data, i := s.data, start
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return s.fail(i, "a digit")
	}
	return i
}
