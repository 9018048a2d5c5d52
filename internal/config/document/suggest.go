package document

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest returns the end of an error message about an unknown word: the nearest known word if one is near, and
// otherwise the list of choices.
func Suggest(word string, known []string) string {
	match, edits := nearest(word, known)
	if edits <= max(len(match)/3, 1) {
		return fmt.Sprintf("did you mean %q?", match)
	}
	if len(known) == 0 {
		return "none is defined"
	}
	return "use one of " + strings.Join(slices.Sorted(slices.Values(known)), ", ")
}

// Misspelt reports whether an unknown word is too close to a known one to be a word of its own.
func Misspelt(word string, known []string) bool {
	match, edits := nearest(word, known)
	return edits <= 1 || edits == 2 && len(match) >= 8
}

func nearest(word string, known []string) (match string, edits int) {
	const longestWord, far = 300, 1000
	edits = far
	if len(word) > longestWord {
		return "", edits
	}
	for _, candidate := range known {
		if d := distance(strings.ToLower(word), strings.ToLower(candidate)); d < edits {
			match, edits = candidate, d
		}
	}
	return match, edits
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	beforeLast, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(last[j], row[j-1], last[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], last[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], beforeLast[j-2]+1)
			}
		}
		beforeLast, last, row = last, row, beforeLast
	}
	return last[len(b)]
}
