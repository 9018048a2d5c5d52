package classify

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

const (
	// blank stands in a wording for a byte that is no evidence. It is neither a letter nor a space.
	blank = 0
	// quoteEdge is how many folded bytes at each end of a caller's text are enough to know a quote of it.
	quoteEdge = 24
	// mostMatches bounds the searches through a caller's text that one pattern can cause.
	mostMatches = 8
)

// wording is a failure's message, read for signs of its class.
//
// A message may quote the caller's text in whole or in part, and nothing marks where. So a sign counts only if the
// caller's text does not hold it too. That may miss a real limit, which the next caller's turn then finds.
type wording struct {
	// message is as it was given. whole is the same in lower case, with its escapes blanked: the "n" of an escaped
	// newline could begin a sign that is not in the caller's text. own also has the edges of quotes blanked, where a
	// sign could be part the vendor's and part the caller's. An offset is the same in all three.
	message, whole, own string
	// chosen is all of the caller's text, folded.
	chosen string
}

func readWording(message string) *wording {
	text := []byte(message)
	for i, b := range text {
		if 'A' <= b && b <= 'Z' {
			text[i] += 'a' - 'A'
		}
	}
	for _, escape := range escapes {
		for _, span := range escape.pattern().FindAllStringIndex(message, -1) {
			clear(text[span[0]:span[1]])
		}
	}
	return &wording{message: message, whole: string(text), own: string(text)}
}

// without returns the wording less what it may be quoting of the given texts. Its cost is linear in their length.
func (w *wording) without(chosen []string) *wording {
	own := []byte(w.whole)
	var letters []byte
	var offsets []int
	for offset, b := range own {
		if isFolded(b) {
			letters, offsets = append(letters, b), append(offsets, offset)
		}
	}
	// blankOut blanks each run of the message that folds to edge. A short text is a quote only as whole words.
	blankOut := func(edge string) {
		for from := 0; edge != ""; from++ {
			found := bytes.Index(letters[from:], []byte(edge))
			if found < 0 {
				return
			}
			from += found
			start, end := offsets[from], offsets[from+len(edge)-1]+1
			inWord := start > 0 && isFolded(w.whole[start-1]) || end < len(own) && isFolded(w.whole[end])
			if len(edge) == quoteEdge || !inWord {
				clear(own[start:end])
			}
		}
	}
	edges := map[string]bool{}
	var all strings.Builder
	for _, text := range chosen {
		for _, form := range formsOf(text) {
			folded := fold(form)
			all.WriteString(folded)
			length := min(len(folded), quoteEdge)
			edges[folded[:length]], edges[folded[len(folded)-length:]] = true, true
		}
	}
	for edge := range edges {
		blankOut(edge)
	}
	return &wording{message: w.message, whole: w.whole, own: string(own), chosen: all.String()}
}

// isOwn reports whether a piece of the message is absent from the caller's text.
func (w *wording) isOwn(piece string) bool { return !strings.Contains(w.chosen, fold(piece)) }

// shows reports whether one of the phrases is in the message, be it in a quote.
func (w *wording) shows(phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(w.whole, phrase) })
}

// says reports whether one of the phrases is in the message, and is not the caller's.
func (w *wording) says(phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(w.own, phrase) && w.isOwn(phrase)
	})
}

// classBy returns the class of the first signs that the message says, or "".
func (w *wording) classBy(candidates ...signs) turn.Class {
	for _, candidate := range candidates {
		if w.says(candidate.phrases) {
			return candidate.class
		}
	}
	return ""
}

// matches is says for a pattern. A match may span an escape or the dots of a shortened quote, so it is the caller's
// if each of the pieces between those is.
func (w *wording) matches(pattern *regexp.Regexp) bool {
	isGap := func(r rune) bool { return r == blank || r == '.' || r == '…' }
	for _, match := range pattern.FindAllString(w.own, mostMatches) {
		if slices.ContainsFunc(strings.FieldsFunc(match, isGap), w.isOwn) {
			return true
		}
	}
	return false
}

// nextWord stops at an escape or at dots, after which a quote may differ from its source.
var nextWord = lazyregexp.New(`^[^a-z0-9\x00.…]*[a-z0-9]*`)

// status returns the HTTP status that the message names, or 0.
func (w *wording) status() int {
	for _, match := range statusInText().FindAllStringSubmatchIndex(w.own, mostMatches) {
		lead, start, end := match[0], match[2], match[3]
		// Any long text holds some such number, so it is taken for a quote only together with a word beside it.
		digits := w.own[start:end]
		if (lead == start || w.isOwn(w.own[lead:end])) && w.isOwn(digits+nextWord().FindString(w.whole[end:])) {
			status, _ := strconv.Atoi(digits) // The pattern admits only digits.
			return status
		}
	}
	return 0
}

// retryTime returns the time at which the message says to try again, or the zero time.
func (w *wording) retryTime(now time.Time) time.Time {
	text := []byte(w.message)
	for i := range text {
		if w.own[i] == blank {
			text[i] = blank
		}
	}
	// A quote may be cut anywhere in its time, so only what leads up to the first digit is compared.
	for i, span := range resetStart().FindAllIndex(text, -1) {
		if i >= mostMatches || !w.isOwn(w.own[span[0]:span[1]]) {
			clear(text[span[0]:span[1]])
		}
	}
	return retryTimeIn(string(text), now)
}
