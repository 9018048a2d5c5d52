package datadir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// ErrServed means that a serve or dispatcher owns the folder, or waits to.
var ErrServed = errors.New("the data folder is served already")

// Folder is a data folder, which one process at a time opens as its owner. Four locks keep the peace:
//
//   - owner is held while the store is open. It holds a private server's URL, and is empty for a service.
//   - gate is held by whoever looks for the owner, and by a new owner until it answers. So a newcomer that finds the
//     owner lock taken also finds a working server.
//   - guests is shared by the commands on a private server, whose owner takes it alone before it stops. A newcomer
//     takes it before it looks for the owner, so it either keeps that owner or waits until it is gone.
//   - service is held by the one serve or dispatcher that owns the folder or waits to.
type Folder string

func (f Folder) StoreDir() string            { return filepath.Join(string(f), "store") }
func (f Folder) lockPath(name string) string { return filepath.Join(string(f), name+".lock") }

func (f Folder) HasStore() bool {
	_, err := os.Stat(f.StoreDir())
	return !errors.Is(err, fs.ErrNotExist)
}

func (f Folder) Create() error {
	if err := os.MkdirAll(f.StoreDir(), 0o700); err != nil {
		return BadFolder(err)
	}
	return nil
}

// Presence is a process's place in a folder.
type Presence struct {
	folder                      Folder
	gate, guest, Owner, service *lock
	// PrivateURL is where a guest finds the owner. It is empty if the owner is a service.
	PrivateURL string
}

// Enter makes the caller the owner if there is none, and otherwise a guest. An owner must admit others, or release.
func (f Folder) Enter(ctx context.Context) (*Presence, error) {
	s := &Presence{folder: f}
	if err := s.take(ctx); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

func (s *Presence) take(ctx context.Context) (err error) {
	if s.gate, err = waitLock(ctx, s.folder.lockPath("gate"), exclusive); err != nil {
		return err
	}
	if s.guest, err = waitLock(ctx, s.folder.lockPath("guests"), shared); err != nil {
		return err
	}
	s.Owner, err = tryLock(s.folder.lockPath("owner"), exclusive)
	if !errors.Is(err, errLocked) {
		s.guest.release()
		return err
	}
	defer s.gate.release()
	url, err := os.ReadFile(s.folder.lockPath("owner"))
	if s.PrivateURL = string(url); s.PrivateURL == "" {
		s.guest.release() // A service does not stay for commands, and a later private owner should not either.
	}
	return err
}

// Claim makes a service the owner. It calls waiting, once, if a private server has to finish first.
func (f Folder) Claim(ctx context.Context, waiting func()) (*Presence, error) {
	const pause = 25 * time.Millisecond
	service, err := tryLock(f.lockPath("service"), exclusive)
	if errors.Is(err, errLocked) {
		return nil, ErrServed
	}
	for first := true; err == nil; first = false {
		var s *Presence
		if s, err = f.Enter(ctx); err != nil {
			break
		}
		if s.Owner != nil {
			s.service = service
			return s, nil
		}
		s.Release()
		if first {
			waiting()
		}
		err = Sleep(ctx, pause)
	}
	service.release()
	return nil, err
}

// Admit lets newcomers find the owner: at privateURL, or through the address file if that is empty.
func (s *Presence) Admit(privateURL string) error {
	err := os.WriteFile(s.folder.lockPath("owner"), []byte(privateURL), 0o600)
	s.gate.release()
	s.gate = nil
	return err
}

// Outstay returns once a private owner has no guests. None can come until release.
func (s *Presence) Outstay(ctx context.Context) (err error) {
	s.guest, err = waitLock(ctx, s.folder.lockPath("guests"), exclusive)
	return err
}

// CloseGate makes newcomers wait for release, instead of attaching to a service that is about to stop.
func (s *Presence) CloseGate() {
	if s.gate != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// A frozen command that holds the gate must not keep a service from stopping.
	if gate, err := waitLock(ctx, s.folder.lockPath("gate"), exclusive); err == nil {
		s.gate = gate
	}
}

// Release gives up the store first, so that those who waited for the other locks find it free.
func (s *Presence) Release() {
	for _, held := range []*lock{s.Owner, s.service, s.guest, s.gate} {
		held.release()
	}
}
