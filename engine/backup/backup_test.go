package backup_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"counterd/engine"
	"counterd/engine/backup"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *engine.Engine {
	e, err := engine.Open(dir, engine.Options{Logger: slog.New(slog.DiscardHandler), MinFreeDisk: 1})
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// smallBackup is of a store whose one state record is "kept".
func smallBackup(t testing.TB) []byte {
	e := open(t, t.TempDir())
	_, err := e.Commit(&engine.Batch{State: []engine.State{{Key: "record", Value: []byte("kept")}}})
	must(t, err)
	var file bytes.Buffer
	must(t, backup.Write(t.Context(), &file, e))
	return file.Bytes()
}

// forge returns a file with these entries and a right checksum.
func forge(t *testing.T, content string, entries ...tar.Header) []byte {
	file := bytes.NewBufferString("counterd backup 1\n")
	archive := tar.NewWriter(file)
	for _, entry := range entries {
		entry.Size = int64(len(content))
		must(t, archive.WriteHeader(&entry))
		_, err := archive.Write([]byte(content))
		must(t, err)
	}
	must(t, archive.Close())
	sum := sha256.Sum256(file.Bytes())
	return append(file.Bytes(), sum[:]...)
}

func TestAnyChangeIsNoticed(t *testing.T) {
	file := smallBackup(t)
	must(t, backup.Verify(bytes.NewReader(file)))
	for at := 0; at < len(file); at += 7 {
		if err := backup.Verify(bytes.NewReader(file[:at])); !strings.Contains(fmt.Sprint(err), "cut short") {
			t.Fatalf("the first %d of %d bytes give %v", at, len(file), err)
		}
		file[at] ^= 4
		if backup.Verify(bytes.NewReader(file)) == nil {
			t.Fatalf("a change to byte %d passes", at)
		}
		file[at] ^= 4
	}
}

func TestRefusedRestoreLeavesNothing(t *testing.T) {
	good := smallBackup(t)
	flipped := slices.Clone(good)
	flipped[len(good)-1] ^= 1
	root := t.TempDir()
	format := tar.Header{Name: "FORMAT"}
	for i, c := range []struct {
		file []byte
		want string
	}{
		{nil, "cut short"},
		{good[:len(good)/2], "cut short"},
		{flipped, "checksum does not match"},
		{append(slices.Clone(good), '\n'), "checksum does not match"},
		{[]byte("time,campaign\n"), "not a counterd backup"},
		{[]byte("counterd backup 2\n"), "newer counterd"},
		{forge(t, "x", tar.Header{Name: "../../outside"}), "not a plain file"},
		{forge(t, "x", tar.Header{Name: "store/../../../outside"}), "not a plain file"},
		{forge(t, "x", tar.Header{Name: filepath.Join(root, "outside")}), "not a plain file"},
		{forge(t, "", tar.Header{Name: "store/link", Typeflag: tar.TypeSymlink, Linkname: root}), "not a plain file"},
		{forge(t, "x", format, format), "twice"},
		{forge(t, ""), "holds no store"},
		{forge(t, "counterd store format 1\n", format), "corrupt"},
		{forge(t, "counterd store format 99\n", format), "newer counterd"},
	} {
		for _, dir := range []string{root, filepath.Join(root, "new", "data")} {
			err := backup.Restore(bytes.NewReader(c.file), dir)
			left, listErr := os.ReadDir(root)
			if !strings.Contains(fmt.Sprint(err), c.want) || len(left) > 0 || listErr != nil {
				t.Fatalf("file %d: got %v, want %q; left are %v (%v)", i, err, c.want, left, listErr)
			}
		}
	}
}

func TestRestoreNeedsAnEmptyFolder(t *testing.T) {
	file, dir := smallBackup(t), t.TempDir()
	restore := func() error { return backup.Restore(bytes.NewReader(file), dir) }
	for name, want := range map[string]string{"notes": "not empty", "unfinished-restore": "another restore"} {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		if err := restore(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		must(t, os.Remove(filepath.Join(dir, name)))
	}
	must(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	must(t, restore())
	e := open(t, dir)
	if err := restore(); !strings.Contains(fmt.Sprint(err), "in use") {
		t.Errorf("a restore over an open store gave %v", err)
	}
	v, err := e.View()
	must(t, err)
	defer v.Close()
	if record, err := v.State("record"); string(record) != "kept" {
		t.Errorf("the restored store holds %q, %v", record, err)
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(smallBackup(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if backup.Verify(bytes.NewReader(file)) != nil {
			return
		}
		if sum := sha256.Sum256(file[:len(file)-sha256.Size]); !bytes.HasSuffix(file, sum[:]) {
			t.Error("a wrong checksum passes")
		}
	})
}
