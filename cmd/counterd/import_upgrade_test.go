package main

import (
	"path/filepath"
	"strings"
	"testing"

	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

// The fixture's store is of format 1. It took the files beside it, second.log with
// --source second, and read most of them otherwise than they are read now.
func TestFilesImportedInFormat1AreKnown(t *testing.T) {
	t.Parallel()
	const dir = "testdata/format1-imports/"
	data := filepath.Join(unzipFixture(t, dir), "data")
	run := at(t, servertest.Start(t, readText(t, dir, "counterd.yaml"), func(o *server.Options) { o.DataDir = data }).URL)
	reports := []string{dir + "imported", dir + "currencies.csv", dir + "quotes.tsv"}
	const logs = "import logs --columns day,bytes "

	run("import reports "+strings.Join(reports, " ")).mentions(t, 0, "received 0")
	run(logs+dir+"first.log "+dir+"second.log").mentions(t, 0, "received 0")
	run(logs+dir+"second.log --source second").mentions(t, 0, "received 0")

	// A recount finds every event, and changes only the rows that were merged or rejected.
	run("recount spend --file "+strings.Join(reports, " --file ")).mentions(t, 0, "totals.csv: totals that an earlier release took for events")
	run("export spend").prints(t, `name,n,cost
"""k",1,1
,1,112.75
Total: Account,1,9
a,1,12.5
b,1,20.25
c,1,12.5
d,1,100.25
e,1,1
f,1,2
g,1,1.2
h,1,1
i,1,2
"l""",1,2
`)
	run("audit hits --strict --columns day,bytes --file "+dir+"first.log --file "+dir+"second.log").mentions(t, 0, "")

	// They may grow, and others may start with the same comments.
	grown := func(name, rows string) string { return tempFile(t, "grown", readText(t, dir, name)+rows) }
	run(logs+grown("first.log", "2025-03-01\t300\n")).mentions(t, 0, "received 1: counted 1")
	third := tempFile(t, "third.log", strings.Replace(readText(t, dir, "first.log"), "\t1\n", "\t4000\n", 1))
	run(logs+third+" "+third).mentions(t, 0, "received 1: counted 1")
	run("export hits").prints(t, "n,bytes\n4,4321\n")
	run("import reports "+grown("quotes.tsv", "2025-03-01\tm\t4\n")).mentions(t, 0, "received 1: counted 1")
	run("import reports "+grown("imported/thousands.csv", "2025-03-01,n,5,1\n")).mentions(t, 0, "received 1: counted 1")
	totals := grown("imported/totals.csv", "2025-03-01,o,6\n2025-03-01,Total: Account,18\n")
	run("import reports "+totals).mentions(t, 0, "received 1: counted 1", "left out as totals: line 6")
}

func TestAnAuditLeavesOutWhatTheImportDid(t *testing.T) {
	t.Parallel()
	run := at(t, servertest.Start(t, readText(t, "testdata/inputs/total-row-inexact/config.yaml")).URL)
	file := tempFile(t, "a.csv", "campaign,cost\n,30\na,$10\nb,$20\n")
	run("import s "+file).mentions(t, 1, "received 0", "line 2", "--totals skip")
	run("import s --totals skip "+file).mentions(t, 0, "received 2: counted 2")
	run("import s "+file).mentions(t, 0, "received 0")
	file = tempFile(t, "grown.csv", readText(t, file)+"c,$0\n")
	run("import s "+file).mentions(t, 0, "received 1: counted 1")
	run("audit r --strict --file "+file).mentions(t, 0, "left out as totals: line 2")
	run("recount r --file "+file).mentions(t, 0, "")
	run("query r --format csv").prints(t, "n,cost\n3,30\n")
}
