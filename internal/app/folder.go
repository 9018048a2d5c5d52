package app

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// errServed means that a serve or dispatcher owns the folder, or waits to.
var errServed = errors.New("the data folder is served already")

// folder is a data folder, which one process at a time opens as its owner. Four locks keep the peace:
//
//   - owner is held while the store is open. It holds a private server's URL, and is empty for a service.
//   - gate is held by whoever looks for the owner, and by a new owner until it answers. So a newcomer that finds the
//     owner lock taken also finds a working server.
//   - guests is shared by the commands on a private server, whose owner takes it alone before it stops. A newcomer
//     takes it before it looks for the owner, so it either keeps that owner or waits until it is gone.
//   - service is held by the one serve or dispatcher that owns the folder or waits to.
type folder string

func (f folder) storeDir() string            { return filepath.Join(string(f), "store") }
func (f folder) lockPath(name string) string { return filepath.Join(string(f), name+".lock") }

func (f folder) hasStore() bool {
	_, err := os.Stat(f.storeDir())
	return !errors.Is(err, fs.ErrNotExist)
}

func (f folder) create() error {
	if err := os.MkdirAll(f.storeDir(), 0o700); err != nil {
		return badFolder(err)
	}
	return nil
}

// seat is a process's place in a folder.
type seat struct {
	folder                      folder
	gate, guest, owner, service *lock
	// privateURL is where a guest finds the owner. It is empty if the owner is a service.
	privateURL string
}

// enter makes the caller the owner if there is none, and otherwise a guest. An owner must admit others, or release.
func (f folder) enter(ctx context.Context) (*seat, error) {
	s := &seat{folder: f}
	if err := s.take(ctx); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

func (s *seat) take(ctx context.Context) (err error) {
	if s.gate, err = waitLock(ctx, s.folder.lockPath("gate"), exclusive); err != nil {
		return err
	}
	if s.guest, err = waitLock(ctx, s.folder.lockPath("guests"), shared); err != nil {
		return err
	}
	s.owner, err = tryLock(s.folder.lockPath("owner"), exclusive)
	if !errors.Is(err, errLocked) {
		s.guest.release()
		return err
	}
	defer s.gate.release()
	url, err := os.ReadFile(s.folder.lockPath("owner"))
	if s.privateURL = string(url); s.privateURL == "" {
		s.guest.release() // A service does not stay for commands, and a later private owner should not either.
	}
	return err
}

// claim makes a service the owner. It calls waiting, once, if a private server has to finish first.
func (f folder) claim(ctx context.Context, waiting func()) (*seat, error) {
	const pause = 25 * time.Millisecond
	service, err := tryLock(f.lockPath("service"), exclusive)
	if errors.Is(err, errLocked) {
		return nil, errServed
	}
	for first := true; err == nil; first = false {
		var s *seat
		if s, err = f.enter(ctx); err != nil {
			break
		}
		if s.owner != nil {
			s.service = service
			return s, nil
		}
		s.release()
		if first {
			waiting()
		}
		err = sleep(ctx, pause)
	}
	service.release()
	return nil, err
}

// admit lets newcomers find the owner: at privateURL, or through the address file if that is empty.
func (s *seat) admit(privateURL string) error {
	err := os.WriteFile(s.folder.lockPath("owner"), []byte(privateURL), 0o600)
	s.gate.release()
	s.gate = nil
	return err
}

// outstay returns once a private owner has no guests. None can come until release.
func (s *seat) outstay(ctx context.Context) (err error) {
	s.guest, err = waitLock(ctx, s.folder.lockPath("guests"), exclusive)
	return err
}

// closeGate makes newcomers wait for release, instead of attaching to a service that is about to stop.
func (s *seat) closeGate() {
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

// release gives up the store first, so that those who waited for the other locks find it free.
func (s *seat) release() {
	for _, held := range []*lock{s.owner, s.service, s.guest, s.gate} {
		held.release()
	}
}
