package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/config/document"
)

// addAPIs adds the entries of models.providers to the known backends, and the built-in providers that the file relies
// on. clis is cliBackends, whose ids are taken.
func (l *loader) addAPIs(known map[string]backends.Backend, apis, clis *document.Node) {
	entries := slices.Clone(l.decoder.Members(apis))
	for _, id := range l.neededBuiltIns() {
		hasID := func(entry *document.Node) bool { return strings.EqualFold(entry.Name, id) }
		isTaken := !isBundledAPI(id) && (known[id].ID != "" || slices.ContainsFunc(clis.Children(), hasID))
		if !isTaken && !slices.ContainsFunc(entries, hasID) {
			entries = append(entries, apis.Get(id))
		}
	}
	for _, node := range entries {
		id := strings.ToLower(node.Name)
		isRegistered := known[id].ID != "" && !isBundledAPI(id)
		hasCommand := slices.ContainsFunc(clis.Children(), func(cli *document.Node) bool {
			return strings.EqualFold(cli.Name, id) && cli.Get("command").Present()
		})
		protocol, address, unserved := l.readEndpoint(node)
		switch {
		// A CLI may have the id of a built-in provider, and OpenClaw's provider may be a CLI of ours.
		case (isRegistered || hasCommand) && !node.Get("baseUrl").Present() && !node.Get("api").Present(),
			unserved != "" && otherNames[id] != "" && l.isCodexsOwn(node):
			l.decoder.Ignore(node)
		case unserved == "" && isRegistered:
			l.failf(node,
				"a backend already has this id; adjust it under agents.defaults.cliBackends, or choose another id")
		case unserved == "":
			known[id] = l.readAPI(node, protocol, address, known[id].Models)
		default:
			l.decoder.Ignore(node)
			l.config.unserved[id] = unserved
			if isBundledAPI(id) {
				delete(known, id) // The file sends this provider's turns elsewhere, so they must not go to the vendor.
			}
		}
	}
}

// isCodexsOwn reports whether an entry leaves its turns where the Codex CLI would send them.
func (l *loader) isCodexsOwn(node *document.Node) bool {
	var address string
	l.decoder.Strict(node.Get("baseUrl"), &address)
	return address == "" || builtInAPI{url: "https://chatgpt.com"}.owns(address) || builtInAPIs["openai"].owns(address)
}

// addressKeyPattern matches the keys in which other programs take a provider's address.
var addressKeyPattern = regexp.MustCompile(`(?i)^(base|api)?_?(url|uri|endpoint|host|base)$`)

// readEndpoint returns an entry's protocol and address, or else why Turnpike cannot serve it.
func (l *loader) readEndpoint(node *document.Node) (protocol, address, unserved string) {
	builtIn, google := builtInAPIs[strings.ToLower(node.Name)], builtInAPIs["google"]
	protocols := bundled.Protocols()
	l.decoder.Strict(node.Get("api"), &protocol)
	if protocol != "" && protocol != googleProtocol && !slices.Contains(protocols, protocol) {
		if document.Misspelt(protocol, protocols) {
			l.checkOneOf(node.Get("api"), protocol, protocols...)
		}
		return "", "", fmt.Sprintf("Turnpike does not speak its api, %.40q", protocol)
	}
	l.decoder.Strict(node.Get("baseUrl"), &address)
	// An address under a wrong key must not be ignored, or the entry's key would go to the vendor.
	for _, key := range node.Children() {
		isLike := addressKeyPattern.MatchString(key.Name) || document.Misspelt(key.Name, []string{"baseUrl"})
		if address == "" && isLike && key.Name != "baseUrl" {
			l.failf(key, `unknown key; did you mean "baseUrl"?`)
		}
	}
	isOwn := address == "" || strings.TrimRight(address, "/") == builtIn.url
	switch {
	case protocol == "" && google.owns(address) && strings.Contains(address, "/openai"): // It is chatProtocol's.
	case (protocol == "" || protocol == googleProtocol) && google.owns(cmp.Or(address, builtIn.url)):
		return chatProtocol, google.url, ""
	case protocol == googleProtocol:
		return "", "", "Turnpike speaks its api only to Google's own address"
	case protocol == "" && address == "" && builtIn.url == "":
		// The entry relies on an address that only OpenClaw knows. A guess could send its key to another vendor.
		return "", "", "its entry in models.providers has no baseUrl"
	case protocol == "" && (isOwn || strings.EqualFold(node.Name, "anthropic")):
		protocol = builtIn.protocol
	}
	protocol = cmp.Or(protocol, chatProtocol)
	if address == "" && builtIn.speaks(protocol) {
		address = builtIn.url
	}
	l.checkURL(node.Get("baseUrl"), address)
	return protocol, address, ""
}

// readAPI reads the rest of an entry of models.providers, which may be absent for a built-in provider.
func (l *loader) readAPI(node *document.Node, protocol, address string, usualModels []string) backends.Backend {
	var entry struct {
		API        *document.Node `json:"api"`
		BaseURL    *document.Node `json:"baseUrl"`
		Key        *document.Node `json:"apiKey"`
		Headers    *document.Node `json:"headers"`
		AuthHeader bool           `json:"authHeader"`
		Models     []apiModel     `json:"models"`
		Compat     compat         `json:"compat"`
		Runtime    *document.Node `json:"agentRuntime"`
	}
	l.decoder.Shared(node, &entry)
	id := l.checkID(node, node.Name)
	api := backends.API{BaseURL: address}

	// A secret that this host lacks costs only this provider. Another worker may have it, and a dispatcher needs none.
	lacking := l.readSecrets(func() {
		l.decoder.Strict(entry.Key, &api.Key)
		l.decoder.Strict(entry.Headers, &api.Headers)
	})
	if lacking != nil {
		api.Problem = strings.ReplaceAll(lacking.Error(), "\n", "; ")
	}
	l.addUsualKey(id, &api)
	if entry.AuthHeader && protocol == messagesProtocol && api.Key != "" {
		headers := map[string]string{"Authorization": "Bearer " + strings.TrimSpace(api.Key)}
		maps.Copy(headers, api.Headers)
		api.Headers = headers
	}
	l.addModels(&api, node, protocol, entry.Models, entry.Compat)
	if api.Models == nil {
		api.Models = usualModels
	}
	backend := bundled.ConstructorFor(protocol)(id, api)
	if builtIn := builtInAPIs[id]; builtIn.owns(address) {
		backend.Defaults.ModelAliases = builtIn.modelAliases
	}
	return backend
}

func (l *loader) checkURL(at *document.Node, address string) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		l.failf(at, "must be a URL that starts with http:// or https://")
	}
}
