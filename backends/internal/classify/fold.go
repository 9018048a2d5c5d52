package classify

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// fold keeps only a text's ASCII letters and digits, in lower case. A quote then compares equal however it was wrapped,
// spaced or capitalised.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		// A few other letters, such as the long s and the Kelvin sign, change case to ASCII ones.
		r = unicode.ToLower(unicode.ToUpper(r))
		if r <= unicode.MaxASCII && isFolded(byte(r)) {
			return r
		}
		return -1
	}, text)
}

func isFolded(b byte) bool { return 'a' <= b && b <= 'z' || '0' <= b && b <= '9' }

// escapes are the codes that a program may put into a quote, or take out of it: those of JSON, URLs and terminals.
var escapes = []struct {
	pattern func() *regexp.Regexp
	// hexAt is the length of what precedes the character's number, in a code that has one.
	hexAt int
}{
	{lazyregexp.New(`\\(?:u[[:xdigit:]]{4}|[bfnrt\\])`), len(`\u`)},
	{lazyregexp.New(`%[[:xdigit:]]{2}`), len(`%`)},
	{lazyregexp.New(`\x1b\[[0-9;?]*[A-Za-z]`), 0},
}

// formsOf returns a text, and what it becomes when each kind of escape in it is decoded.
func formsOf(text string) []string {
	forms := []string{text}
	for _, escape := range escapes {
		if !escape.pattern().MatchString(text) {
			continue
		}
		forms = append(forms, escape.pattern().ReplaceAllStringFunc(text, func(code string) string {
			number, err := strconv.ParseUint(code[escape.hexAt:], 16, 16)
			if err != nil {
				return "" // It stands for no letter or digit.
			}
			return string(rune(number))
		}))
	}
	return forms
}
