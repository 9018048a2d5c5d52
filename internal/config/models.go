package config

import (
	"cmp"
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

// IsWildcard reports whether ref stands for all the models of a provider, or all whose names start with a prefix.
func IsWildcard(ref string) bool { return strings.HasSuffix(ref, "/"+anyModel) }

// covers reports whether an entry of a list of allowed models admits ref.
func covers(entry, ref string) bool {
	if IsWildcard(entry) {
		return strings.HasPrefix(strings.ToLower(ref), strings.ToLower(strings.TrimSuffix(entry, anyModel)))
	}
	return strings.EqualFold(entry, ref)
}

// otherNames holds OpenClaw's names for backends of ours.
var otherNames = map[string]string{"openai-codex": "codex-cli", "codex": "codex-cli", "codex-app-server": "codex-cli"}

func (c *Config) hasProvider(id string) bool {
	_, known := c.Providers[id]
	return known
}

// providerID returns the id of the provider that a name stands for, whether or not there is one.
func (c *Config) providerID(name string) string {
	id := strings.ToLower(name)
	if c.hasProvider(id) || c.unserved[id] != "" {
		return id
	}
	return cmp.Or(otherNames[id], id)
}

// spell returns the provider/model for an alias or a provider/model in any letter case. Any other text stays as it is.
func (c *Config) spell(text string) string {
	text = strings.TrimSpace(text)
	provider, name, hasSlash := strings.Cut(text, "/")
	if hasSlash {
		text = c.providerID(provider) + "/" + name
	}
	for _, model := range c.Models {
		// A stray entry without a provider must not hide an alias of the same name.
		if hasSlash && strings.EqualFold(model.Ref, text) || model.Alias != "" && strings.EqualFold(model.Alias, text) {
			return model.Ref
		}
	}
	return text
}

// ParseRef reads an alias or a provider/model, in any letter case, and returns the provider/model that runs for the
// agent. Its error is a *turn.Refusal.
func (c *Config) ParseRef(agent Agent, text string) (string, error) {
	ref := agent.RunsAs(c.spell(text))
	return ref, c.CheckRef(ref)
}

// CheckRef returns a *turn.Refusal unless ref names a model of a provider that Turnpike has.
func (c *Config) CheckRef(ref string) error {
	provider, name, hasSlash := strings.Cut(ref, "/")
	if hasSlash && c.hasProvider(provider) {
		if err := checkModelName(name); err != nil {
			return turn.Refuse(turn.CodeInvalid, "model %.80q: %v", ref, err)
		}
		return nil
	}
	known := c.ProviderIDs()
	_, isBuiltIn := builtInAPIs[provider]
	hint := ""
	switch {
	case !hasSlash:
		return turn.Refuse(turn.CodeUnknownModel, "model %.80q is not written provider/model; the providers are %s%s",
			ref, strings.Join(known, ", "), c.aliasHint())
	case c.unserved[provider] != "":
		return turn.Refuse(turn.CodeUnknownModel, "the provider %.80q cannot run: %s", provider, c.unserved[provider])
	case isBuiltIn:
		hint = "; to use this one, add " + provider + ": {} under models.providers"
	case document.Misspelt(provider, known):
		hint = "; " + document.Suggest(provider, known)
	case misspeltBuiltIn(provider) != "":
		hint = "; " + document.Suggest(provider, []string{misspeltBuiltIn(provider)})
	}
	return turn.Refuse(turn.CodeUnknownModel,
		"unknown provider %.80q: the providers are %s%s", provider, strings.Join(known, ", "), hint)
}

func (c *Config) aliases() (aliases []string) {
	for _, model := range c.Models {
		if model.Alias != "" {
			aliases = append(aliases, model.Alias)
		}
	}
	return aliases
}

func (c *Config) aliasHint() string {
	aliases := c.aliases()
	if aliases == nil {
		return ""
	}
	return "; the aliases are " + strings.Join(aliases, ", ")
}

// resolveModel returns the provider/model for a model that the file names. It refuses a mistake, but not a provider
// that Turnpike merely lacks.
func (l *loader) resolveModel(at *document.Node, text string) string {
	ref := l.config.spell(text)
	provider, _, hasSlash := strings.Cut(ref, "/")
	isNearOurs := l.config.unserved[provider] == "" &&
		(document.Misspelt(provider, l.config.ProviderIDs()) || misspeltBuiltIn(provider) != "")
	if err := l.config.CheckRef(ref); err != nil && (hasSlash && isNearOurs || ref == "") {
		l.failf(at, "%w", err)
	}
	return ref
}

// AppendModel adds ref to a list of models, unless the list has it already in any letter case.
func AppendModel(refs []string, ref string) []string {
	if slices.ContainsFunc(refs, func(earlier string) bool { return strings.EqualFold(earlier, ref) }) {
		return refs
	}
	return append(refs, ref)
}
