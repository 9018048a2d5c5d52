package lanes

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const modelKeyLength = 12

// modelKey is a hash of a model's name. A caller chooses that name, so records that other accounts can see, such as
// cooldowns, hold only the key.
func modelKey(name string) string { return turn.Hash(strings.ToLower(name))[:modelKeyLength] }

// ModelNames is what a worker's config knows of a model.
type ModelNames struct {
	// Names has the name that the backend is given, then its aliases.
	Names []string
	// Listed is the model's name if the config has it, and so is safe to show to anyone. Otherwise it is empty.
	Listed string
}

// Keys returns the keys of all the model's names, and that of the route.
func (m ModelNames) Keys(route Route) (keys []string) {
	for _, name := range m.Names {
		keys = append(keys, modelKey(name))
	}
	if !slices.Contains(keys, route.ModelKey) {
		keys = append(keys, route.ModelKey)
	}
	return keys
}
