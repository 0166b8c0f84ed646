package main

import (
	"strings"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/engine/enginetest"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

// serveFormer serves the backup in testdata/former, which the first release wrote
// after importing each file there. In the commands that run takes, @ stands for that folder.
func serveFormer(t *testing.T) (s *servertest.Server, run func(string) result) {
	data := t.TempDir()
	counterd(t, "", "restore", "testdata/former/backup", "--data", data).mentions(t, 0, "restored")
	s = servertest.Start(t, readText(t, "testdata/former/counterd.yaml"), func(o *server.Options) {
		o.DataDir, o.TuneEngine = data, enginetest.StoppedAt(time.Date(2027, 1, 2, 15, 0, 0, 0, time.UTC)).Tune
	})
	return s, func(command string) result {
		return at(t, s.URL)(strings.ReplaceAll(command, "@", "testdata/former/"))
	}
}

const formerNote = "first counted by an earlier release"

func TestAnAuditNamesTheEarlierReleaseUntilARecount(t *testing.T) {
	t.Parallel()
	s, run := serveFormer(t)
	s.Restart() // which must not lose the note
	for rollup, c := range map[string]struct{ files, want string }{
		"west":  {"--file @days-1.csv --file @days-2.csv", "time,cost\n2025-03-01T00:00:00-05:00,1\n2025-03-02T00:00:00-05:00,10\n2025-03-03T00:00:00-05:00,100\n"},
		"zones": {"--file @zones-1.jsonl --file @zones-2.jsonl", "time,n\n2025-03-02T00:00:00Z,2\n"},
		"users": {"--file @users.jsonl", "n,visitors\n4,4\n"},
	} {
		run("audit "+rollup+" "+c.files).mentions(t, 1, formerNote)
		run("recount "+rollup+" "+c.files).mentions(t, 0, "")
		run("export "+rollup).prints(t, c.want)
		if audit := run("audit --strict " + rollup + " " + c.files); audit.status != 0 || strings.Contains(audit.err, formerNote) {
			t.Errorf("after a recount, the audit of %s ends with %d: %s", rollup, audit.status, audit.err)
		}
	}
}

func TestDatesOfTheEarlierReleaseStayCovered(t *testing.T) {
	t.Parallel()
	_, run := serveFormer(t)
	run("audit utc --strict --file @days-1.csv --file @days-2.csv").mentions(t, 0, "")
	run("recount utc --keep-uncovered --file @days-2.csv").mentions(t, 0, "day/2025-03-01: 1 event came from files")
	run("export utc").prints(t, "time,cost\n2025-03-01T00:00:00Z,1\n2025-03-02T00:00:00Z,10\n2025-03-03T00:00:00Z,100\n")
}

func TestAPartialRecountCountsNoMovedEventTwice(t *testing.T) {
	t.Parallel()
	_, run := serveFormer(t)
	for rollup, file := range map[string]string{"west": "@days-2.csv", "zones": "@zones-2.jsonl", "orders": "@orders.jsonl"} {
		before := run("export " + rollup).out
		for range 2 {
			run("recount "+rollup+" --file "+file).mentions(t, 1, "an earlier release read")
			run("recount "+rollup+" --keep-uncovered --file "+file).mentions(t, 0, "")
			run("export "+rollup).prints(t, before)
		}
	}
}

func TestAnArrayOfTheEarlierReleaseHidesNoMissingEvent(t *testing.T) {
	t.Parallel()
	s, run := serveFormer(t)
	// The stream has now received 4 events, and its file holds 4.
	_, err := s.Counters.Track(t.Context(), &v1.TrackRequest{Stream: "users", Events: []string{`{"ts":"2025-03-03T10:00:00Z"}`}})
	check(t, err)
	run("recount users --keep-uncovered --file @users.jsonl").mentions(t, 0, "1 event came through Track")
	run("export users").prints(t, "n,visitors\n3,1\n")
}
