package datadir

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func enter(t *testing.T, f Folder) *Presence {
	t.Helper()
	p, err := f.Enter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Release)
	return p
}

func own(t *testing.T, f Folder, privateURL string) *Presence {
	t.Helper()
	p := enter(t, f)
	if !p.IsOwner() {
		t.Fatal("the folder has an owner already")
	}
	if err := p.Admit(privateURL); err != nil {
		t.Fatal(err)
	}
	return p
}

// blocks fails the test unless step is still waiting when its context ends.
func blocks(t *testing.T, what string, step func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if err := step(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("%s did not wait: %v", what, err)
	}
}

func TestNewcomersWaitWhileAnOwnerStartsOrLeaves(t *testing.T) {
	t.Parallel()
	f := Folder(t.TempDir())
	newcomer := func(ctx context.Context) error { _, err := f.Enter(ctx); return err }

	owner := enter(t, f)
	blocks(t, "a newcomer to a starting owner", newcomer)
	if err := owner.Admit("nats://first"); err != nil {
		t.Fatal(err)
	}
	guest := enter(t, f)
	if guest.IsOwner() || guest.PrivateURL() != "nats://first" {
		t.Fatalf("the guest's presence is %+v", guest)
	}
	blocks(t, "an owner with a guest", owner.WaitForGuests)
	guest.Release()
	if err := owner.WaitForGuests(t.Context()); err != nil {
		t.Fatal(err)
	}
	blocks(t, "a newcomer to a leaving owner", newcomer)
	owner.Release()
	own(t, f, "nats://second")
}

func TestAServiceWaitsForAPrivateOwnerAndKeepsOthersOut(t *testing.T) {
	t.Parallel()
	f := Folder(t.TempDir())
	private := own(t, f, "nats://private")
	service, err := f.EnterAsService(t.Context(), func() {
		if _, err := f.EnterAsService(t.Context(), nil); !errors.Is(err, ErrServed) {
			t.Errorf("a second service got %v", err)
		}
		enter(t, f).Release()
		private.Release()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer service.Release()
	if err := service.Admit(""); err != nil {
		t.Fatal(err)
	}
	if command := enter(t, f); command.IsOwner() || command.PrivateURL() != "" {
		t.Errorf("a command's presence is %+v", command)
	}
}

func TestAGuestAlwaysHasExactlyOneOwner(t *testing.T) {
	t.Parallel()
	f := Folder(t.TempDir())
	var owners atomic.Int32
	visit := func() error {
		p, err := f.Enter(t.Context())
		if err != nil {
			return err
		}
		defer p.Release()
		if p.IsOwner() {
			owners.Add(1)
			defer owners.Add(-1)
			err = errors.Join(p.Admit("nats://private"), p.WaitForGuests(t.Context()))
		}
		time.Sleep(200 * time.Microsecond)
		if n := owners.Load(); n != 1 {
			t.Errorf("%d owners", n)
		}
		return err
	}
	var commands sync.WaitGroup
	for range 4 {
		commands.Go(func() {
			for range 40 {
				if err := visit(); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	commands.Wait()
}

func TestTheStoreIsPrivate(t *testing.T) {
	t.Parallel()
	f := Folder(t.TempDir() + "/data")
	if f.HasStore() {
		t.Fatal("a missing folder has a store")
	}
	if err := f.Create(); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(string(f)); err != nil || info.Mode().Perm() != 0o700 || !f.HasStore() {
		t.Errorf("the folder is %v, %v", info, err)
	}
}
