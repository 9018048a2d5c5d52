package datadir

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
)

// ErrServed means that another service owns the folder, or is waiting to own it.
var ErrServed = errors.New("the data folder is served already")

// Presence holds the locks that one process has on a folder. Call Release when the process is done with the folder.
type Presence struct {
	folder     Folder
	privateURL string
	// Each lock is nil until it is taken.
	gate, guests, owner, service *lock
}

// Enter makes the caller the folder's owner if there is none, and otherwise finds the owner. After it has made the
// caller the owner, other processes wait until the caller calls Admit or Release.
func (f Folder) Enter(ctx context.Context) (*Presence, error) {
	p := &Presence{folder: f}
	if err := p.takeLocks(ctx); err != nil {
		p.Release()
		return nil, err
	}
	return p, nil
}

func (p *Presence) takeLocks(ctx context.Context) (err error) {
	if p.gate, err = waitLock(ctx, p.folder.lockPath("gate"), exclusive); err != nil {
		return err
	}
	if p.guests, err = waitLock(ctx, p.folder.lockPath("guests"), shared); err != nil {
		return err
	}
	p.owner, err = tryLock(p.folder.lockPath("owner"), exclusive)
	if !errors.Is(err, errLocked) {
		p.guests.release()
		return err
	}
	defer p.gate.release()
	url, err := os.ReadFile(p.folder.lockPath("owner"))
	p.privateURL = string(url)
	if p.privateURL == "" {
		// The owner is a service, so this command is not a guest. If it kept the lock, the owner of a later private
		// server would wait for it.
		p.guests.release()
	}
	return err
}

// EnterAsService makes the caller the folder's owner, or returns ErrServed. If a private server has to finish first,
// it calls onWait once, and waits.
func (f Folder) EnterAsService(ctx context.Context, onWait func()) (*Presence, error) {
	service, err := tryLock(f.lockPath("service"), exclusive)
	if errors.Is(err, errLocked) {
		return nil, ErrServed
	} else if err != nil {
		return nil, err
	}
	p, err := f.waitToOwn(ctx, onWait)
	if err != nil {
		service.release()
		return nil, err
	}
	p.service = service
	return p, nil
}

func (f Folder) waitToOwn(ctx context.Context, onWait func()) (*Presence, error) {
	const pause = 25 * time.Millisecond
	for try := 1; ; try++ {
		p, err := f.Enter(ctx)
		if err != nil || p.IsOwner() {
			return p, err
		}
		p.Release()
		if try == 1 {
			onWait()
		}
		if !retry.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
	}
}

// IsOwner reports whether this process became the folder's owner, and so may open the store.
func (p *Presence) IsOwner() bool { return p.owner != nil }

// PrivateURL returns the address of the private server of which this process is a guest. It is empty if the owner is
// a service or this process.
func (p *Presence) PrivateURL() string { return p.privateURL }

// Admit lets other processes in, once the owner's server answers. A private server gives its URL. A service gives
// none, because it is found through the address file.
func (p *Presence) Admit(privateURL string) error {
	err := os.WriteFile(p.folder.lockPath("owner"), []byte(privateURL), 0o600)
	p.gate.release()
	p.gate = nil
	return err
}

// WaitForGuests returns once a private server has no guests left. It keeps new ones out until Release.
func (p *Presence) WaitForGuests(ctx context.Context) (err error) {
	p.guests, err = waitLock(ctx, p.folder.lockPath("guests"), exclusive)
	return err
}

// CloseGate makes newcomers wait until Release, so that they do not connect to a service that is about to stop.
func (p *Presence) CloseGate() {
	if p.gate != nil {
		return
	}
	// The wait is bounded, because a frozen command that holds the gate must not keep a service from stopping.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if gate, err := waitLock(ctx, p.folder.lockPath("gate"), exclusive); err == nil {
		p.gate = gate
	}
}

// Release gives up every lock. It may be called twice.
func (p *Presence) Release() {
	// The owner lock goes first, so that a process that waited for one of the others finds the store free.
	for _, held := range []*lock{p.owner, p.service, p.guests, p.gate} {
		held.release()
	}
}
