package api

import (
	"context"
	"slices"
	"sync"

	"connectrpc.com/connect"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/engine"
	"counterd/engine/backup"
)

const (
	backupMessageBytes = 255 << 10 // just under what the router sends in one piece
	// backupMemory is for the buffers that check, read and send a file.
	backupMemory = 2 << 20
)

// BackupService copies the store.
type BackupService struct {
	Engine *engine.Engine
	// running admits one backup, since each keeps the store from deleting its old files.
	running sync.Mutex
}

// Backup implements BackupService.
func (s *BackupService) Backup(ctx context.Context, _ *v1.BackupRequest, stream *connect.ServerStream[v1.BackupResponse]) error {
	if !s.running.TryLock() {
		return fault.Unavailable.Errorf("another backup is running; try again when it has ended")
	}
	defer s.running.Unlock()
	if err := reserve(ctx, backupMemory); err != nil {
		return err
	}
	return backup.Write(ctx, backupSender{stream}, s.Engine)
}

type backupSender struct {
	stream *connect.ServerStream[v1.BackupResponse]
}

func (s backupSender) Write(p []byte) (sent int, err error) {
	for part := range slices.Chunk(p, backupMessageBytes) {
		if err := s.stream.Send(&v1.BackupResponse{Data: part}); err != nil {
			return sent, err
		}
		sent += len(part)
	}
	return sent, nil
}
