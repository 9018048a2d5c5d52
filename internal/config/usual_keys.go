package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
)

// addUsualKey gives a provider the key from its usual variable, if it is at its own address and has no other key.
func (l *loader) addUsualKey(id string, api *backends.API) {
	builtIn := builtInAPIs[id]
	// OpenClaw's set-up writes the usual variable's bare name to mean its value.
	namesVariable := slices.Contains(builtIn.keys, strings.TrimPrefix(api.Key, "env:"))
	if namesVariable {
		api.Key = ""
	}
	isOwn := builtIn.owns(api.BaseURL)
	if api.Key != "" || api.Problem != "" || len(builtIn.keys) == 0 || !isOwn && !namesVariable {
		return
	}
	setting := "models.providers." + id
	found := slices.IndexFunc(builtIn.keys, func(name string) bool { return l.lookUp(name) != "" })
	otherURL := l.lookUp(builtIn.addressVariable())
	switch {
	case found < 0 && (!isOwn || builtIn.isLocal || isBundledAPI(id) || len(api.Headers) > 0):
	case found < 0:
		api.Problem = fmt.Sprintf("%s has no key; set %s in the worker's environment, or %s.apiKey",
			id, builtIn.keys[0], setting)
	case !isOwn && !builtIn.isLocal: // A server that the user runs has no address but the one in the file.
		api.Problem = fmt.Sprintf(`%s.baseUrl is not the vendor's; to send the key there, write apiKey: "${%s}"`,
			setting, builtIn.keys[found])
	case isOwn && otherURL != "" && !builtIn.owns(otherURL):
		api.Problem = fmt.Sprintf("%s is set, so %s may be another server's key; set %s.baseUrl and %[3]s.apiKey "+
			"to say which goes where", builtIn.addressVariable(), builtIn.keys[found], setting)
	default:
		api.Key, api.KeySource = l.lookUp(builtIn.keys[found]), builtIn.keys[found]
		if !isBundledAPI(id) && id != "google" { // The bundled CLIs may log in with these vendors' variables.
			l.config.Secrets = append(l.config.Secrets, api.KeySource)
		}
	}
}

// neededBuiltIns lists the built-in providers that need an entry though the file has none. The rest do not exist, so a
// key that merely lies in a worker's environment is never spent.
//
// A bundled one always exists, but its driver sees only what a child inherits. So it needs an entry if the file
// supplies or hides one of its variables. A key that the file gives to something else counts only if a model is named.
func (l *loader) neededBuiltIns() (ids []string) {
	named, secrets := l.namedProviders(), secretVariables(l.config.root)
	driverMisses := func(name string) bool {
		return l.lookUp(name) != "" && (os.Getenv(name) == "" || slices.Contains(secrets, name))
	}
	for id, builtIn := range builtInAPIs {
		isNeeded := named[id]
		if isBundledAPI(id) {
			key := builtIn.keys[0]
			isNeeded = (named[id] || !slices.Contains(secrets, key)) &&
				(driverMisses(key) || driverMisses(builtIn.addressVariable()))
		}
		if isNeeded {
			ids = append(ids, id)
		}
	}
	return slices.Sorted(slices.Values(ids))
}

// namedProviders returns the providers whose models the file names.
func (l *loader) namedProviders() map[string]bool {
	root := l.config.root
	agents := root.Get("agents")
	var places []*document.Node
	for _, agent := range slices.Concat(
		[]*document.Node{agents.Get("defaults")}, agents.Get("list").Children(), agents.Get("entries").Children(),
	) {
		model := agent.Get("model")
		places = append(places, model, model.Get("primary"))
		places = append(places, model.Get("fallbacks").Children()...)
		places = append(places, agent.Get("models").Children()...)
		places = append(places, agent.Get("modelPolicy", "allow").Children()...)
	}
	for _, account := range root.Get("accounts").Children() {
		places = append(places, account.Get("models").Children()...)
	}
	named := map[string]bool{}
	for _, place := range places {
		ref := place.Name
		if place.IsText() {
			l.decoder.Strict(place, &ref)
		}
		if provider, _, hasSlash := strings.Cut(strings.ToLower(strings.TrimSpace(ref)), "/"); hasSlash {
			named[provider] = true
		}
	}
	return named
}
