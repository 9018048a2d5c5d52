package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/config/document"
)

// apiModel is an entry of models.providers.<id>.models.
type apiModel struct {
	ID            string         `json:"id"`
	MaxTokens     int            `json:"maxTokens"`
	ContextWindow *document.Node `json:"contextWindow"`
	ContextTokens *document.Node `json:"contextTokens"`
	Params        *document.Node `json:"params"`
	Runtime       *document.Node `json:"agentRuntime"`
}

// readAPI reads an entry of models.providers, given the registered backend with the same id if there is one. An entry
// that Turnpike cannot serve is ignored and is not usable, so its provider stays unknown.
func (l *loader) readAPI(node *document.Node, registered backends.Backend) (backend backends.Backend, usable bool) {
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
	l.decoder.Strict(node.Get("api"), &protocol)
	protocols := bundled.Protocols()
	if !slices.Contains(protocols, protocol) && !document.Misspelt(protocol, protocols) {
		l.decoder.Ignore(node)
		return backend, false
	}
	l.checkOneOf(node.Get("api"), protocol, protocols...)
	l.decoder.Shared(node, &entry)
	l.refuseRuntime(entry.Runtime)

	id := l.checkID(node, node.Name)
	// The two bundled API providers know their own address, and an entry may adjust them.
	isBundled := id == "anthropic" || id == "openai"
	switch {
	case registered.ID != "" && !isBundled:
		l.failf(node,
			"a backend already has this id; adjust it under agents.defaults.cliBackends, or choose another id")
	case entry.BaseURL == "" && !isBundled && !entry.API.Present():
		// The entry relies on an address that is built into OpenClaw. A guess could send its key to another vendor.
		l.decoder.Ignore(node)
		return backend, false
	case entry.BaseURL != "" || !isBundled:
		l.checkURL(node.Get("baseUrl"), entry.BaseURL)
	}
	api := backends.API{
		BaseURL: entry.BaseURL, Key: entry.Key, Headers: entry.Headers,
		MaxTokens: map[string]int{}, ContextWindows: map[string]int{},
	}
	for i, model := range entry.Models {
		l.refuseRuntime(model.Runtime)
		if err := checkModelName(model.ID); err != nil {
			l.failf(node.Get("models").Index(i).Get("id"), "%w", err)
		}
		api.Models = append(api.Models, model.ID)
		api.MaxTokens[model.ID] = model.MaxTokens
		api.ContextWindows[model.ID] = l.readContextWindow(protocol, model)
	}
	if api.Models == nil {
		api.Models = registered.Models
	}
	if l.decoder.Err != nil {
		return backend, false
	}
	return bundled.ConstructorFor(protocol)(id, api), true
}

func (l *loader) checkURL(at *document.Node, address string) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		l.failf(at, "must be a URL that starts with http:// or https://")
	}
}

// readContextWindow returns a model's context window, or 0. Only Ollama has to be told the window, so for the other
// protocols these keys are ignored.
func (l *loader) readContextWindow(protocol string, model apiModel) int {
	if protocol != "ollama" {
		for _, node := range []*document.Node{model.ContextWindow, model.ContextTokens, model.Params} {
			if node.Present() {
				l.decoder.Ignore(node)
			}
		}
		return 0
	}
	// contextWindow counts last, because in an OpenClaw config it is often the model's maximum, while the other two
	// keys say what the host has memory for.
	var params struct {
		Window int `json:"num_ctx"`
	}
	var tokens, window int
	l.decoder.Shared(model.Params, &params)
	l.decoder.Strict(model.ContextTokens, &tokens)
	l.decoder.Strict(model.ContextWindow, &window)
	return cmp.Or(params.Window, tokens, window)
}
