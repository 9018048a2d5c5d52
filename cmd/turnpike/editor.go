package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// editor reads messages from the terminal, with line editing and a history.
type editor struct {
	keys    *keyboard
	decoder keyDecoder
	// history is never saved, since a file of messages would outlive `turnpike forget`.
	history []string

	// The other fields belong to the message that is being read. stale says that the view lags behind the line.
	ctx   context.Context
	line  *editedLine
	view  lineView
	stale bool
}

func newEditor(keys *keyboard) *editor {
	e := &editor{keys: keys}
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
	e.ctx, e.line, e.view, e.stale = ctx, newEditedLine(e.history), lineView{}, true
	for {
		pressed, err := e.decoder.next()
		switch {
		case errors.Is(err, syscall.EIO), pressed == keyCtrlD && len(e.line.text) == 0:
			err = io.EOF // With EIO, the terminal has been closed.
		case pressed == keyCtrlC:
			return "", e.endLine("^C (Ctrl-D ends the chat)")
		case pressed == keyEnter:
			message := string(e.line.text)
			if strings.TrimSpace(message) != "" && (e.history == nil || e.history[len(e.history)-1] != message) {
				e.history = append(e.history, message)
			}
			return message, e.endLine("")
		case pressed == keyCtrlZ:
			err = syscall.Kill(0, syscall.SIGTSTP) // The whole job is signalled, as the terminal would do.
		case pressed == keyClearScreen:
			e.view, e.stale = lineView{}, true
			_, err = os.Stderr.WriteString(eraseAll)
		default:
			e.line.press(pressed)
			e.stale = true
		}
		if err != nil {
			_ = e.endLine("") // The first error says more.
			return "", err
		}
	}
}

// endLine leaves the whole line on the screen, however tall it is, with a note after it.
func (e *editor) endLine(note string) error {
	e.line.press(keyEnd)
	whole := window{columns: e.window().columns, rows: math.MaxInt32}
	_, err := os.Stderr.WriteString(e.view.redraw(e.line, whole) + note + "\n")
	return err
}

// await waits for the keyboard. It draws the line only when no key waits, so a long paste is drawn once.
func (e *editor) await(into []byte) (int, error) {
	for e.ctx.Err() == nil {
		if e.keys.modes.resumed.Swap(false) {
			e.view, e.stale = lineView{}, true // The shell has written below the last drawing.
		}
		if e.stale && !e.keys.hasInput(0) {
			e.stale = false
			if _, err := os.Stderr.WriteString(e.view.redraw(e.line, e.window())); err != nil {
				return 0, err
			}
		}
		if e.keys.hasInput(lookEvery) {
			return e.keys.file.Read(into)
		}
	}
	return 0, context.Cause(e.ctx)
}

func (e *editor) window() window {
	columns, rows, err := term.GetSize(int(e.keys.file.Fd()))
	if err != nil || columns < 2 || rows < 1 {
		return window{columns: 80, rows: 24}
	}
	return window{columns: columns, rows: rows}
}
