package event

import "errors"

// A record that is an array of objects holds one event in each. Between two of them, the rest
// of the record starts at the comma, so the usual record of one event pays nothing for arrays.

var errArrayCut = errors.New("the array of events is cut short, or its brackets or quotes do not match")

// itemEnd returns the index of the comma or bracket after the item that follows
// data[0], or -1. It heeds only quotes and nesting, so that it can pass a broken item.
func itemEnd(data []byte) int {
	depth := 0
	for i := 1; i < len(data); i++ {
		switch c := data[i]; c {
		case '"':
			for i = plainEnd(data, i+1); i < len(data) && data[i] != '"'; i = plainEnd(data, i+1) {
				if data[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',':
			if depth == 0 && c == '}' {
				return -1
			} else if depth == 0 {
				return i
			} else if c != ',' {
				depth--
			}
		}
	}
	return -1
}

// holdsObject reports whether the array that data starts with has an object
// among its items. Other text in brackets, such as a log's line, is one reject.
func holdsObject(data []byte) bool {
	for {
		if i := skipSpace(data, 1); i < len(data) && data[i] == '{' {
			return true
		}
		end := itemEnd(data)
		if end < 0 || data[end] == ']' {
			return false
		}
		data = data[end:]
	}
}

func skipEmptyArrays(data []byte) []byte {
	for len(data) > 0 && data[0] == '[' {
		end := skipSpace(data, 1)
		if end == len(data) || data[end] != ']' {
			break
		}
		data = data[skipSpace(data, end+1):]
	}
	return data
}

// nextItem reads the event after the bracket or comma that data starts with.
func (s *Scanner) nextItem(data []byte) (text, rest []byte, err error) {
	if !s.inArray {
		s.Arrays++
	}
	s.ArrayItems++
	end := itemEnd(data)
	if end < 0 {
		return data, nil, errArrayCut
	}
	text, rest = data[skipSpace(data, 1):end], data[end:]
	if next := skipSpace(rest, 1); rest[0] == ',' && next < len(rest) && rest[next] == ']' { // a trailing comma
		rest = rest[next:]
	}
	if s.inArray = rest[0] == ','; !s.inArray {
		rest = skipEmptyArrays(rest[skipSpace(rest, 1):])
	}
	if s.data = text; len(text) == 0 || text[0] != '{' {
		end = s.fail(0, "a JSON object")
	} else if end = s.object(0, s.root, 1); end > 0 && skipSpace(text, end) < len(text) {
		end = s.fail(skipSpace(text, end), "a comma or a closing bracket")
	}
	if end < 0 {
		return text, rest, s.syntaxError()
	}
	return text[:end], rest, nil
}
