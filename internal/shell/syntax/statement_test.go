package syntax

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func parseAll(script string) (statements []Statement, err error) {
	lines := slices.Collect(strings.Lines(script))
	parser := NewParser(func(bool) (line string, err error) {
		if len(lines) == 0 {
			return "", io.EOF
		}
		line, lines = lines[0], lines[1:]
		return line, nil
	})
	for {
		statement, err := parser.Next()
		if errors.Is(err, io.EOF) {
			return statements, nil
		} else if err != nil {
			return statements, err
		}
		statements = append(statements, statement)
	}
}

// format writes statements in one plain form, which parses to the same.
func format(statements []Statement) string {
	var parts []string
	for _, statement := range statements {
		parts = append(parts, statement.Name+"("+formatValues(statement.Args)+")")
	}
	return strings.Join(parts, "; ")
}

func formatValues(values []Value) string {
	var parts []string
	for _, value := range values {
		text := value.Text
		switch value.Kind {
		case Nil:
			text = "nil"
		case String:
			text = strings.ReplaceAll(fmt.Sprintf("%+q", text), "#", `\#`)
			if strings.Contains(text, `\U`) { // which Ruby lacks
				text = `"` + strings.ReplaceAll(fmt.Sprintf(" % x", value.Text), " ", `\x`) + `"`
			}
		case List:
			text = "[" + formatValues(value.Items) + "]"
		case Hash:
			var pairs []string
			for _, pair := range value.Pairs {
				pairs = append(pairs, formatValues([]Value{pair.Key})+"=>"+formatValues([]Value{pair.Value}))
			}
			text = "{" + strings.Join(pairs, ",") + "}"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ",")
}

var validScripts = map[string]string{
	"":                                       "",
	"# nothing\n\n ; ;\n":                    "",
	"list":                                   "list()",
	"list;exit # bye":                        "list(); exit()",
	"scan't'\r\ncount('t')\r\n":              `scan("t"); count("t")`,
	"create 't','f',{NAME=>'g',TTL=>86_400}": `create("t","f",{NAME=>"g",TTL=>86400})`,
	"alter 't', NAME => 'f', METHOD: 'x'":    `alter("t",{NAME=>"f",METHOD=>"x"})`,
	"alter 't', 'delete' => 'f', {}":         `alter("t",{"delete"=>"f"},{})`,
	"scan 't', # why\n {A =>\n ['a',\n],\n}": `scan("t",{A=>["a"]})`,
	"put 't' \\\n , 'a\nb'":                  `put("t","a\nb")`,
	`x "\x00\xfF\101\n\e\"\q", '\x00\\\''`:   `x("\x00\xffA\n\x1b\"q","\\x00\\'")`,
	`x "\u00e9\u{e9}", '#{a};', "\#{"`:       `x("\u00e9\u00e9","\#{a};","\#{")`,
	"x -5, +7, 010, 0x1F, 1.50, 1e20, 2e3":   "x(-5,7,8,31,1.5,1.0e+20,2000.0)",
	"x 99999999999999999999, true, nil":      "x(99999999999999999999,true,nil)",
	"x\u00a0a.b.HConstants::FOREVER":         "x(FOREVER)",
}

func TestStatements(t *testing.T) {
	for script, want := range validScripts {
		if statements, err := parseAll(script); err != nil || format(statements) != want {
			t.Errorf("%q\n got %s, %v\nwant %s", script, format(statements), err, want)
		}
	}
}

func TestSyntaxErrorsPointAtTheirPlace(t *testing.T) {
	for script, want := range map[string]string{
		"put 't' 'r'":                  "1:9 expected a comma",
		"list\nput 'é', 'r\n\n":        "2:10 no closing '",
		"scan 't', {LIMIT 5}":          `1:18 expected "=>"`,
		"scan 't', {LIMIT => 5]":       `1:22 expected a comma or "}"`,
		"scan 't', {LIMIT => 5\n":      "1:22 ends in the middle",
		"scan 't',, 1":                 "1:10 expected a value",
		"scan ‘t’":                     "1:6 typographic quote",
		"scan('t') x":                  "1:11 the end of the statement",
		"t = get_table 't'":            "1:1 not Ruby",
		"put Bytes.toBytes(1)":         "1:5 not Ruby",
		`put "a#{i}"`:                  "1:7 not Ruby",
		`put "\xZ"`:                    "1:6 hexadecimal digits",
		`put "\ud800"`:                 "1:6 not a Unicode character",
		"put 09":                       "1:5 not a valid number",
		"x {1 => 2}":                   "1:4 a key must be",
		"'t'":                          "1:1 expected a command",
		"x " + strings.Repeat("[", 99): "1:36 limit of 32",
	} {
		_, err := parseAll(script)
		requireError(t, script, err, want)
	}
}

// requireError takes "line:column part of the message".
func requireError(t *testing.T, input string, err error, want string) {
	t.Helper()
	place, message, _ := strings.Cut(want, " ")
	fault, ok := errors.AsType[*Error](err)
	if !ok {
		t.Errorf("%.80q: got %v, want a syntax error", input, err)
	} else if got := fmt.Sprintf("%d:%d", fault.At.Line, fault.At.Column()); got != place || !strings.Contains(fault.Message, message) {
		t.Errorf("%.80q\n got %s %s\nwant %s", input, got, fault.Message, want)
	}
}

func TestErrorShowsACaret(t *testing.T) {
	_, err := parseAll("put\t'é' 'r'\n")
	if want := "syntax error: expected a comma, found \"'\"\n  put 'é' 'r'\n          ^"; err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
	if _, err = parseAll("put '" + strings.Repeat("x", 1e6) + "' ?" + strings.Repeat("y", 1e6)); len(err.Error()) > 300 {
		t.Errorf("the error of a long line has %d bytes", len(err.Error()))
	}
}

func FuzzStatements(f *testing.F) {
	for script := range validScripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		statements, err := parseAll(script)
		if fault, ok := errors.AsType[*Error](err); err != nil && (!ok || !strings.Contains(script, fault.At.Source) || !strings.HasSuffix(err.Error(), "^")) {
			t.Fatalf("%v points at nothing", err)
		}
		plain := format(statements)
		again, err := parseAll(plain)
		if err != nil && !strings.Contains(err.Error(), "limit") || err == nil && format(again) != plain {
			t.Fatalf("%s parses to %s, %v", plain, format(again), err)
		}
	})
}
