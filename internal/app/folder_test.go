package app

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func enter(t *testing.T, f folder) *seat {
	t.Helper()
	s, err := f.enter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.release)
	return s
}

func own(t *testing.T, f folder, privateURL string) *seat {
	t.Helper()
	s := enter(t, f)
	if s.owner == nil {
		t.Fatal("the folder has an owner already")
	}
	if err := s.admit(privateURL); err != nil {
		t.Fatal(err)
	}
	return s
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
	f := folder(t.TempDir())
	newcomer := func(ctx context.Context) error { _, err := f.enter(ctx); return err }

	owner := enter(t, f)
	blocks(t, "a newcomer to a starting owner", newcomer)
	if err := owner.admit("nats://first"); err != nil {
		t.Fatal(err)
	}
	guest := enter(t, f)
	if guest.owner != nil || guest.privateURL != "nats://first" {
		t.Fatalf("the guest's seat is %+v", guest)
	}
	blocks(t, "an owner with a guest", owner.outstay)
	guest.release()
	if err := owner.outstay(t.Context()); err != nil {
		t.Fatal(err)
	}
	blocks(t, "a newcomer to a leaving owner", newcomer)
	owner.release()
	own(t, f, "nats://second")
}

func TestAServiceWaitsForAPrivateOwnerAndKeepsOthersOut(t *testing.T) {
	t.Parallel()
	f := folder(t.TempDir())
	private := own(t, f, "nats://private")
	service, err := f.claim(t.Context(), func() {
		if _, err := f.claim(t.Context(), nil); !errors.Is(err, errServed) {
			t.Errorf("a second service got %v", err)
		}
		enter(t, f).release()
		private.release()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer service.release()
	if err := service.admit(""); err != nil {
		t.Fatal(err)
	}
	if command := enter(t, f); command.owner != nil || command.privateURL != "" {
		t.Errorf("a command's seat is %+v", command)
	}
}

func TestAGuestAlwaysHasExactlyOneOwner(t *testing.T) {
	t.Parallel()
	f := folder(t.TempDir())
	var owners atomic.Int32
	visit := func() error {
		s, err := f.enter(t.Context())
		if err != nil {
			return err
		}
		defer s.release()
		if s.owner != nil {
			owners.Add(1)
			defer owners.Add(-1)
			err = errors.Join(s.admit("nats://private"), s.outstay(t.Context()))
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
	f := folder(t.TempDir() + "/data")
	if f.hasStore() {
		t.Fatal("a missing folder has a store")
	}
	if err := f.create(); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(string(f)); err != nil || info.Mode().Perm() != 0o700 || !f.hasStore() {
		t.Errorf("the folder is %v, %v", info, err)
	}
}
