package config

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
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
	l.config.Providers, l.config.Unconfined = map[string]registry.Provider{}, map[string]toolSource{}
	for _, id := range slices.Sorted(maps.Keys(known)) {
		provider, err := registry.Resolve(known[id], backends.Config{})
		if err != nil {
			l.Failf(&document.Node{}, "the defaults of the backend %s: %w", id, err)
			continue
		}
		l.config.Providers[id] = provider
		if provider.Config.Command != "" && provider.Driver.Traits().Confined {
			confinedCLIs[provider.Config.Command] = true
		}
	}
	for id, provider := range l.config.Providers {
		l.config.Unconfined[id] = toolSourceOf(provider, backends.Config{}, confinedCLIs)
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
	provider, err := registry.Resolve(backend, entry)
	if field, ok := errors.AsType[*backends.FieldError](err); ok {
		path := strings.FieldsFunc(field.Key, func(r rune) bool { return strings.ContainsRune(".[]", r) })
		l.Failf(node.Get(path...), "%s", field.Problem)
		return
	} else if err != nil {
		l.Failf(node, "%w", err)
		return
	}
	// A backend's own word that it is harmless does not cover another program, or other arguments.
	replaced := entry.Command != "" && filepath.Base(entry.Command) != filepath.Base(backend.Defaults.Command)
	if entry.SideEffects == nil && !provider.Driver.Traits().Confined && (replaced || hasOwnArgs(entry)) {
		provider.Config.SideEffects = nil
	}
	l.config.Providers[backend.ID] = provider
	l.config.Unconfined[backend.ID] = toolSourceOf(provider, entry, confinedCLIs)
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

func (l *loader) refuseRuntime(node *document.Node) {
	if node.Present() {
		l.Failf(node, "Turnpike has no runtimes to choose from; "+
			"remove this key and name the CLI in the model, as in claude-cli/opus")
	}
}
