package classify

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

const (
	// blank replaces a byte of the message that must not count as evidence. It is neither a letter nor a space.
	blank = 0
	// quoteEdge is how many folded bytes, from the start or the end of a caller's text, identify a quote of it.
	quoteEdge = 24
	// mostMatches bounds how many matches of one pattern are looked up in the caller's text, which may be long.
	mostMatches = 8
)

// wording is a failure's message, prepared for a search for signs.
//
// A message may quote the caller's text in whole or in part, and nothing marks where. So a sign counts only if the
// caller's text does not hold it too. That may miss a real limit, which the next caller's turn then finds.
//
// The three forms of the message have the same length, so an offset in one is valid in the others.
type wording struct {
	// message is as it was given.
	message string
	// lower is the message in lower case, with its escapes blanked. Otherwise the "n" of an escaped newline could begin
	// a sign that is not in the caller's text.
	lower string
	// unquoted is lower with the first and last words of each quote blanked too. Otherwise a sign could be made of the
	// vendor's words on one side of the quote's edge and the caller's on the other.
	unquoted string
	// callerText is all of the caller's text, folded.
	callerText string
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
	return &wording{message: message, lower: string(text), unquoted: string(text)}
}

// without returns the wording less what it may be quoting of the given texts. Its cost is linear in their length.
func (w *wording) without(callerTexts []string) *wording {
	edges := map[string]bool{}
	var all strings.Builder
	for _, text := range callerTexts {
		for _, form := range formsOf(text) {
			folded := fold(form)
			all.WriteString(folded)
			length := min(len(folded), quoteEdge)
			edges[folded[:length]] = true
			edges[folded[len(folded)-length:]] = true
		}
	}
	return &wording{message: w.message, lower: w.lower, unquoted: blankEdges(w.lower, edges), callerText: all.String()}
}

// blankEdges blanks each stretch of the message that folds to one of the edges.
func blankEdges(message string, edges map[string]bool) string {
	// letters is the folded message, and offsets says where in the message each of its bytes is.
	var letters []byte
	var offsets []int
	blanked := []byte(message)
	for offset, b := range blanked {
		if isFolded(b) {
			letters = append(letters, b)
			offsets = append(offsets, offset)
		}
	}
	for edge := range edges {
		for from := 0; edge != ""; from++ {
			found := bytes.Index(letters[from:], []byte(edge))
			if found < 0 {
				break
			}
			from += found
			start, end := offsets[from], offsets[from+len(edge)-1]+1
			startsInWord := start > 0 && isFolded(message[start-1])
			endsInWord := end < len(message) && isFolded(message[end])
			// A short text, such as a model named "m", is a quote only where it stands as whole words.
			if len(edge) == quoteEdge || !startsInWord && !endsInWord {
				clear(blanked[start:end])
			}
		}
	}
	return string(blanked)
}

// isVendors reports whether a piece of the message is the vendor's own, because the caller's text does not hold it.
func (w *wording) isVendors(piece string) bool { return !strings.Contains(w.callerText, fold(piece)) }

// shows reports whether one of the phrases is anywhere in the message, even in a quote.
func (w *wording) shows(phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(w.lower, phrase) })
}

// says reports whether one of the phrases is in the message, and is not the caller's.
func (w *wording) says(phrases []string) bool { return w.saysIn(w.unquoted, phrases) }

// saysIn is says for a part of the unquoted message.
func (w *wording) saysIn(part string, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(part, phrase) && w.isVendors(phrase)
	})
}

// matches reports whether the pattern matches a part of the message that is not the caller's. A match may span an
// escape, or the dots of a shortened quote, so the pieces between those are looked up one by one.
func (w *wording) matches(pattern *regexp.Regexp) bool {
	isGap := func(r rune) bool { return r == blank || r == '.' || r == '…' }
	for _, match := range pattern.FindAllString(w.unquoted, mostMatches) {
		if slices.ContainsFunc(strings.FieldsFunc(match, isGap), w.isVendors) {
			return true
		}
	}
	return false
}

// nextWord matches the word that a text starts with. It stops at an escape or at dots, after which a quote may differ
// from its source.
var nextWord = lazyregexp.New(`^[^a-z0-9\x00.…]*[a-z0-9]*`)

// status returns the HTTP status that the message names, and the offset of its digits. It is 0 if there is none.
func (w *wording) status() (status, offset int) {
	for _, match := range statusInText().FindAllStringSubmatchIndex(w.unquoted, mostMatches) {
		label, start, end := match[0], match[2], match[3]
		// Any long text holds some such number. So it counts as quoted only if the caller's text also has it with the
		// word before it, or with the word after it.
		digits := w.unquoted[start:end]
		quotedWithLabel := label < start && !w.isVendors(w.unquoted[label:end])
		if !quotedWithLabel && w.isVendors(digits+nextWord().FindString(w.lower[end:])) {
			status, _ = strconv.Atoi(digits) // The pattern admits only digits.
			return status, start
		}
	}
	return 0, 0
}

// retryTime returns the time at which the message says to try again, or the zero time.
func (w *wording) retryTime(now time.Time) time.Time {
	text := []byte(w.message)
	for i := range text {
		if w.unquoted[i] == blank {
			text[i] = blank
		}
	}
	// A quote may be cut off in the middle of a time, so only the words up to its first digit are looked up.
	for i, span := range resetStart().FindAllIndex(text, -1) {
		if i >= mostMatches || !w.isVendors(w.unquoted[span[0]:span[1]]) {
			clear(text[span[0]:span[1]])
		}
	}
	return retryTimeIn(string(text), now)
}
