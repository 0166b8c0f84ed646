package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"

	v1 "counterd/api/counterd/v1"
	"counterd/api/counterd/v1/counterdv1connect"
	"counterd/base/wholefile"
	"counterd/engine/backup"
	"counterd/internal/client"
)

func init() {
	register[backupCmd](groupOperate, "backup", "Copy a running server's store into one checksummed file.")
	register[restoreCmd](groupOperate, "restore", "Make a store from a backup, in an empty folder.")
}

type backupCmd struct {
	File string `arg:"" help:"The file to write, whole or not at all, or - for standard output."`
	clientFlags
}

func (cmd *backupCmd) Run(ctx context.Context, std *stdio) error {
	if cmd.File == "-" && isTerminal(std.out) {
		return misusef("a terminal cannot show a backup; name a file")
	}
	c, err := cmd.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	var source backupReader
	write := func(w io.Writer) (err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if source.stream, err = client.Service(c, counterdv1connect.NewBackupServiceClient).Backup(ctx, &v1.BackupRequest{}); err != nil {
			return err
		}
		return backup.Verify(io.TeeReader(&source, w))
	}
	if cmd.File == "-" {
		return write(std.out)
	}
	if err := wholefile.Write(cmd.File, 0o600, write); err != nil {
		return err
	}
	std.note("wrote %s to %s", humanize.IBytes(source.size), cmd.File)
	return nil
}

// backupReader joins the messages of a backup.
type backupReader struct {
	stream *connect.ServerStreamForClient[v1.BackupResponse]
	unread []byte
	size   uint64
}

func (r *backupReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.stream.Receive() {
			if err := r.stream.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		r.unread = r.stream.Msg().Data
	}
	n := copy(p, r.unread)
	r.unread, r.size = r.unread[n:], r.size+uint64(n)
	return n, nil
}

type restoreCmd struct {
	File string `arg:"" help:"A file that backup wrote, or - for standard input."`
	Data string `required:"" placeholder:"DIR" help:"The new store's folder, which must be empty or absent."`
}

func (cmd *restoreCmd) Run(ctx context.Context, std *stdio) error {
	in, err := std.open(cmd.File)
	if err != nil {
		return err
	}
	defer in.Close()
	// The pipe lets a signal end a read that waits, so that the restore can clean up.
	source, sink := io.Pipe()
	defer source.Close()
	go func() {
		_, err := io.Copy(sink, in)
		sink.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { sink.CloseWithError(errors.New("interrupted")) })()
	if err := backup.Restore(source, cmd.Data); err != nil {
		return fmt.Errorf("restore %s: %w", cmd.File, err)
	}
	std.note("restored; start the server with --data %s and the config that it had", cmd.Data)
	return nil
}
