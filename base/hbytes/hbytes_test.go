package hbytes

import (
	"bytes"
	"fmt"
	"testing"
)

func TestEscape(t *testing.T) {
	if got, want := Escape(AppendInt(nil, 65)), `\x00\x00\x00\x00\x00\x00\x00A`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := Escape(" ~\\\x7fé"), ` ~\x5C\x7F\xC3\xA9`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var all []byte
	for c := range 256 {
		all = append(all, byte(c))
	}
	if back, err := Unescape(Escape(all)); err != nil || !bytes.Equal(back, all) {
		t.Errorf("round trip gave %q, %v", back, err)
	}
	for _, bad := range []string{`\`, `a\n`, `\x4`, `\xZZ`} {
		if _, err := Unescape(bad); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestDecimal(t *testing.T) {
	for decimal, want := range map[string]string{
		"1.50":  "00 00 00 02 00 96",
		"0":     "00 00 00 00 00",
		"127":   "00 00 00 00 7F",
		"-128":  "00 00 00 00 80",
		"-1.29": "00 00 00 02 FF 7F",
		"-0.01": "00 00 00 02 FF",
		"12E+3": "FF FF FF FD 0C",
	} {
		data := AppendDecimal(nil, decimal)
		if got := fmt.Sprintf("% X", data); got != want {
			t.Errorf("%s is %s, want %s", decimal, got, want)
		}
		if back, err := Decimal(data); back != decimal {
			t.Errorf("%s came back as %s, %v", decimal, back, err)
		}
	}
}
