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

// readProviders builds the providers from three sources, each over the one before: the registered backends, the entries
// of models.providers, and those of cliBackends.
func (l *loader) readProviders(registered []backends.Backend, apis, entries *document.Node) {
	known := map[string]backends.Backend{}
	for _, backend := range registered {
		if !namePattern.MatchString(backend.ID) {
			l.failf(&document.Node{}, "the registered backend %q needs an id of 1 to 64 of a-z, 0-9, _ and -",
				backend.ID)
		}
		known[backend.ID] = backend
	}
	l.addAPIs(known, apis, entries)

	// cliCommands holds the commands, such as claude, that are known to have tools. Only their own drivers can turn
	// those tools off.
	cliCommands := map[string]bool{}
	l.config.Providers = map[string]registry.Provider{}
	l.config.toolSources = map[string]ToolSource{}
	for _, id := range slices.Sorted(maps.Keys(known)) {
		provider, err := registry.Resolve(known[id], backends.Config{})
		if err != nil {
			l.failf(&document.Node{}, "the defaults of the backend %s: %w", id, err)
			continue
		}
		l.config.Providers[id] = provider
		if provider.Config.Command != "" && provider.Driver.Traits().Confined {
			cliCommands[provider.Config.Command] = true
		}
	}
	for id, provider := range l.config.Providers {
		l.config.toolSources[id] = toolSourceOf(provider, backends.Config{}, cliCommands)
	}

	seen := map[string]bool{}
	for _, node := range l.decoder.Members(entries) {
		id := l.checkID(node, node.Name)
		if seen[id] {
			l.failf(node, "ids ignore case, so this backend is given twice; keep one")
		}
		seen[id] = true
		backend := known[id]
		backend.ID = id
		l.readBackend(node, backend, cliCommands)
	}
}

// readBackend merges an entry of cliBackends over the backend's defaults.
func (l *loader) readBackend(node *document.Node, backend backends.Backend, cliCommands map[string]bool) {
	var entry backends.Config
	l.decoder.Strict(node, &entry)
	entry.Command = l.resolveCommand(node.Get("command"), entry.Command)
	provider, err := registry.Resolve(backend, entry)
	if field, ok := errors.AsType[*backends.FieldError](err); ok {
		path := strings.FieldsFunc(field.Key, func(r rune) bool { return strings.ContainsRune(".[]", r) })
		l.failf(node.Get(path...), "%s", field.Problem)
		return
	} else if err != nil {
		l.failf(node, "%w", err)
		return
	}
	// A backend's default of sideEffects: false describes its own program and arguments. It no longer holds when the
	// entry replaces either.
	replaced := entry.Command != "" && filepath.Base(entry.Command) != filepath.Base(backend.Defaults.Command)
	if entry.SideEffects == nil && !provider.Driver.Traits().Confined && (replaced || hasOwnArgs(entry)) {
		provider.Config.SideEffects = nil
	}
	l.config.Providers[backend.ID] = provider
	l.config.toolSources[backend.ID] = toolSourceOf(provider, entry, cliCommands)
}
