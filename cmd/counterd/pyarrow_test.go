//go:build integration

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"counterd/internal/server/servertest"
)

func TestPyarrowFiltersAnExport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	python := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "python3", args...)
		cmd.Env = append(os.Environ(), "PYTHONPATH="+dir)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	python("-m", "pip", "install", "--quiet", "--no-compile", "--target", dir, "pyarrow==27.0.0")

	run, file := at(t, servertest.Start(t, exportConfig).URL), filepath.Join(dir, "spend.parquet")
	run("import ads "+tempFile(t, "ads.csv", `time,campaign,cost
2025-03-01T10:00:00Z,a,5
2025-03-01T10:00:00Z,b,-3
2025-03-01T10:00:00Z,c,100.5
2025-03-01T10:00:00Z,d,-0.25
`)).mentions(t, 0, "counted 4")
	run("export spend -o "+file).mentions(t, 0, "wrote 4 rows")
	const want = "< 0 b d\n> 0 a c\n== -3 b\n>= 100.5 c\nAmerica/New_York []\n"
	if got := python("testdata/read_parquet.py", file); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
