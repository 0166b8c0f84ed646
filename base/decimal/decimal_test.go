package decimal

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) Number {
	t.Helper()
	n, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return n
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "-0.0": "0", "0.3300": "0.33", "+5": "5", ".5": "0.5", "5.": "5", "1e-2": "0.01", "12E3": "12000",
		"-1000000000000000": "-1000000000000000", "0e999999999999": "0", "1e-999": "0",
		"0.0000000000005": "0", "0.0000000000015": "0.000000000002", "0.00000000000050001": "0.000000000001",
		"0.9999999999999": "1", "0.17336500000000002": "0.173365",
	} {
		if got := mustParse(t, text).String(); got != want {
			t.Errorf("%s reads as %s, want %s", text, got, want)
		}
	}
	for text, want := range map[string]error{
		"": ErrSyntax, "-": ErrSyntax, ".": ErrSyntax, "NaN": ErrSyntax, "1,5": ErrSyntax, "1.2.3": ErrSyntax, "1e": ErrSyntax, "true": ErrSyntax,
		"1e16": ErrRange, "1e999": ErrRange, "1000000000000000.000000000001": ErrRange,
	} {
		if _, err := Parse([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%q gives %v, want %v", text, err, want)
		}
	}
}

func TestAddReportsOverflow(t *testing.T) {
	largest := Number{math.MaxInt64, math.MaxUint64}
	if got := largest.String(); got != "170141183460469231731687303.715884105727" {
		t.Errorf("the largest number prints as %s", got)
	}
	if _, ok := largest.Add(Number{Lo: 1}); ok {
		t.Error("the largest number plus one fits")
	}
	if sum, ok := largest.Add(largest.negated()); !ok || sum != (Number{}) {
		t.Errorf("x + -x = %v, %v", sum, ok)
	}
}

func TestDivide(t *testing.T) {
	for _, c := range [][3]string{{"1", "3", "0.333333333333"}, {"-2", "3", "-0.666666666667"}, {"-1", "-8", "0.125"},
		{"0.000000000001", "2", "0"}, {"0.000000000003", "2", "0.000000000002"}} {
		if got, ok := mustParse(t, c[0]).Divide(mustParse(t, c[1])); !ok || got.String() != c[2] {
			t.Errorf("%s / %s = %v, want %s", c[0], c[1], got, c[2])
		}
	}
	if _, ok := FromInt(1).Divide(Number{}); ok {
		t.Error("1 / 0 has a value")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0.33", "-12.5e3", "999999999999999.9999999999995", "1e-13", "x"} {
		f.Add(seed)
	}
	syntax := regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)(?:[eE][-+]?(\d+))?$`)
	f.Fuzz(func(t *testing.T, text string) {
		n, err := Parse([]byte(text))
		match := syntax.FindStringSubmatch(text)
		if (match == nil) != errors.Is(err, ErrSyntax) {
			t.Fatalf("%q gives %v", text, err)
		}
		if match == nil || len(match[2]) > 3 {
			return
		}
		exact, _ := new(big.Rat).SetString(strings.TrimPrefix(text, "+"))
		if err != nil {
			if exact.Abs(exact).Cmp(big.NewRat(1e15, 1)) <= 0 {
				t.Fatalf("%q gives %v", text, err)
			}
			return
		}
		got, _ := new(big.Rat).SetString(n.String())
		if miss := got.Sub(got, exact); miss.Abs(miss).Cmp(big.NewRat(1, 2*unit)) > 0 {
			t.Fatalf("%q reads as %v", text, n)
		}
	})
}
