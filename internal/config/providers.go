package config

import (
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/internal/config/document"
)

func (l *loader) readProviders(registered []backends.Backend, apis, entries *document.Node) {
	known := map[string]backends.Backend{}
	for _, backend := range registered {
		if !namePattern.MatchString(backend.ID) {
			l.Failf(&document.Node{}, "the registered backend %q needs an id of 1 to 64 of a-z, 0-9, _ and -", backend.ID)
		}
		known[backend.ID] = backend
	}
	for _, node := range l.Members(apis) {
		if backend, spoken := l.readAPI(node, known[strings.ToLower(node.Name)]); spoken {
			known[backend.ID] = backend
		}
	}

	// confinedCLIs holds the commands that have tools unless their own driver turns those off.
	confinedCLIs := map[string]bool{}
	l.config.Providers, l.config.unconfined = map[string]backends.Provider{}, map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(known)) {
		provider, err := backends.Resolve(known[id], backends.Config{})
		if err != nil {
			l.Failf(&document.Node{}, "the defaults of the backend %s: %w", id, err)
			continue
		}
		l.config.Providers[id] = provider
		if provider.Config.Command != "" && provider.Driver.Traits().Confined {
			confinedCLIs[provider.Config.Command] = true
		}
	}

	seen := map[string]bool{}
	for _, node := range l.Members(entries) {
		id := l.id(node, node.Name)
		if seen[id] {
			l.Failf(node, "ids ignore case, so this backend is given twice; keep one")
		}
		seen[id] = true
		backend := known[id]
		backend.ID = id
		l.readBackend(node, backend, confinedCLIs)
	}
}

func (l *loader) readBackend(node *document.Node, backend backends.Backend, confinedCLIs map[string]bool) {
	var entry backends.Config
	l.Strict(node, &entry)
	entry.Command = l.command(node.Get("command"), entry.Command)
	provider, err := backends.Resolve(backend, entry)
	if field, ok := errors.AsType[*backends.FieldError](err); ok {
		path := strings.FieldsFunc(field.Key, func(r rune) bool { return strings.ContainsRune(".[]", r) })
		l.Failf(node.Get(path...), "%s", field.Problem)
		return
	} else if err != nil {
		l.Failf(node, "%w", err)
		return
	}
	l.config.Providers[backend.ID] = provider

	// Nothing shows whether a custom CLI has tools, so it is taken for a text CLI unless it is known or declared to have them.
	confined := provider.Driver.Traits().Confined
	explicit := entry.Args != nil || entry.ResumeArgs != nil
	bundled := confinedCLIs[backend.Defaults.Command]
	runsBundled := confinedCLIs[filepath.Base(provider.Config.Command)]
	l.config.unconfined[backend.ID] = bundled && explicit || !confined && (bundled || runsBundled || isTrue(provider.Config.SideEffects))
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

// apiBackends holds the values of models.providers.<id>.api that Turnpike speaks.
var apiBackends = map[string]func(string, backends.API) backends.Backend{
	"anthropic-messages": anthropic.Backend,
	"ollama":             ollamaBackend,
	"openai-completions": openai.Backend,
	"openai-responses":   openai.Backend,
}

// ollamaBackend takes the address of Ollama's own API, and speaks to the compatible one under it.
func ollamaBackend(id string, api backends.API) backends.Backend {
	api.BaseURL = strings.TrimSuffix(strings.TrimRight(api.BaseURL, "/"), "/v1") + "/v1"
	return openai.Backend(id, api)
}

// readAPI reads an entry of models.providers. One with a protocol that Turnpike lacks is ignored, and so stays unknown.
func (l *loader) readAPI(node *document.Node, registered backends.Backend) (backend backends.Backend, spoken bool) {
	var entry struct {
		API     *document.Node    `json:"api"`
		BaseURL string            `json:"baseUrl"`
		Key     string            `json:"apiKey"`
		Headers map[string]string `json:"headers"`
		Models  []struct {
			ID        string         `json:"id"`
			MaxTokens int            `json:"maxTokens"`
			Runtime   *document.Node `json:"agentRuntime"`
		} `json:"models"`
		Runtime *document.Node `json:"agentRuntime"`
	}
	protocol := "openai-completions"
	if strings.EqualFold(node.Name, "anthropic") {
		protocol = "anthropic-messages"
	}
	l.Strict(node.Get("api"), &protocol)
	protocols := slices.Sorted(maps.Keys(apiBackends))
	if !slices.Contains(protocols, protocol) && !document.Misspelt(protocol, protocols) {
		l.Ignored = append(l.Ignored, node.Key())
		return backend, false
	}
	l.oneOf(node.Get("api"), protocol, protocols...)
	l.Shared(node, &entry)
	l.refuseRuntime(entry.Runtime)

	id := l.id(node, node.Name)
	switch vendor := id == "anthropic" || id == "openai"; {
	case registered.ID != "" && !vendor:
		l.Failf(node, "a backend already has this id; adjust it under agents.defaults.cliBackends, or choose another id")
	case entry.BaseURL == "" && !vendor && !entry.API.Present():
		// OpenClaw knows this provider's address; guessing would send its key to another vendor.
		l.Ignored = append(l.Ignored, node.Key())
		return backend, false
	case entry.BaseURL != "" || !vendor:
		l.checkURL(node.Get("baseUrl"), entry.BaseURL)
	}
	api := backends.API{BaseURL: entry.BaseURL, Key: entry.Key, Headers: entry.Headers, MaxTokens: map[string]int{}}
	for i, model := range entry.Models {
		l.refuseRuntime(model.Runtime)
		if err := checkModelName(model.ID); err != nil {
			l.Failf(node.Get("models").Index(i).Get("id"), "%w", err)
		}
		api.Models = append(api.Models, model.ID)
		if model.MaxTokens > 0 {
			api.MaxTokens[model.ID] = model.MaxTokens
		}
	}
	if api.Models == nil {
		api.Models = registered.Models
	}
	if l.Err != nil {
		return backend, false
	}
	return apiBackends[protocol](id, api), true
}

func (l *loader) checkURL(at *document.Node, address string) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		l.Failf(at, "must be a URL that starts with http:// or https://")
	}
}

func (l *loader) refuseRuntime(node *document.Node) {
	if node.Present() {
		l.Failf(node, "Turnpike has no runtimes to choose from; remove this key and name the CLI in the model, as in claude-cli/opus")
	}
}
