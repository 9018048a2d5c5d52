package schema

import (
	"crypto/sha256"
	"sync"
)

// maxChecked bounds the memory of checked at about a megabyte.
const maxChecked = 16_384

// checked holds the schemas that were found good, since a tool loop sends the same ones in every round.
var checked keySet

type key [sha256.Size]byte

func keyOf(schema []byte) key { return sha256.Sum256(schema) }

type keySet struct {
	mutex sync.Mutex
	keys  map[key]bool
}

func (s *keySet) has(wanted key) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.keys[wanted]
}

// add starts again with an empty set when it is full.
func (s *keySet) add(added key) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.keys == nil || len(s.keys) >= maxChecked {
		s.keys = map[key]bool{}
	}
	s.keys[added] = true
}
