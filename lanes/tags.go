package lanes

import (
	"hash/crc32"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/turn"
)

// Tags are one-byte hashes of a turn's provider, model and user. They let a listing pass over nearly all turns that its
// filters leave out without reading them, and they are too short to tell a name. The zero value stands for any turn.
type Tags [3]uint8

// TagsOf returns the tags of a turn.
func TagsOf(model, user string) Tags {
	provider, _ := turn.SplitModel(clip.Text(model, maxChargedName))
	return Tags{tag(provider), tag(model), tag(user)}
}

// tag is never 0. It covers as much of a name as a Charge has.
func tag(name string) uint8 {
	return 1 + uint8(crc32.ChecksumIEEE([]byte(clip.Text(name, maxChargedName)))%255)
}

// MayMatch returns false if the turn cannot pass a query's filters on the model and the user.
func (t Tags) MayMatch(query turn.Query) bool {
	provider, model, user := t[0], t[1], t[2]
	return t == Tags{} ||
		(query.Model == "" || tag(query.Model) == provider || tag(query.Model) == model) &&
			(query.User == "" || tag(query.User) == user)
}
