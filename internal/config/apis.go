package config

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/ollama"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/internal/config/document"
)

// apiBackends holds the values of models.providers.<id>.api that Turnpike speaks.
var apiBackends = map[string]func(string, backends.API) backends.Backend{
	"anthropic-messages": anthropic.Backend,
	"ollama":             ollama.Backend,
	"openai-completions": openai.Backend,
	"openai-responses":   openai.ResponsesBackend,
}

// apiModel is an entry of models.providers.<id>.models.
type apiModel struct {
	ID            string         `json:"id"`
	MaxTokens     int            `json:"maxTokens"`
	ContextWindow *document.Node `json:"contextWindow"`
	ContextTokens *document.Node `json:"contextTokens"`
	Params        *document.Node `json:"params"`
	Runtime       *document.Node `json:"agentRuntime"`
}

// readAPI reads an entry of models.providers. One with a protocol that Turnpike lacks is ignored, and so stays unknown.
func (l *loader) readAPI(node *document.Node, registered backends.Backend) (backend backends.Backend, spoken bool) {
	var entry struct {
		API     *document.Node    `json:"api"`
		BaseURL string            `json:"baseUrl"`
		Key     string            `json:"apiKey"`
		Headers map[string]string `json:"headers"`
		Models  []apiModel        `json:"models"`
		Runtime *document.Node    `json:"agentRuntime"`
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
	api := backends.API{
		BaseURL: entry.BaseURL, Key: entry.Key, Headers: entry.Headers,
		MaxTokens: map[string]int{}, ContextWindows: map[string]int{},
	}
	for i, model := range entry.Models {
		l.refuseRuntime(model.Runtime)
		if err := checkModelName(model.ID); err != nil {
			l.Failf(node.Get("models").Index(i).Get("id"), "%w", err)
		}
		api.Models = append(api.Models, model.ID)
		api.MaxTokens[model.ID], api.ContextWindows[model.ID] = model.MaxTokens, l.readContextWindow(protocol, model)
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
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		l.Failf(at, "must be a URL that starts with http:// or https://")
	}
}

// readContextWindow returns a model's window, or 0. Only Ollama has to be told it, so for others the keys are ignored.
func (l *loader) readContextWindow(protocol string, model apiModel) int {
	if protocol != "ollama" {
		for _, node := range []*document.Node{model.ContextWindow, model.ContextTokens, model.Params} {
			if node.Present() {
				l.Ignored = append(l.Ignored, node.Key())
			}
		}
		return 0
	}
	// OpenClaw's contextWindow is often the model's maximum, and its other two keys are what the host has memory for.
	var params struct {
		Window int `json:"num_ctx"`
	}
	var tokens, window int
	l.Shared(model.Params, &params)
	l.Strict(model.ContextTokens, &tokens)
	l.Strict(model.ContextWindow, &window)
	return cmp.Or(params.Window, tokens, window)
}
