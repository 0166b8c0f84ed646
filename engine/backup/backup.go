// Package backup turns a running store into one file, and that file into a store.
//
// A file with any byte changed, missing or added is refused. A restore writes
// only inside its folder, and leaves there a whole store or nothing.
//
// The file is
//
//	"counterd backup 1\n" | a tar archive of the store's files | SHA-256 of all before it (32)
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"counterd/engine"
)

const (
	magic      = "counterd backup "
	firstLine  = magic + "1\n"
	bufferSize = 256 << 10
)

// entryName matches a file of a store, and nothing outside its folder.
var entryName = regexp.MustCompile(`^(store/)?\w[\w.-]{0,99}$`)

// Write writes a backup of one instant of a store, unless it finds damage there.
func Write(ctx context.Context, w io.Writer, e *engine.Engine) (err error) {
	dir, err := e.Checkpoint()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	var names []string
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	// Checking takes nearly as long as sending, so they go side by side. Without
	// the checksum, which waits for both, what has been sent is no backup.
	group, ctx := errgroup.WithContext(ctx)
	eachFile := func(do func(name, path string) error) {
		group.Go(func() (err error) {
			for i := 0; i < len(names) && err == nil; i++ {
				if err = ctx.Err(); err == nil {
					err = do(names[i], filepath.Join(dir, names[i]))
				}
			}
			return err
		})
	}
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), bufferSize)
	_, _ = out.WriteString(firstLine) // Flush reports it
	archive := tar.NewWriter(out)
	eachFile(func(_, path string) error { return e.CheckFile(ctx, path) })
	eachFile(func(name, path string) error { return addFile(archive, name, path) })
	if err := group.Wait(); err != nil {
		return err
	}
	if err := errors.Join(archive.Close(), out.Flush()); err != nil {
		return err
	}
	_, err = w.Write(sum.Sum(nil))
	return err
}

func addFile(archive *tar.Writer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: 0o600, Format: tar.FormatGNU}); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

// Verify reads a backup to its end, and returns what is wrong with it, or nil.
func Verify(r io.Reader) error {
	return read(r, func(string, io.Reader) error { return nil })
}

// read visits a backup's files. Their content is verified only if it returns nil.
func read(r io.Reader, visit func(name string, content io.Reader) error) (err error) {
	defer func() {
		switch {
		case errors.Is(err, tar.ErrHeader), errors.Is(err, tar.ErrFieldTooLong):
			err = damaged("an entry's header cannot be read")
		case err == io.ErrUnexpectedEOF: //nolint:errorlint // a wrapped one is the source's own failure
			err = damaged("it is cut short")
		}
	}()
	in, sum := bufio.NewReaderSize(r, bufferSize), sha256.New()
	summed := io.TeeReader(in, sum)
	if err := readFirstLine(summed); err != nil {
		return err
	}
	for archive := tar.NewReader(summed); ; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		// PAX records can make a small entry stand for a huge file.
		if header.Typeflag != tar.TypeReg || len(header.PAXRecords) > 0 || !entryName.MatchString(header.Name) {
			return damaged(fmt.Sprintf("%.100q is not a plain file of a store", header.Name))
		}
		if err := visit(header.Name, archive); err != nil {
			return err
		}
	}
	stated, err := io.ReadAll(io.LimitReader(in, sha256.Size+1))
	switch {
	case err != nil:
		return err
	case len(stated) < sha256.Size:
		return io.ErrUnexpectedEOF
	case !bytes.Equal(stated, sum.Sum(nil)):
		return damaged("its checksum does not match")
	}
	return nil
}

func readFirstLine(r io.Reader) error {
	line, err := io.ReadAll(io.LimitReader(r, int64(len(firstLine))))
	switch {
	case err != nil || string(line) == firstLine:
		return err
	case strings.HasPrefix(firstLine, string(line)):
		return io.ErrUnexpectedEOF
	case strings.HasPrefix(string(line), magic):
		return errors.New("the backup is damaged, or needs a newer counterd")
	}
	return errors.New("this is not a counterd backup; if it has been compressed, decompress it first")
}

func damaged(how string) error { return errors.New("the backup is damaged: " + how) }
