package turn

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
)

// Operator is the name of the account that sees and controls every other.
const Operator = "default"

// ID names a turn. It has three tokens, account.conversation.key, of which the last two are hashes. That makes it safe
// to use as the end of a NATS subject.
type ID string

// ConversationID names a conversation. It is the first two tokens of the ID of each of its turns.
type ConversationID string

const (
	conversationHashLength = 20
	keyHashLength          = 16
)

var (
	hashAlphabet   = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	accountPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	idPattern      = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}\.[a-z2-7]{20}\.[a-z2-7]{16}$`)
)

// Hash turns any text into 52 characters that are safe in a subject, a key and a file name.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hashAlphabet.EncodeToString(sum[:])
}

// CheckAccount refuses a name that could not be one token of a NATS subject.
func CheckAccount(account string) error {
	if !accountPattern.MatchString(account) {
		return Refuse(CodeInvalid,
			"account %.80q must be 1 to 64 of a-z, 0-9, _ and -, starting with a letter or digit", account)
	}
	return nil
}

// NewConversationID derives the id of an account's conversation from the caller's name for it.
func NewConversationID(account, conversation string) ConversationID {
	return ConversationID(account + "." + Hash(conversation)[:conversationHashLength])
}

// Turn derives the id of the turn that has this key in the conversation.
func (c ConversationID) Turn(key string) ID {
	return ID(string(c) + "." + Hash(key)[:keyHashLength])
}

// Check refuses text that is not a turn's id. Call it before an id from outside goes into a subject.
func (id ID) Check() error {
	if !idPattern.MatchString(string(id)) {
		example := NewConversationID(Operator, "").Turn("")
		return Refuse(CodeInvalid, "%.120q is not a turn id; one looks like %s", string(id), example)
	}
	return nil
}

// Account returns the account that owns the turn.
func (id ID) Account() string {
	account, _, _ := strings.Cut(string(id), ".")
	return account
}

// Conversation returns the id of the turn's conversation.
func (id ID) Conversation() ConversationID {
	return ConversationID(id[:max(strings.LastIndexByte(string(id), '.'), 0)])
}

// Check refuses text that is not a conversation's id.
func (c ConversationID) Check() error { return c.Turn("").Check() }
