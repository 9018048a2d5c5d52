package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/turn"
)

const (
	longestModelName = 256
	// AnyModel, as the model in a list of allowed ones, stands for all of its provider's.
	AnyModel = "*"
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
	case !utf8.ValidString(name) || strings.TrimSpace(name) != name || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("a model's name cannot hold control characters, or start or end with a space")
	}
	return nil
}

// Covers reports whether an entry of a list of allowed models admits ref.
func Covers(entry, ref string) bool {
	return strings.EqualFold(entry, ref) || entry == turn.ProviderOf(ref)+"/"+AnyModel
}

func (c *Config) ProviderIDs() []string { return slices.Sorted(maps.Keys(c.Providers)) }

// ParseRef turns an alias or a provider/model in any case into the config's own spelling.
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
	provider, name, whole := strings.Cut(text, "/")
	provider, known := strings.ToLower(provider), c.ProviderIDs()
	if !whole {
		hint := ""
		if len(aliases) > 0 {
			hint = "; the aliases are " + strings.Join(aliases, ", ")
		}
		return "", turn.Refuse(turn.CodeUnknownModel, "model %.80q is not written provider/model; the providers are %s%s", text, strings.Join(known, ", "), hint)
	}
	if !slices.Contains(known, provider) {
		hint := ""
		if document.Misspelt(provider, known) {
			hint = "; " + document.Suggest(provider, known)
		}
		return "", turn.Refuse(turn.CodeUnknownModel, "unknown provider %.80q: the providers are %s%s", provider, strings.Join(known, ", "), hint)
	}
	if err := checkModelName(name); err != nil {
		return "", turn.Refuse(turn.CodeInvalid, "model %.80q: %v", text, err)
	}
	return provider + "/" + name, nil
}

// Listed reports whether the allow-list admits ref.
func (c *Config) Listed(ref string) bool {
	return len(c.Models) == 0 || slices.ContainsFunc(c.Models, func(model Model) bool { return Covers(model.Ref, ref) })
}

// readAllowList keeps the entries of providers that Turnpike lacks, so that a list of only those still allows nothing else.
func (l *loader) readAllowList(list *document.Node) {
	for _, node := range l.Members(list) {
		var entry struct {
			Alias   string         `json:"alias"`
			Runtime *document.Node `json:"agentRuntime"`
		}
		l.Shared(node, &entry)
		l.refuseRuntime(entry.Runtime)

		ref, err := l.config.ParseRef(node.Name)
		provider, _, whole := strings.Cut(strings.ToLower(node.Name), "/")
		switch known := l.config.ProviderIDs(); {
		case !whole:
			l.Failf(node, "must be written provider/model")
		case !slices.Contains(known, provider) && !document.Misspelt(provider, known):
			ref = node.Name
			l.Ignored = append(l.Ignored, node.Key())
		case err != nil:
			l.Failf(node, "%w", err)
		}
		if entry.Alias != "" && (strings.Contains(entry.Alias, "/") || strings.HasSuffix(ref, "/"+AnyModel)) {
			l.Failf(node.Get("alias"), "an alias has no / and stands for one model")
		}
		for _, earlier := range l.config.Models {
			if strings.EqualFold(earlier.Ref, ref) {
				l.Failf(node, "models ignore case, so this one is listed twice; keep one")
			} else if entry.Alias != "" && strings.EqualFold(earlier.Alias, entry.Alias) {
				l.Failf(node.Get("alias"), "%s already has this alias; choose another", earlier.Ref)
			}
		}
		l.config.Models = append(l.config.Models, Model{Ref: ref, Alias: entry.Alias})
	}
}

// ref reads a model that the file chooses.
func (l *loader) ref(at *document.Node, text string) string {
	ref, err := l.config.ParseRef(text)
	provider, _, whole := strings.Cut(strings.ToLower(text), "/")
	if known := l.config.ProviderIDs(); err != nil && whole && !document.Misspelt(provider, known) {
		l.Failf(at, "%w; choose one of those, or give this one a baseUrl under models.providers or a command under agents.defaults.cliBackends", err)
	} else if err != nil {
		l.Failf(at, "%w", err)
	} else if !l.config.Listed(ref) && !strings.HasSuffix(ref, "/"+AnyModel) {
		l.Failf(at, "%s is not in agents.defaults.models, which is an allow-list; add it there", ref)
	}
	return ref
}

// readChain reads a model key: one model, or a primary and its fallbacks. Fallbacks alone follow the inherited primary.
func (l *loader) readChain(node *document.Node, inherited []string) []string {
	var model struct {
		Primary   string   `json:"primary"`
		Fallbacks []string `json:"fallbacks"`
	}
	primary := node
	if node.IsText() {
		l.Strict(node, &model.Primary)
	} else {
		l.Shared(node, &model)
		primary = node.Get("primary")
	}
	var chain []string
	add := func(at *document.Node, text string) {
		ref := l.ref(at, text)
		if strings.HasSuffix(ref, "/"+AnyModel) {
			l.Failf(at, "name one model here")
		}
		chain = AppendNew(chain, ref)
	}
	switch {
	case primary.Present():
		add(primary, model.Primary)
	case model.Fallbacks == nil:
		return inherited
	case len(inherited) > 0:
		chain = []string{inherited[0]}
	case len(model.Fallbacks) > 0:
		l.Failf(primary, "fallbacks need a primary model; set one")
	}
	for i, fallback := range model.Fallbacks {
		add(node.Get("fallbacks").Index(i), fallback)
	}
	return chain
}

func AppendNew(refs []string, ref string) []string {
	if slices.ContainsFunc(refs, func(earlier string) bool { return strings.EqualFold(earlier, ref) }) {
		return refs
	}
	return append(refs, ref)
}
