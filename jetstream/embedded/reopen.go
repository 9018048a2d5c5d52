package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/retry"
)

const (
	checkEvery = 200 * time.Millisecond
	// complainEvery is how often the log repeats that the store cannot be written.
	complainEvery = 30 * time.Second
	// roomToOpen is the free space without which the store is not opened, since recovering it writes to it.
	roomToOpen = 8 << 20
)

// ErrUnwritable means that the store's disk is full or failing. Starting again may work later, with the same settings.
var ErrUnwritable = errors.New("the store's disk takes no writes; free some space on it")

// keepWritable replaces the instance whenever a write has failed, until ctx ends.
func (s *Server) keepWritable(ctx context.Context) {
	for retry.Sleep(ctx, checkEvery) {
		if s.current.Load().failed() {
			s.failWrite()
			s.reopenWhenPossible(ctx)
		}
	}
}

// reopenWhenPossible waits until the disk takes writes again, and then reopens the store. Until then the failed
// instance stays up, since it still answers reads.
func (s *Server) reopenWhenPossible(ctx context.Context) {
	log := s.options.Log.With().Str("store", s.options.StoreDir).Logger()
	var complained time.Time
	for {
		pause := checkEvery
		err := s.checkDisk()
		if err == nil {
			pause = time.Second // Recovering the store is too much work to repeat as often as the check.
			err = s.reopen(ctx)
		}
		if err == nil {
			log.Warn().Msg("reopened the store after a failed write")
			return
		}
		if time.Since(complained) > complainEvery {
			complained = time.Now()
			log.Error().Err(err).Msg("the store cannot be written; turns go on by themselves once it can")
		}
		if !retry.Sleep(ctx, pause) {
			return
		}
	}
}

// checkDisk makes a real write, because free space does not show a quota or a failing disk.
func (s *Server) checkDisk() error {
	if err := s.checkRoom(); err != nil {
		return err
	}
	path := filepath.Join(s.options.StoreDir, "write-check")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close(), os.Remove(path))
}

func (s *Server) checkRoom() error {
	free, err := freeBytes(s.options.StoreDir)
	if err == nil && free < roomToOpen {
		return fmt.Errorf("%s has %d KiB free, and needs %d MiB to open: %w",
			s.options.StoreDir, free>>10, roomToOpen>>20, ErrUnwritable)
	}
	return nil // Opening the store creates a missing folder, and explains any other fault of it.
}

// reopen replaces the instance with a new one on the same address. Clients reconnect to it by themselves.
func (s *Server) reopen(ctx context.Context) error {
	s.current.Load().close()
	next, err := openInstance(s.options, s.host, s.addr.Port)
	if err != nil {
		return err
	}
	s.ids = append(s.ids, next.nats.ID())
	if err = s.tellReopened(ctx, next); err == nil {
		_, err = next.listen()
	}
	if err != nil {
		next.close()
		return err
	}
	s.current.Store(next)
	return nil
}

func (s *Server) tellReopened(ctx context.Context, next *instance) error {
	if s.options.Reopened == nil {
		return nil
	}
	conn, err := nats.Connect("", nats.InProcessServer(next.nats), s.options.Access.ownLogin())
	if err != nil {
		return fmt.Errorf("connect to the reopened server: %w", err)
	}
	defer conn.Close()
	return s.options.Reopened(ctx, conn, s.ids)
}
