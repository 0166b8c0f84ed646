package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"counterd/base/wholefile"
	"counterd/engine"
)

// staging holds the store until it is whole. It lies inside the folder, which
// may be a mount point, and keeps servers and other restores out meanwhile.
const staging = "unfinished-restore"

// Restore makes the store of a backup in dir, which must be empty or absent.
func Restore(r io.Reader, dir string) (err error) {
	if err := checkEmpty(dir, ""); err != nil {
		return err
	}
	made := missingFolders(dir)
	defer func() {
		if err != nil {
			for _, folder := range made {
				_ = os.Remove(folder) // unless someone else has put something there
			}
		}
	}()
	stage := filepath.Join(dir, staging)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(stage, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stage)) }()
	if err := checkEmpty(dir, staging); err != nil { // a server may have come between
		return err
	}
	if err := unpack(r, stage); err != nil {
		return err
	}
	if err := startEpoch(stage); err != nil {
		return err
	}
	for _, folder := range made {
		if err := wholefile.SyncDir(filepath.Dir(folder)); err != nil {
			return err
		}
	}
	return publish(stage, dir)
}

func checkEmpty(dir, except string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		switch name := entry.Name(); name {
		case except, "lost+found":
		case engine.FormatFile:
			return fmt.Errorf("%s is in use: it holds a store; choose an empty folder, or stop its server and move it away", dir)
		case staging:
			return fmt.Errorf("%s is in use by another restore; if that one was killed, empty the folder", dir)
		default:
			return fmt.Errorf("%s is not empty: it holds %q", dir, name)
		}
	}
	return nil
}

// missingFolders lists dir and its parents, as far as they do not exist.
func missingFolders(dir string) (missing []string) {
	for dir = filepath.Clean(dir); !slices.Contains(missing, dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

func unpack(r io.Reader, dir string) error {
	store := filepath.Join(dir, engine.PebbleDir)
	if err := os.Mkdir(store, 0o700); err != nil {
		return err
	}
	// A file is synced while the next ones are unpacked.
	var syncs errgroup.Group
	syncs.SetLimit(4)
	err := read(r, func(name string, content io.Reader) error {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			return damaged(fmt.Sprintf("it holds %q twice", name))
		} else if err != nil {
			return err
		}
		if _, err := io.Copy(file, content); err != nil {
			_ = file.Close()
			return err
		}
		syncs.Go(func() error { return errors.Join(file.Sync(), file.Close()) })
		return nil
	})
	if err := cmp.Or(err, syncs.Wait()); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, engine.FormatFile)); err != nil {
		return damaged("it holds no store")
	}
	return wholefile.SyncDir(store)
}

// startEpoch also proves that the store opens, and upgrades an older one.
func startEpoch(dir string) error {
	e, err := engine.Open(dir, engine.Options{})
	if err != nil {
		return err
	}
	return errors.Join(e.StartEpoch(), e.Close())
}

// publish moves the format file last, since no server opens a folder without it.
func publish(stage, dir string) (err error) {
	var moved []string
	for _, name := range []string{engine.PebbleDir, engine.FormatFile} {
		path := filepath.Join(dir, name)
		if err = os.Rename(filepath.Join(stage, name), path); err == nil {
			moved, err = append(moved, path), wholefile.SyncDir(dir)
		}
		if err != nil {
			for _, path := range slices.Backward(moved) {
				err = errors.Join(err, os.RemoveAll(path))
			}
			return err
		}
	}
	return nil
}
