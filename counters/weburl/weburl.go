// Package weburl picks the host, the path or a query parameter out of a URL, as
// browsers do (https://url.spec.whatwg.org).
//
// An ordinary URL is read here, without allocating. Any other goes to a library.
package weburl

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	urlerrors "github.com/nlnwa/whatwg-url/errors"
	whatwg "github.com/nlnwa/whatwg-url/url"
	textunicode "golang.org/x/text/encoding/unicode"
)

// Part is a part of a URL.
type Part struct {
	host, path bool
	parameter  string
}

// PartNamed returns the part named host, path or query.NAME.
func PartNamed(name string) (p Part, known bool) {
	if parameter, isQuery := strings.CutPrefix(name, "query."); isQuery {
		return Part{parameter: parameter}, parameter != ""
	}
	return Part{host: name == "host", path: name == "path"}, name == "host" || name == "path"
}

// Of returns the part of a URL in UTF-8, which may be relative. The value may
// lie in url or in scratch. It is never found in a URL that is not valid.
func (p Part) Of(url []byte, scratch *[]byte) (value []byte, found, valid bool) {
	url = bytes.TrimFunc(url, func(r rune) bool { return r <= ' ' || unicode.IsSpace(r) })
	for _, ignored := range [...]byte{'\t', '\n', '\r'} {
		if bytes.IndexByte(url, ignored) >= 0 {
			url = bytes.ReplaceAll(url, []byte{ignored}, nil)
		}
	}
	// No other character changes what # and ? mean, and nothing after them is invalid.
	url, _, _ = bytes.Cut(url, []byte("#"))
	location, query, _ := bytes.Cut(url, []byte("?"))
	host, path, plain := splitPlain(location)
	if plain && p.path {
		*scratch = appendDecoded((*scratch)[:0], path, '+')
		plain = utf8.Valid(*scratch) && !bytes.Contains(*scratch, []byte("/.")) && bytes.IndexByte(path, '\\') < 0
	}
	if !plain {
		if host, path, valid = splitByLibrary(location); !valid {
			return nil, false, false
		}
		if *scratch = appendDecoded((*scratch)[:0], path, '+'); !utf8.Valid(*scratch) {
			*scratch = append((*scratch)[:0], path...)
		}
	}
	switch {
	case p.host:
		*scratch = (*scratch)[:0]
		for _, c := range host {
			*scratch = append(*scratch, byte(unicode.ToLower(rune(c)))) // a host is ASCII
		}
		return *scratch, len(host) > 0, true
	case p.path && len(path) == 0:
		return append((*scratch)[:0], '/'), len(host) > 0, true
	case p.path:
		return *scratch, true, true
	}
	value, found = parameter(query, p.parameter, scratch)
	return value, found, true
}

// splitPlain splits a location that is a path from the root, or has http or
// https, a plain host and perhaps a port.
func splitPlain(location []byte) (host, path []byte, plain bool) {
	rest, absolute := bytes.CutPrefix(location, []byte("https://"))
	if !absolute {
		rest, absolute = bytes.CutPrefix(location, []byte("http://"))
	}
	if !absolute {
		isRooted := len(rest) > 0 && rest[0] == '/' && (len(rest) == 1 || rest[1] != '/' && rest[1] != '\\')
		return nil, rest, isRooted || len(rest) == 0 || string(rest) == "-"
	}
	if at := bytes.IndexByte(rest, '/'); at >= 0 {
		rest, path = rest[:at], rest[at:]
	}
	host, port, _ := bytes.Cut(rest, []byte(":"))
	return host, path, isPlainHost(host) && len(bytes.Trim(port, "0123456789")) == 0 && (len(port) < 5 || len(port) == 5 && string(port) <= "65535")
}

// isPlainHost reports whether browsers change nothing in a host but its case.
func isPlainHost(host []byte) bool {
	for _, c := range host {
		if (c|0x20)-'a' >= 26 && c-'0' > 9 && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	last := host[bytes.LastIndexByte(host, '.')+1:]
	if len(last) > 0 && last[0]-'0' > 9 {
		return !bytes.Contains(host, []byte("n--")) && !bytes.Contains(host, []byte("N--")) // xn-- starts Punycode
	}
	_, err := netip.ParseAddr(string(host))
	return err == nil
}

// base stands for the page that a relative URL was on, whose host is unknown.
var base, _ = whatwg.Parse("https://relative.invalid/")

// These bound the library's work, which grows with the square of a user name's length and of its at signs.
const (
	maxLocation = 8 << 10
	maxAtSigns  = 32
)

// splitByLibrary splits any location. The path is escaped, and empty in the likes of mailto: and data:.
func splitByLibrary(location []byte) (host, path []byte, valid bool) {
	if len(location) > maxLocation || bytes.Count(location, []byte("@")) > maxAtSigns {
		return nil, nil, bytes.HasPrefix(location, []byte("data:"))
	}
	text := string(location) + "?" // keeps a space at its end
	u, err := whatwg.Parse(text)
	relative := err != nil && urlerrors.Type(err) == urlerrors.MissingSchemeNonRelativeURL
	if relative {
		u, err = base.Parse(text)
	}
	if err != nil || u.OpaquePath() {
		return nil, nil, err == nil
	}
	host, path = []byte(strings.Trim(u.Hostname(), "[]")), []byte(u.Pathname())
	if relative && string(host) == base.Hostname() {
		if host = nil; text[0] != '/' && text[0] != '\\' { // with no page to start from, it stays relative
			path = path[1:]
		}
	}
	return host, path, true
}

// parameter returns the first value of a name. The library is no help here: it reads %2B as a space.
func parameter(query []byte, name string, scratch *[]byte) (value []byte, found bool) {
	for pair := range bytes.SplitSeq(query, []byte("&")) {
		key, value, _ := bytes.Cut(pair, []byte("="))
		if *scratch = appendDecoded((*scratch)[:0], key, ' '); string(*scratch) != name {
			continue
		}
		if *scratch = appendDecoded((*scratch)[:0], value, ' '); utf8.Valid(*scratch) {
			return *scratch, true
		}
		value, _ = textunicode.UTF8.NewDecoder().Bytes(*scratch) // which puts in U+FFFD, and never fails
		return value, true
	}
	return nil, false
}

// appendDecoded appends text with its escapes undone and plus for each +. A % that starts no escape stays.
func appendDecoded(dst, text []byte, plus byte) []byte {
	for i := 0; i < len(text); i++ {
		c := [1]byte{text[i]}
		if c[0] == '+' {
			c[0] = plus
		} else if c[0] == '%' && i+2 < len(text) {
			if _, err := hex.Decode(c[:], text[i+1:i+3]); err == nil {
				i += 2
			}
		}
		dst = append(dst, c[0])
	}
	return dst
}
