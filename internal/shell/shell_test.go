package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"

	pb "counterd/api/counterd/v1"
	"counterd/engine/enginetest"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

func startServer(t *testing.T) *servertest.Server {
	t.Helper()
	return servertest.Start(t, "", func(o *server.Options) {
		o.TuneEngine = enginetest.StoppedAt(time.UnixMilli(1587686400000)).Tune
	})
}

var took = regexp.MustCompile(`(?m)^Took \d+\.\d{4} seconds\n`)

// transcript runs a script in a new shell, as a new process would.
func transcript(t *testing.T, s *servertest.Server, script string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := New(s.Client, &out).RunScript(t.Context(), strings.NewReader(script))
	return took.ReplaceAllString(out.String(), "Took T seconds\n"), err
}

// TestStories runs the files in testdata. Their directives:
//
//	script   the input as one script, with all that it prints
//	each     each line as a script of its own, without blank lines, times and usage hints
//	put      a PutRequest in JSON
//	restart  the server
func TestStories(t *testing.T) {
	noise := regexp.MustCompile(`(?m)^(Took T seconds|For usage try .*|)\n`)
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := startServer(t)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) (result string) {
			switch d.Cmd {
			case "script":
				out, err := transcript(t, s, d.Input)
				if result = out; err != nil {
					result += fmt.Sprintln("failed:", err)
				}
			case "each":
				for line := range strings.SplitSeq(d.Input, "\n") {
					out, err := transcript(t, s, line)
					if (err != nil) != strings.Contains(out, "\nERROR: ") {
						t.Errorf("%s returned %v", line, err)
					}
					result += "> " + line + "\n" + noise.ReplaceAllString(out, "")
				}
			case "put":
				var request pb.PutRequest
				if err := protojson.Unmarshal([]byte(d.Input), &request); err != nil {
					t.Fatal(err)
				}
				if _, err := s.Tables.Put(t.Context(), &request); err != nil {
					t.Fatal(err)
				}
			case "restart":
				s.Restart()
			default:
				t.Fatalf("unknown directive %s", d.Cmd)
			}
			return result
		})
	})
}

func TestScriptsAsEditorsSaveThem(t *testing.T) {
	s := startServer(t)
	const script = "# é\n\ncreate 't', 'f'\nput 't', 'é',\n  'f:q', 'a\nb'\nscan 't'\ndisable 't'\ndrop 't'"
	want, err := transcript(t, s, script)
	if err != nil || !strings.Contains(want, ` \xC3\xA9 column=f:q, timestamp=1587686400000, value=a\x0Ab`) {
		t.Fatalf("got %s, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(script)
	for name, saved := range map[string]string{
		"byte-order mark": "\uFEFF" + script, "UTF-16": utf16, "CRLF": strings.ReplaceAll(script, "\n", "\r\n"),
		"CR": strings.ReplaceAll(script, "\n", "\r"), "mixed": strings.Replace(script, "\n", "\r", 3),
	} {
		if got, err := transcript(t, s, saved); got != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestExamplesInTheHelpAreAccepted(t *testing.T) {
	s := startServer(t)
	for _, name := range commandNames() {
		if _, err := transcript(t, s, "create 't', 'f', 'f1', 'f2'"); err != nil {
			t.Fatal(err)
		}
		script := strings.Join(regexp.MustCompile(`(?m)^  .*$`).FindAllString(commands[name].help, -1), "\n")
		if name == "create" {
			script = "disable 't'; drop 't'\n" + script
		}
		if out, err := transcript(t, s, script); err != nil {
			t.Errorf("help on %s: %s", name, out)
		}
		_, _ = s.Tables.DropTable(t.Context(), &pb.DropTableRequest{Table: "t"})
	}
}

func TestColumnsWrapOnATerminal(t *testing.T) {
	var out strings.Builder
	table := twoColumns{&out, 24}
	_ = table.header("ROW", "COLUMN+CELL")
	_ = table.row("a-long-row-key", "value=日本語日本語日本語")
	if want := "ROW     COLUMN+CELL\n a-long value=日本語日本\n -row-k 語日本語\n ey     \n"; out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
}

func TestCompletion(t *testing.T) {
	s := startServer(t)
	if _, err := transcript(t, s, "create 'hits', 'pv', 'uv'; create 'ns:hats', 'f'"); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string][]string{
		"get":                          {"get", "get_counter"},
		"help 'tr":                     {"truncate", "truncate_preserve"},
		"scan '":                       {"hits'", "ns:hats'"},
		`describe "ns:`:                {`ns:hats"`},
		"incr 'hits', 'r', 'p":         {"pv"},
		"scan 'hits', {ST":             {"STARTROW", "STOPROW"},
		`scan 'hits', {FILTER => "Pre`: {"PrefixFilter"},
		"get 'nope', 'r', '":           nil,
	} {
		if head, got := New(s.Client, nil).complete(t.Context(), line); !slices.Equal(got, want) || !strings.HasPrefix(line, head) {
			t.Errorf("%s: got %q and %q, want %q", line, head, got, want)
		}
	}
}

func TestGetRefusesARowThatARollupCannotHave(t *testing.T) {
	s := servertest.Start(t, "streams: {s: {}}\nrollups: {r: {stream: s, every: [total], counters: {n: {}}}}")
	for row, valid := range map[string]bool{"total": true, "totl": false} {
		if out, err := transcript(t, s, "get 'r', '"+row+"'"); (err == nil) != valid {
			t.Errorf("row %s gives %s", row, out)
		}
	}
}
