package main

import (
	"slices"
	"strings"
)

// editedLine is a message that is being typed. The cursor is before the rune at its index.
type editedLine struct {
	text   []rune
	cursor int
	// recallable has the earlier messages and then this one, with their edits. recalled is the one that is shown.
	recallable []string
	recalled   int
}

func newEditedLine(history []string) *editedLine {
	return &editedLine{recallable: append(slices.Clone(history), ""), recalled: len(history)}
}

// press applies a key. It ignores those that do not edit.
func (l *editedLine) press(pressed key) {
	switch pressed {
	case keyLeft:
		l.cursor = l.characterBefore(l.cursor)
	case keyRight:
		l.cursor = l.characterAfter(l.cursor)
	case keyWordLeft:
		l.cursor = l.wordBefore()
	case keyWordRight:
		l.cursor = l.wordAfter()
	case keyHome:
		l.cursor = 0
	case keyEnd:
		l.cursor = len(l.text)
	case keyBackspace:
		l.erase(l.characterBefore(l.cursor), l.cursor)
	case keyDelete, keyCtrlD:
		l.erase(l.cursor, l.characterAfter(l.cursor))
	case keyEraseWord:
		l.erase(l.wordBefore(), l.cursor)
	case keyEraseToStart:
		l.erase(0, l.cursor)
	case keyEraseToEnd:
		l.erase(l.cursor, len(l.text))
	case keyTranspose:
		l.transpose()
	case keyUp:
		l.recall(l.recalled - 1)
	case keyDown:
		l.recall(l.recalled + 1)
	default:
		if pressed >= 0 {
			l.text = slices.Insert(l.text, l.cursor, rune(pressed))
			l.cursor++
		}
	}
}

func (l *editedLine) erase(from, to int) { l.text, l.cursor = slices.Delete(l.text, from, to), from }

// characterBefore returns where the character before a place starts. A character includes the marks that follow it.
func (l *editedLine) characterBefore(place int) int {
	for place--; place > 0 && columnsOf(l.text[place]) == 0; {
		place--
	}
	return max(place, 0)
}

func (l *editedLine) characterAfter(place int) int {
	for place++; place < len(l.text) && columnsOf(l.text[place]) == 0; {
		place++
	}
	return min(place, len(l.text))
}

func (l *editedLine) isBlank(place int) bool {
	return strings.ContainsRune(" \t\n\u3000", l.text[place])
}

// wordBefore returns where the word before the cursor starts.
func (l *editedLine) wordBefore() int {
	place := l.cursor
	for _, blank := range []bool{true, false} {
		for place > 0 && l.isBlank(place-1) == blank {
			place--
		}
	}
	return place
}

// wordAfter returns where the next word starts.
func (l *editedLine) wordAfter() int {
	place := l.cursor
	for _, blank := range []bool{false, true} {
		for place < len(l.text) && l.isBlank(place) == blank {
			place++
		}
	}
	return place
}

// transpose swaps the characters around the cursor, or at the end the last two, and moves past them.
func (l *editedLine) transpose() {
	end := l.characterAfter(l.cursor)
	middle := l.characterBefore(end)
	if start := l.characterBefore(middle); start < middle {
		copy(l.text[start:], slices.Concat(l.text[middle:end], l.text[start:middle]))
		l.cursor = end
	}
}

func (l *editedLine) recall(index int) {
	if 0 <= index && index < len(l.recallable) {
		l.recallable[l.recalled] = string(l.text)
		l.recalled, l.text = index, []rune(l.recallable[index])
		l.cursor = len(l.text)
	}
}
