package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

const (
	longestModelName = 256
	// anyModel, in a list of allowed models, stands for every model of a provider, as in claude-cli/*.
	anyModel = "*"
)

// checkModelName refuses a name that would not be safe as an argument or in a log line.
func checkModelName(name string) error {
	switch {
	case name == "":
		return errors.New("the model's name is missing")
	case len(name) > longestModelName:
		return fmt.Errorf("a model's name is at most %d bytes", longestModelName)
	case name[0] == '-' || name[0] == '@':
		return errors.New("a model's name cannot start with - or @")
	case !utf8.ValidString(name), strings.TrimSpace(name) != name, strings.ContainsFunc(name, isUnprintable):
		return errors.New("a model's name cannot hold control characters, or start or end with a space")
	}
	return nil
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

// IsWildcard reports whether ref stands for all the models of a provider.
func IsWildcard(ref string) bool { return strings.HasSuffix(ref, "/"+anyModel) }

// covers reports whether an entry of a list of allowed models admits ref.
func covers(entry, ref string) bool {
	return strings.EqualFold(entry, ref) || entry == turn.ProviderOf(ref)+"/"+anyModel
}

// ParseRef reads an alias or a provider/model, in any letter case, and returns the provider/model as the config spells
// it. Its error is a *turn.Refusal.
func (c *Config) ParseRef(text string) (string, error) {
	text = strings.TrimSpace(text)
	var aliases []string
	for _, model := range c.Models {
		if strings.EqualFold(model.Ref, text) || model.Alias != "" && strings.EqualFold(model.Alias, text) {
			text = model.Ref
			break
		}
		if model.Alias != "" {
			aliases = append(aliases, model.Alias)
		}
	}
	provider, name, hasSlash := strings.Cut(text, "/")
	provider = strings.ToLower(provider)
	known := c.ProviderIDs()
	if !hasSlash {
		hint := ""
		if len(aliases) > 0 {
			hint = "; the aliases are " + strings.Join(aliases, ", ")
		}
		return "", turn.Refuse(turn.CodeUnknownModel,
			"model %.80q is not written provider/model; the providers are %s%s", text, strings.Join(known, ", "), hint)
	}
	if !slices.Contains(known, provider) {
		hint := ""
		if document.Misspelt(provider, known) {
			hint = "; " + document.Suggest(provider, known)
		}
		return "", turn.Refuse(turn.CodeUnknownModel,
			"unknown provider %.80q: the providers are %s%s", provider, strings.Join(known, ", "), hint)
	}
	if err := checkModelName(name); err != nil {
		return "", turn.Refuse(turn.CodeInvalid, "model %.80q: %v", text, err)
	}
	return provider + "/" + name, nil
}

// AllowsModel reports whether the allow-list, if there is one, admits ref.
func (c *Config) AllowsModel(ref string) bool {
	return len(c.Models) == 0 ||
		slices.ContainsFunc(c.Models, func(model Model) bool { return covers(model.Ref, ref) })
}

// readAllowList reads agents.defaults.models. It keeps the entries of providers that Turnpike lacks, because dropping
// them could leave the list empty, and an empty list allows every model.
func (l *loader) readAllowList(list *document.Node) {
	for _, node := range l.decoder.Members(list) {
		var entry struct {
			Alias   string         `json:"alias"`
			Runtime *document.Node `json:"agentRuntime"`
		}
		l.decoder.Shared(node, &entry)
		l.refuseRuntime(entry.Runtime)

		ref, err := l.config.ParseRef(node.Name)
		provider, _, hasSlash := strings.Cut(strings.ToLower(node.Name), "/")
		known := l.config.ProviderIDs()
		switch {
		case !hasSlash:
			l.failf(node, "must be written provider/model")
		case !slices.Contains(known, provider) && !document.Misspelt(provider, known):
			ref = node.Name
			l.decoder.Ignore(node)
		case err != nil:
			l.failf(node, "%w", err)
		}
		if entry.Alias != "" && (strings.Contains(entry.Alias, "/") || IsWildcard(ref)) {
			l.failf(node.Get("alias"), "an alias has no / and stands for one model")
		}
		for _, earlier := range l.config.Models {
			if strings.EqualFold(earlier.Ref, ref) {
				l.failf(node, "models ignore case, so this one is listed twice; keep one")
			} else if entry.Alias != "" && strings.EqualFold(earlier.Alias, entry.Alias) {
				l.failf(node.Get("alias"), "%s already has this alias; choose another", earlier.Ref)
			}
		}
		l.config.Models = append(l.config.Models, Model{Ref: ref, Alias: entry.Alias})
	}
}

// resolveModel returns the provider/model for a model that the file names, and refuses one that cannot be used.
func (l *loader) resolveModel(at *document.Node, text string) string {
	ref, err := l.config.ParseRef(text)
	provider, _, hasSlash := strings.Cut(strings.ToLower(text), "/")
	switch {
	case err != nil && hasSlash && !document.Misspelt(provider, l.config.ProviderIDs()):
		l.failf(at, "%w; choose one of those, or give this one a baseUrl under models.providers "+
			"or a command under agents.defaults.cliBackends", err)
	case err != nil:
		l.failf(at, "%w", err)
	case !l.config.AllowsModel(ref) && !IsWildcard(ref):
		l.failf(at, "%s is not in agents.defaults.models, which is an allow-list; add it there", ref)
	}
	return ref
}

// readChain reads a model key, which holds one model, or a primary and its fallbacks. If it holds only fallbacks, they
// follow the primary of the inherited chain.
func (l *loader) readChain(node *document.Node, inherited []string) []string {
	var model struct {
		Primary   string   `json:"primary"`
		Fallbacks []string `json:"fallbacks"`
	}
	primary := node
	if node.IsText() {
		l.decoder.Strict(node, &model.Primary)
	} else {
		l.decoder.Shared(node, &model)
		primary = node.Get("primary")
	}
	var chain []string
	add := func(at *document.Node, text string) {
		ref := l.resolveModel(at, text)
		if IsWildcard(ref) {
			l.failf(at, "name one model here")
		}
		chain = AppendModel(chain, ref)
	}
	switch {
	case primary.Present():
		add(primary, model.Primary)
	case model.Fallbacks == nil:
		return inherited
	case len(inherited) > 0:
		chain = []string{inherited[0]}
	case len(model.Fallbacks) > 0:
		l.failf(primary, "fallbacks need a primary model; set one")
	}
	for i, fallback := range model.Fallbacks {
		add(node.Get("fallbacks").Index(i), fallback)
	}
	return chain
}

// AppendModel adds ref to a list of models, unless the list has it already in any letter case.
func AppendModel(refs []string, ref string) []string {
	if slices.ContainsFunc(refs, func(earlier string) bool { return strings.EqualFold(earlier, ref) }) {
		return refs
	}
	return append(refs, ref)
}
