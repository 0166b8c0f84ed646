//go:build integration

package examples

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

var (
	shellBlock  = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	runsExample = regexp.MustCompile(`(?m)^(python with_|node ).*`)
	setsUpShell = regexp.MustCompile(`(?m)^(cd|\.) .*\n`)
	results     = regexp.MustCompile(`(?m)^capped at 3\nc13 spent 0\.3\n\d{4}-\d\d-\d\d/c13/u7 3\n\z`)
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// TestGeneratedClients runs the commands of docs/clients.md, in place: .ci/examples
// then checks the examples' types against the code that they generated.
func TestGeneratedClients(t *testing.T) {
	sections := strings.Split(read(t, "../docs/clients.md"), "\n## ")
	for language, examples := range map[string]int{"Python": 2, "TypeScript": 1} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			var blocks []string
			for _, section := range sections {
				if strings.HasPrefix(section, language) {
					for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
						blocks = append(blocks, block[1])
					}
				}
			}
			// Each block goes on in the shell of those before it. Only their folder and environment are repeated.
			shell, ran := "", 0
			for _, block := range blocks {
				s := servertest.Start(t, read(t, "clients/counterd.yaml"), func(o *server.Options) { o.Write.Token = "secret" })
				run := func(script, token string) (string, error) {
					cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
					cmd.Dir, cmd.Env = "..", append(os.Environ(), "COUNTERD_SERVER="+s.URL, "COUNTERD_TOKEN="+token)
					out, err := cmd.CombinedOutput()
					return string(out), err
				}
				example := runsExample.FindString(block)
				if out, err := run(shell+block, "secret"); err != nil || example != "" && !results.MatchString(out) {
					t.Fatalf("%s%v\n%s", block, err, out)
				}
				shell += strings.Join(setsUpShell.FindAllString(block, -1), "")
				if example == "" {
					continue
				}
				ran++
				if out, err := run(shell+example, "wrong"); err == nil || !strings.Contains(out, "this server does not know the token") {
					t.Errorf("%s, with a wrong token: %v\n%s", example, err, out)
				}
			}
			if ran != examples {
				t.Errorf("the page runs %d examples, want %d", ran, examples)
			}
		})
	}
}
