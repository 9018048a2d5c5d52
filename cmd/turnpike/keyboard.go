package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// lookEvery is how often a wait for typing checks whether it should end.
const lookEvery = 50 * time.Millisecond

// errUnwanted ends the wait for a line that is no longer wanted.
var errUnwanted = errors.New("the question is over")

// keyboard reads lines from the terminal. It reads only while a line is wanted, so the rest is left for the shell.
type keyboard struct {
	file *os.File
	// modes is nil unless a chat has taken the terminal over.
	modes *terminalModes
}

// openKeyboard returns nil unless someone can see a question on stderr and answer it on stdin.
func openKeyboard() *keyboard {
	input := int(os.Stdin.Fd())
	if !term.IsTerminal(input) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	// A job in the background would be stopped at its first read.
	if foreground, err := unix.IoctlGetInt(input, unix.TIOCGPGRP); err == nil && foreground != unix.Getpgrp() {
		return nil
	}
	return &keyboard{file: os.Stdin}
}

// hasInput reports whether something to read, or the end of the input, comes within the wait.
func (k *keyboard) hasInput(wait time.Duration) bool {
	var readable unix.FdSet
	readable.Set(int(k.file.Fd()))
	timeout := unix.NsecToTimeval(wait.Nanoseconds())
	ready, err := unix.Select(int(k.file.Fd())+1, &readable, nil, nil, &timeout)
	return err == nil && ready > 0
}

// read returns one line, since a terminal gives no more at a time.
func (k *keyboard) read() (string, error) {
	const longestLine = 4096
	line := make([]byte, longestLine)
	size, err := k.file.Read(line)
	return strings.TrimSpace(strings.ToValidUTF8(string(line[:size]), "")), err
}

// discard drops what was typed ahead, even half a line, since it cannot answer a question that nobody has seen.
func (k *keyboard) discard() {
	_ = flushInput(int(k.file.Fd())) // If the terminal is gone, the next read says so.
}

// readLine waits for a line while it is wanted. The end of the input is an empty line.
func (k *keyboard) readLine(ctx context.Context, wanted func() bool) (string, error) {
	for ctx.Err() == nil && wanted() {
		if k.hasInput(lookEvery) {
			line, err := k.read()
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return line, err
		}
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return "", errUnwanted
}

func meansYes(line string) bool {
	return strings.EqualFold(line, "y") || strings.EqualFold(line, "yes")
}
