package export

import (
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"counterd/base/wholefile"
)

var (
	extensions = map[string]string{".csv": CSV, ".tsv": TSV, ".jsonl": JSONLines, ".ndjson": JSONLines, ".json": JSONLines, ".parquet": Parquet, ".txt": Text}
	// foreignExtensions promise a content that CSV is not.
	foreignExtensions = []string{".xlsx", ".xls", ".ods", ".avro", ".orc", ".arrow", ".xml", ".zip", ".bz2", ".xz", ".lz4"}
)

// FormatOf returns the format that a file's name asks for, or else CSV. It
// reports false for a name that asks for one which cannot be written.
func FormatOf(path string) (format string, known bool) {
	extension := filepath.Ext(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".zst"))
	return cmp.Or(extensions[extension], CSV), !slices.Contains(foreignExtensions, extension)
}

// ToFile replaces the file at path with what write writes, compressed if its
// name ends in .gz or .zst. Until all of that is on disk, it is under a hidden name.
func ToFile(path string, write func(io.Writer) error) error {
	return wholefile.Write(path, 0o666, compressed(strings.ToLower(filepath.Ext(path)), write))
}

func compressed(extension string, write func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error {
		var archive io.WriteCloser
		switch extension {
		case ".gz":
			archive = gzip.NewWriter(w)
		case ".zst":
			archive, _ = zstd.NewWriter(w) // only an option can fail
		default:
			return write(w)
		}
		return errors.Join(write(archive), archive.Close())
	}
}
