package main

import "bufio"

// key is a character to put in the line, or else one of the negative constants.
type key rune

const (
	keyNone key = -1 - iota
	keyEnter
	keyCtrlC
	keyCtrlD
	keyCtrlZ
	keyClearScreen
	keyUp
	keyDown
	keyLeft
	keyRight
	keyWordLeft
	keyWordRight
	keyHome
	keyEnd
	keyBackspace
	keyDelete
	keyEraseWord
	keyEraseToStart
	keyEraseToEnd
	keyTranspose
)

const (
	escape, backspace    = '\x1b', '\x7f'
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// ctrl, added to a capital letter, gives what the terminal sends for Ctrl and that letter.
	ctrl = -'@'
)

// controlKeys has the control characters that mean something.
var controlKeys = map[rune]key{
	'\r': keyEnter, '\n': keyEnter, '\t': '\t', backspace: keyBackspace, ctrl + 'H': keyBackspace,
	ctrl + 'C': keyCtrlC, ctrl + 'D': keyCtrlD, ctrl + 'Z': keyCtrlZ, ctrl + 'L': keyClearScreen,
	ctrl + 'P': keyUp, ctrl + 'N': keyDown, ctrl + 'B': keyLeft, ctrl + 'F': keyRight,
	ctrl + 'A': keyHome, ctrl + 'E': keyEnd, ctrl + 'T': keyTranspose,
	ctrl + 'W': keyEraseWord, ctrl + 'U': keyEraseToStart, ctrl + 'K': keyEraseToEnd,
}

// escapeKeys has what common terminals send after an escape character.
var escapeKeys = map[string]key{
	"[A": keyUp, "[B": keyDown, "[C": keyRight, "[D": keyLeft, "[3~": keyDelete,
	"OA": keyUp, "OB": keyDown, "OC": keyRight, "OD": keyLeft,
	"[H": keyHome, "OH": keyHome, "[1~": keyHome, "[7~": keyHome,
	"[F": keyEnd, "OF": keyEnd, "[4~": keyEnd, "[8~": keyEnd,
	"[1;3D": keyWordLeft, "[1;5D": keyWordLeft, "b": keyWordLeft,
	"[1;3C": keyWordRight, "[1;5C": keyWordRight, "f": keyWordRight,
	"\x7f": keyEraseWord, // Alt-Backspace
	"\r":   '\n',         // Alt-Enter
}

func lookUpKey[Input comparable](keys map[Input]key, input Input) key {
	if found, known := keys[input]; known {
		return found
	}
	return keyNone
}

// keyDecoder turns a terminal's input into keys. All that is pasted is text, even a control character.
type keyDecoder struct {
	in *bufio.Reader
	// hasMore reports whether more input comes at once, which tells an escape sequence from the Escape key.
	hasMore func() bool

	pasting, afterReturn bool
}

// next returns the next key, which is keyNone for input that means nothing to the line.
func (d *keyDecoder) next() (key, error) {
	r, _, err := d.in.ReadRune()
	endsCRLF := r == '\n' && d.afterReturn
	d.afterReturn = r == '\r'
	switch {
	case err != nil || endsCRLF:
		return keyNone, err
	case d.pasting:
		return d.pasted(r), nil
	case r == escape:
		return d.sequence()
	case r < ' ' || r == backspace:
		return lookUpKey(controlKeys, r), nil
	default:
		return key(r), nil
	}
}

func (d *keyDecoder) pasted(r rune) key {
	if r == '\r' {
		return '\n'
	}
	if r == escape {
		// If the input ends here, the next read says so.
		if following, _ := d.in.Peek(len(pasteEnd) - 1); string(following) == pasteEnd[1:] {
			_, _ = d.in.Discard(len(following))
			d.pasting = false
			return keyNone
		}
	}
	return key(r)
}

// sequence reads what follows an escape character.
func (d *keyDecoder) sequence() (key, error) {
	var read []byte
	for d.in.Buffered() > 0 || len(read) > 0 || d.hasMore() {
		next, err := d.in.ReadByte()
		if err != nil {
			return keyNone, err
		}
		read = append(read, next)
		opens := len(read) == 1 && (next == '[' || next == 'O')
		isParameter := len(read) > 1 && ' ' <= next && next < '@'
		if !opens && !isParameter {
			break
		}
	}
	d.pasting = string(read) == pasteStart[1:]
	return lookUpKey(escapeKeys, string(read)), nil
}
