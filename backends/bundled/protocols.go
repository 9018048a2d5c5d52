package bundled

import (
	"maps"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/ollama"
	"github.com/turnpike/turnpike/backends/openai"
)

// APIConstructor makes the backend of a provider that is reached over HTTP.
type APIConstructor func(id string, api backends.API) backends.Backend

var apiConstructors = map[string]APIConstructor{
	"anthropic-messages": anthropic.Backend,
	"ollama":             ollama.Backend,
	"openai-completions": openai.Backend,
	"openai-responses":   openai.ResponsesBackend,
}

// Protocols lists the API protocols that Turnpike speaks, by their names in models.providers.<id>.api.
func Protocols() []string { return slices.Sorted(maps.Keys(apiConstructors)) }

// ConstructorFor returns the constructor for one of Protocols, and nil for any other name.
func ConstructorFor(protocol string) APIConstructor { return apiConstructors[protocol] }
