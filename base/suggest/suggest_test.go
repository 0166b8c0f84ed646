package suggest

import (
	"strings"
	"testing"
)

func TestHint(t *testing.T) {
	keys := []string{"stream", "by", "every", "zone", "counters"}
	for _, c := range []struct {
		word  string
		valid []string
		want  string
	}{
		{"steram", keys, `did you mean "stream"?`},
		{"counter", keys, `did you mean "counters"?`},
		{"BY", keys, `did you mean "by"?`},
		{"xy", []string{"id", "on"}, "valid: id, on"},
		{"partition", keys, "valid: stream, by, every, zone, counters"},
		{"c", []string{"ca", "c"}, `did you mean "c"?`},
		{"x", nil, "there are none"},
		{"zzz", strings.Split("abcdefghijklmnopqrstuv", ""), "valid: a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, and 2 more"},
	} {
		if got := Hint(c.word, c.valid); got != c.want {
			t.Errorf("Hint(%q) = %s, want %s", c.word, got, c.want)
		}
	}
}
