package turn

import (
	"regexp"
	"strings"
)

const (
	// MinPrefixLength keeps a slip of the finger from naming a turn.
	MinPrefixLength = 4
	// MaxMatches is the most turns that a search by IDPrefix returns.
	MaxMatches = 10
)

var prefixPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}(\.[a-z2-7]{0,20}|\.[a-z2-7]{20}\.[a-z2-7]{0,16})?$`)

// IDPrefix is how a turn's id starts, or how the last of its three tokens does.
type IDPrefix string

// Search asks for the turns whose ids match a prefix.
type Search struct {
	Prefix IDPrefix `json:"prefix"`
}

// Check refuses text that could match no id, or is too short. Call it before the prefix goes into a subject.
func (p IDPrefix) Check() error {
	if len(p) < MinPrefixLength || !prefixPattern.MatchString(string(p)) {
		return Refuse(CodeInvalid, "%.120q is not a turn id; give one like %s, or %d or more characters from the "+
			"start of it or of its last part", string(p), NewConversationID(Operator, "").Turn(""), MinPrefixLength)
	}
	return nil
}

// Matches reports whether the id, or its last token, starts with the prefix.
func (p IDPrefix) Matches(id ID) bool {
	lastToken := string(id[strings.LastIndexByte(string(id), '.')+1:])
	return strings.HasPrefix(string(id), string(p)) || strings.HasPrefix(lastToken, string(p))
}
