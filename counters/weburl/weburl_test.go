package weburl

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	whatwg "github.com/nlnwa/whatwg-url/url"
)

// read returns a URL's host, path and parameter c, with ~ for a missing one.
func read(url string) string {
	var parts []string
	for _, name := range []string{"host", "path", "query.c"} {
		part, _ := PartNamed(name)
		value, found, valid := part.Of([]byte(url), new([]byte))
		if !valid {
			return "invalid"
		} else if !found {
			value = []byte("~")
		}
		parts = append(parts, string(value))
	}
	return strings.Join(parts, " ")
}

func TestParts(t *testing.T) {
	for url, want := range map[string]string{
		"https://Shop.example:8443/a%20b+c?c=1+1%2B2&c=3#c=4": "shop.example /a b+c 1 1+2",
		"https://shop.example/30%-off/%41?c=50%off":           "shop.example /30%-off/A 50%off",
		"https://shop.example?c=a;d=b":                        "shop.example / a;d=b",
		"https://shop.example/#/a?c=1":                        "shop.example / ~",
		"https://shop.example/caf%E9?%63=caf%E9":              "shop.example /caf%E9 caf\uFFFD",
		" HTTPS:\\\\u:p@ss@shop.exa\tmple\\a\\..\\b\n":        "shop.example /b ~",
		"http://shop.example/a/./b/%2e%2E/.well-known?c":      "shop.example /a/.well-known ",
		"https://MÜNCHEN.example/ü":                           "xn--mnchen-3ya.example /ü ~",
		"http://0x7f.1/":                                      "127.0.0.1 / ~",
		"http://[::1]:80":                                     "::1 / ~",
		"android-app://Com.Example":                           "com.example / ~",
		"/a?c=1":                                              "~ /a 1",
		"//shop.example/a":                                    "shop.example /a ~",
		"shop.example/a?c=1":                                  "~ shop.example/a 1",
		"?c=1":                                                "~ ~ 1",
		"-":                                                   "~ - ~",
		"":                                                    "~ ~ ~",
		"mailto:a@shop.example?c=1":                           "~ ~ 1",
		"data:text/plain," + strings.Repeat("a", 1<<20):       "~ ~ ~",
		"https://" + strings.Repeat("@", 1<<20) + "a/":        "invalid",
		"https://shop example/":                               "invalid",
		"https://shop.example:65536/":                         "invalid",
		"https://":                                            "invalid",
	} {
		if got := read(url); got != want {
			t.Errorf("%.80q gives %q, want %q", url, got, want)
		}
	}
}

// readByLibrary is read with nothing but the library, on the whole URL.
func readByLibrary(url string) string {
	u, err := whatwg.Parse(url)
	if err != nil && url[0] == '/' {
		u, err = base.Parse(url)
	}
	if err != nil {
		return "invalid"
	}
	host, c := strings.Trim(u.Hostname(), "[]"), "~"
	if host == base.Hostname() {
		host = "~"
	}
	path := whatwg.NewParser().(interface{ DecodePercentEncoded(string) string }).DecodePercentEncoded(u.Pathname())
	if !utf8.ValidString(path) {
		path = u.Pathname()
	}
	// The library reads %2B as a space, so a stand-in goes through it.
	form, _ := base.Parse("?" + strings.NewReplacer("%2B", "%EE%80%80", "%2b", "%EE%80%80").Replace(u.Query()) + "#")
	if form.SearchParams().Has("c") {
		c = strings.ReplaceAll(form.SearchParams().Get("c"), "\ue000", "+")
	}
	return host + " " + path + " " + c
}

// signedLabel finds the likes of -1 in a host, which the library, unlike browsers, takes for a number.
var signedLabel = regexp.MustCompile(`[/.][-+]\d`)

func agreeWithLibrary(t *testing.T, url string) {
	if signedLabel.MatchString(url) {
		return
	}
	// How many U+FFFD stand for bad bytes is left to TestParts.
	visible := func(text string) string { return strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\uFFFD", "") }
	if got, want := read(url), readByLibrary(url); visible(got) != visible(want) {
		t.Fatalf("%q gives %q, and the library %q", url, got, want)
	}
}

func randomURL(random *rand.Rand) string {
	some := func(most int, pieces ...string) (text string) {
		for range random.IntN(most + 1) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	url := "/"
	if random.IntN(5) > 0 {
		url = []string{"https://", "http://", "https://", "http://", "HTTP://", "https:/", "http:\\\\", "//"}[random.IntN(8)]
		if random.IntN(4) == 0 {
			url += some(3, "u:p@", "xn--", "XN--", "xn--mnchen-3ya.", "ü", "ß", "。", "%41", "\t", " ", "\\", "[::1]", "^", "0x")
		}
		url += some(4, "shop", "Example", ".", ".com", "-", "_", "1", "10.0.0.1", "010", "256") + some(1, ":", ":80", ":443", ":65535", ":65536", ":0000080", ":8x", ":1:2")
	}
	url += some(6, "/", "/", "/a", "b", ".", "..", "%2e", "%2E", "%2F", "\\", "%5C", "%", "%4", "%41", "%E9", "%C3%A9", "é", "+", " ", "\t", "\n", "\x00", ";", "@", ":", "|")
	if random.IntN(2) == 0 {
		url += "?" + some(7, "c=", "&c=", "&c", "%63=", "&", "=", ";", "?", "a", "+", "%2B", "%26", "%", "%zz", "%E9", "é", " ", "\t", "\\", "'")
	}
	return url + some(1, "#", "#?c=1", " ", "")
}

func TestPartsAgreeWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const urls = 30_000
	plain := 0
	for range urls {
		url := randomURL(random)
		agreeWithLibrary(t, url)
		location, _, _ := bytes.Cut([]byte(url), []byte("?"))
		if _, _, ok := splitPlain(location); ok {
			plain++
		}
	}
	if plain < urls/10 {
		t.Errorf("only %d URLs took the fast path", plain)
	}
}

func FuzzParts(f *testing.F) {
	f.Add("https://Shop.example:80/a/../b%20?c=1+2#d")
	f.Add("/a?c=50%off")
	f.Fuzz(func(t *testing.T, url string) {
		if !utf8.ValidString(url) {
			return
		}
		if got := read(url); !utf8.ValidString(got) {
			t.Fatalf("%q gives %q", url, got)
		}
		if url == strings.TrimSpace(url) && len(url) < maxLocation && strings.Count(url, "@") <= maxAtSigns && url != "" && url[len(url)-1] > ' ' &&
			(strings.HasPrefix(url, "http://") || strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "/")) {
			agreeWithLibrary(t, url)
		}
	})
}

func TestAnOrdinaryURLDoesNotAllocate(t *testing.T) {
	url, scratch := []byte("https://www.Shop.example:8443/docs/a%20b?utm_source=mail&c=spring+sale#top"), new([]byte)
	for _, name := range []string{"host", "path", "query.c"} {
		part, _ := PartNamed(name)
		if n := testing.AllocsPerRun(100, func() { part.Of(url, scratch) }); n != 0 {
			t.Errorf("%s takes %v allocations", name, n)
		}
	}
}
