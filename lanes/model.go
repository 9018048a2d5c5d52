package lanes

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const modelKeyLength = 12

// modelKey stands for a model's name wherever other accounts' turns are decided, since a caller wrote that name.
func modelKey(name string) string { return turn.Hash(strings.ToLower(name))[:modelKeyLength] }

// ModelNames is what a worker's config knows of a model.
type ModelNames struct {
	// Names has the name that the backend is given, then its aliases.
	Names []string
	// Listed is the first of them, unless only a caller has ever written it.
	Listed string
}

func (m ModelNames) Keys(route Route) (keys []string) {
	for _, name := range m.Names {
		keys = append(keys, modelKey(name))
	}
	if !slices.Contains(keys, route.ModelKey) {
		keys = append(keys, route.ModelKey)
	}
	return keys
}
