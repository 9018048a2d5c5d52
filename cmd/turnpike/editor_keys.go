package main

import (
	"bufio"
	"errors"
	"unicode"
)

const (
	ctrlC, escape, backspace = '\x03', '\x1b', '\x7f'
	ctrlZ                    = "\x1a"
	pasteStart, pasteEnd     = "\x1b[200~", "\x1b[201~"
	wordLeft, wordRight      = "\x1b[1;3D", "\x1b[1;3C"
	home, end                = "\x1b[H", "\x1b[F"
)

var errCtrlC = errors.New("the line was dropped")

// editingKeys maps the escape sequences that terminals send to those that term.Terminal knows. Others are dropped.
var editingKeys = map[string]string{
	"[A": "\x1b[A", "[B": "\x1b[B", "[C": "\x1b[C", "[D": "\x1b[D", "[3~": "\x1b[3~",
	"OA": "\x1b[A", "OB": "\x1b[B", "OC": "\x1b[C", "OD": "\x1b[D",
	"[H": home, "OH": home, "[1~": home, "[7~": home, "[F": end, "OF": end, "[4~": end, "[8~": end,
	"[1;3D": wordLeft, "[1;5D": wordLeft, "b": wordLeft, "[1;3C": wordRight, "[1;5C": wordRight, "f": wordRight,
	"\x7f": "\x17",       // Alt-Backspace erases a word, as Ctrl-W does.
	"\r":   insert('\n'), // Alt-Enter breaks the line.
}

// keyDecoder turns a terminal's input into keys for term.Terminal, which edits only a single line of printable text.
// Line breaks, tabs and other control characters in a paste therefore go into the line as stand-ins.
type keyDecoder struct {
	in *bufio.Reader
	// hasMore reports whether more input comes at once, which tells an escape sequence from the Escape key.
	hasMore func() bool

	pasting, afterReturn bool
}

// next returns the next key, which is empty for input that means nothing to the line.
func (d *keyDecoder) next() (string, error) {
	r, _, err := d.in.ReadRune()
	endsCRLF := r == '\n' && d.afterReturn
	d.afterReturn = r == '\r'
	switch {
	case err != nil || endsCRLF:
		return "", err
	case d.pasting:
		return d.pasted(r), nil
	case r == escape:
		return d.sequence()
	case r == ctrlC:
		return "", errCtrlC
	case r != '\t' && (r < ' ' || r == backspace):
		return string(r), nil
	default:
		return insert(r), nil
	}
}

func (d *keyDecoder) pasted(r rune) string {
	if r == '\r' {
		return insert('\n')
	}
	if r == escape {
		// If the input ends here, the next read says so.
		if following, _ := d.in.Peek(len(pasteEnd) - 1); string(following) == pasteEnd[1:] {
			_, _ = d.in.Discard(len(following))
			d.pasting = false
			return ""
		}
	}
	return insert(r)
}

// sequence reads what follows an escape character.
func (d *keyDecoder) sequence() (string, error) {
	var read []byte
	for d.in.Buffered() > 0 || len(read) > 0 || d.hasMore() {
		next, err := d.in.ReadByte()
		if err != nil {
			return "", err
		}
		read = append(read, next)
		opens := len(read) == 1 && (next == '[' || next == 'O')
		isParameter := len(read) > 1 && ' ' <= next && next < '@'
		if !opens && !isParameter {
			break
		}
	}
	d.pasting = string(read) == pasteStart[1:]
	return editingKeys[string(read)], nil
}

// insert returns the key that puts a character in the line. It is marked as pasted, because term.Terminal would drop
// typed characters beyond the first 4,096.
func insert(r rune) string { return pasteStart + string(toStandIn(r)) + pasteEnd }

// The stand-ins are noncharacters, which Unicode sets aside for a program's own use.
const (
	firstStandIn = '\ufdd0' // This and the next 31 stand for the control characters below the space.
	// replacementStandIn is needed since term.Terminal takes the replacement character for half a key.
	replacementStandIn = '\ufffe'
)

func toStandIn(r rune) rune {
	switch {
	case r < ' ':
		return firstStandIn + r
	case r == unicode.ReplacementChar:
		return replacementStandIn
	default:
		return r
	}
}

func fromStandIn(r rune) rune {
	switch {
	case firstStandIn <= r && r < firstStandIn+' ':
		return r - firstStandIn
	case r == replacementStandIn:
		return unicode.ReplacementChar
	default:
		return r
	}
}

// toVisible returns the sign that is drawn for a character of the line. It spares the editor's own escape sequences.
func toVisible(r rune) rune {
	switch meant := fromStandIn(r); {
	case r < ' ':
		return r
	case meant == '\n':
		return '↵'
	case meant == '\t':
		return '⇥'
	case unicode.IsControl(meant):
		return unicode.ReplacementChar
	default:
		return meant
	}
}
