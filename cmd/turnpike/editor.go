package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// editor reads messages from the terminal, with line editing and a history. term.Terminal does the editing; keyDecoder
// stands between it and the keyboard.
type editor struct {
	keys    *keyboard
	decoder keyDecoder
	out     *bufio.Writer
	history history

	// ctx and line belong to the message that is being read.
	ctx  context.Context
	line *term.Terminal
}

func newEditor(keys *keyboard) *editor {
	e := &editor{keys: keys, out: bufio.NewWriter(os.Stderr)}
	e.decoder = keyDecoder{in: bufio.NewReader(readerFunc(e.await)), hasMore: func() bool {
		return keys.hasInput(lookEvery)
	}}
	return e
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

// read returns the next message, or io.EOF after Ctrl-D. Ctrl-C drops what was typed, and gives an empty message.
func (e *editor) read(ctx context.Context) (string, error) {
	defer e.keys.enter(modeKeys)()
	defer e.out.Flush()
	e.ctx, e.line = ctx, term.NewTerminal(e, "> ")
	e.line.History = &e.history
	e.fitWindow()
	line, err := e.line.ReadLine()
	if err == nil || errors.Is(err, term.ErrPasteIndicator) {
		return strings.Map(fromStandIn, line), nil
	}
	if errors.Is(err, errCtrlC) {
		_, err = e.out.WriteString("^C (Ctrl-D ends the chat)\n")
		return "", err
	}
	_ = e.out.WriteByte('\n') // The error of the read says more.
	if errors.Is(err, syscall.EIO) {
		err = io.EOF // The terminal has been closed.
	}
	return "", err
}

// Read gives the line one key at a time, so that what is typed beyond its end stays here for the next.
func (e *editor) Read(into []byte) (int, error) {
	key, err := e.decoder.next()
	if key == ctrlZ {
		// The whole job is signalled, as the terminal would do.
		return 0, syscall.Kill(0, syscall.SIGTSTP)
	}
	return copy(into, key), err
}

// Write shows what the line draws.
func (e *editor) Write(drawn []byte) (int, error) {
	_, err := e.out.WriteString(strings.Map(toVisible, string(drawn)))
	return len(drawn), err
}

// await waits for the keyboard, and meanwhile keeps the line drawn to the window's width.
func (e *editor) await(into []byte) (int, error) {
	for e.ctx.Err() == nil {
		e.fitWindow()
		if e.keys.modes.resumed.Swap(false) {
			_, _ = e.line.Write(nil) // This draws the line again, and the flush reports a failure.
		}
		if err := e.out.Flush(); err != nil {
			return 0, err
		}
		if e.keys.hasInput(lookEvery) {
			return e.keys.file.Read(into)
		}
	}
	return 0, context.Cause(e.ctx)
}

func (e *editor) fitWindow() {
	if width, height, err := term.GetSize(int(e.keys.file.Fd())); err == nil && width > 0 {
		_ = e.line.SetSize(width, height) // The next flush reports a failure to draw.
	}
}

// history implements term.History. It is never saved, since a file of messages would outlive `turnpike forget`.
type history struct{ lines []string }

func (h *history) Add(line string) {
	if strings.TrimSpace(line) != "" && (h.Len() == 0 || h.At(0) != line) {
		h.lines = append(h.lines, line)
	}
}

func (h *history) Len() int { return len(h.lines) }

func (h *history) At(back int) string { return h.lines[len(h.lines)-1-back] }
