package classify

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// A message has up to three parts. In
//
//	API Error: 400 messages.0: invalid value: "some text"
//
// the labels are "API Error: 400 ", which programs added as they passed the message on. The vendor's own message
// follows, and its opening is "messages.0". The rest may be a quote, even of text that the worker does not have.

// These are the parts of a JSON body, which may itself lie in a JSON string, that can come before its message.
const (
	jsonQuote  = `[\\\x00]*"`
	jsonSpace  = `[\s\x00]*`
	jsonMember = jsonQuote + `(?:type|code|status|object|param|request_id)` + jsonQuote + `:` + jsonSpace +
		`(?:` + jsonQuote + `[\w.-]*` + jsonQuote + `|\w+),`
	jsonError    = jsonQuote + `error` + jsonQuote + `:`
	jsonEnvelope = `\{(?:[\s\x00{]|` + jsonError + `|` + jsonMember + `)*` +
		jsonQuote + `(?:message|error|detail)` + jsonQuote + `:` + jsonSpace + jsonQuote
)

var (
	// labels lists what is known to come before a vendor's message. It cannot take just any word before a colon, since
	// that is also how a vendor introduces a quote.
	labels = lazyregexp.New(`^(?:` + strings.Join([]string{
		// Claude Code puts these before every 401 and 403, whatever the cause.
		`(?:failed to authenticate\.|please run /login ·) api error`,
		`(?:api |stream )?[\w.]*(?:error|exception)\b`,
		`(?:claude|codex|gemini|[\w.-]*-cli):`,
		`(?:fatal|http|unexpected|last|status|code|request failed(?: with)?|request rejected|exceeded retry limit)\b`,
		`[45]\d\d\b`,
		`(?:bad request|forbidden|unprocessable \w+)\b`,
		// AWS starts by naming who was refused.
		`user: arn:\S+`,
		jsonEnvelope,
		// This is any space or punctuation that cannot start a quote.
		`[^\w"'\x60“‘«{<]`,
	}, "|") + `)*`)
	// quoteStart matches the first place in a vendor's message at which a quote may begin.
	quoteStart = lazyregexp.New(`[:="\x60“‘«{<\[\n\x00]|(?:^|\W)'`)
	// leadIn matches a word that may come before a sign, as those of "You have reached your usage limit" do.
	leadIn = lazyregexp.New(`^(?:you(?:'ve|’ve|'re|’re|r)?|the|this|have|has|is|are|reached|exceeded|its|account|` +
		`project|workspace|organization|resource|api|claude|ai|opus|sonnet|daily|weekly|monthly|sorry,) `)
)

// opening locates the start of the vendor's own message. Both are offsets into a wording.
type opening struct {
	// start is where the labels end, and end is where a quote may begin.
	start, end int
}

func (w *wording) findOpening() opening {
	start := len(labels().FindString(w.lower))
	quote := quoteStart().FindStringIndex(w.lower[start:])
	if quote == nil {
		return opening{start: start, end: len(w.lower)}
	}
	return opening{start: start, end: start + quote[0]}
}

// labelsSay reports whether one of the phrases is among the labels.
func (e *evidence) labelsSay(phrases []string) bool {
	return e.words.saysIn(e.words.unquoted[:e.opening.start], phrases)
}

// openingSays reports whether the vendor says one of the phrases before any quote can begin.
func (e *evidence) openingSays(phrases []string) bool {
	return e.words.saysIn(e.words.unquoted[e.opening.start:e.opening.end], phrases) || e.codeSays(phrases)
}

// startsWith reports whether the vendor's message starts with one of the phrases. It is stricter than openingSays,
// since a vendor may also quote with no punctuation, as in "Unknown parameter x".
func (e *evidence) startsWith(phrases []string) bool {
	for at := e.opening.start; ; {
		isAt := func(phrase string) bool {
			// A vendor sends a name such as insufficient_quota as a code, and starts no sentence with it.
			isName := strings.Contains(phrase, "_")
			return !isName && strings.HasPrefix(e.words.unquoted[at:], phrase) && e.words.isVendors(phrase)
		}
		if slices.ContainsFunc(phrases, isAt) {
			return true
		}
		word := leadIn().FindString(e.words.lower[at:])
		if word == "" {
			return e.codeSays(phrases)
		}
		at += len(word)
	}
}
