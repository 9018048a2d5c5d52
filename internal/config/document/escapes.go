package document

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// escapePattern takes a run of \u escapes as one, since two of them may be the halves of one character.
var escapePattern = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\x[[:xdigit:]]{2}|\\0\d|\\(?s:.)`)

var namedEscapes = map[string]string{
	`\b`: "\b", `\f`: "\f", `\n`: "\n", `\r`: "\r", `\t`: "\t", `\v`: "\v", `\0`: "\x00",
	// A backslash at the end of a line joins it to the next.
	"\\\n": "", "\\\r": "", "\\\u2028": "", "\\\u2029": "",
}

// unescape replaces the escapes of JSON5 in what stands between a string's quotes.
func unescape(text string) (value string, err error) {
	value = escapePattern.ReplaceAllStringFunc(text, func(escape string) string {
		if meaning, isNamed := namedEscapes[escape]; isNamed {
			return meaning
		}
		letter := escape[1]
		isCode := letter == 'u' || letter == 'x'
		switch {
		case isCode && len(escape) > len(`\u`):
			var units []uint16
			for digits := range strings.SplitSeq(escape[2:], escape[:2]) {
				unit, _ := strconv.ParseUint(digits, 16, 16) // The pattern has checked them.
				units = append(units, uint16(unit))
			}
			return string(utf16.Decode(units))
		case isCode || letter >= '0' && letter <= '9':
			err = errors.New(`this string has a bad escape; write a backslash as \\, and a character's code as \u001b`)
		}
		return escape[1:] // Any other character stands for itself.
	})
	return value, err
}
