package main

import (
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// mode is how the terminal treats what is typed.
type mode int

const (
	// modeLines is the mode that the terminal was found in, where it echoes and edits lines itself.
	modeLines mode = iota
	// modeHeld keeps what is typed for the next prompt, unseen. Ctrl-C and Ctrl-Z are signals.
	modeHeld
	// modeKeys hands every key to the editor.
	modeKeys
)

// With these codes the terminal starts and stops marking where pasted text begins and ends.
const markPastes, stopMarkingPastes = "\x1b[?2004h", "\x1b[?2004l"

// terminalModes switches a terminal between the modes.
type terminalModes struct {
	descriptor int
	original   unix.Termios
	// resumed says that the process has come back from a suspension, so the line must be drawn again.
	resumed atomic.Bool

	mutex   sync.Mutex
	current mode
}

// takeOver puts the terminal in modeHeld until restore is called. While Ctrl-Z has the process suspended, the terminal
// is as it was found.
func (k *keyboard) takeOver() (restore func(), _ error) {
	original, err := unix.IoctlGetTermios(int(k.file.Fd()), getTermios)
	if err != nil {
		return nil, fmt.Errorf("read the terminal's settings: %w", err)
	}
	k.modes = &terminalModes{descriptor: int(k.file.Fd()), original: *original}
	jobSignals := make(chan os.Signal, 2)
	signal.Notify(jobSignals, syscall.SIGTSTP, syscall.SIGCONT)
	go func() { // Go cannot give SIGTSTP its usual effect back, so this lasts as long as the process.
		for received := range jobSignals {
			k.modes.followJob(received)
		}
	}()
	return k.enter(modeHeld), nil
}

// enter switches to a mode until leave is called. It does nothing to a terminal that has not been taken over.
func (k *keyboard) enter(next mode) (leave func()) {
	if k.modes == nil {
		return func() {}
	}
	previous := k.modes.swap(next)
	return func() { k.modes.swap(previous) }
}

func (t *terminalModes) swap(next mode) (previous mode) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	previous, t.current = t.current, next
	t.apply(next)
	return previous
}

func (t *terminalModes) followJob(received os.Signal) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if received == syscall.SIGTSTP {
		t.apply(modeLines)
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // A process may always signal itself.
	} else if t.current != modeLines {
		t.apply(t.current)
		t.resumed.Store(t.current == modeKeys)
	}
}

func (t *terminalModes) apply(wanted mode) {
	settings, pastes := t.original, stopMarkingPastes
	if wanted != modeLines {
		pastes = markPastes
		settings.Lflag &^= unix.ICANON | unix.ECHO | unix.IEXTEN
		settings.Iflag &^= unix.ICRNL
		settings.Cc[unix.VMIN], settings.Cc[unix.VTIME] = 1, 0
	}
	if wanted == modeKeys {
		settings.Lflag &^= unix.ISIG
	}
	_ = unix.IoctlSetTermios(t.descriptor, setTermios, &settings) // If the terminal is gone, the next read says so.
	fmt.Fprint(os.Stderr, pastes)
}
