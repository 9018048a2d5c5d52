package config

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
)

// apiModel is an entry of models.providers.<id>.models.
type apiModel struct {
	ID            string         `json:"id"`
	MaxTokens     int            `json:"maxTokens"`
	ContextWindow *document.Node `json:"contextWindow"`
	ContextTokens *document.Node `json:"contextTokens"`
	Params        *document.Node `json:"params"`
	Reasoning     bool           `json:"reasoning"`
	Input         []string       `json:"input"`
	Compat        compat         `json:"compat"`
	Runtime       *document.Node `json:"agentRuntime"`
}

// compat says how a model, or each model of a provider, departs from its format's rules.
type compat struct {
	MaxTokensField *document.Node `json:"maxTokensField"`
	Effort         *bool          `json:"supportsReasoningEffort"`
	Schema         *bool          `json:"supportsJsonSchemaResponseFormat"`
}

// addModels gives an API the models of its entry, which is node. common is the entry's own compat.
func (l *loader) addModels(api *backends.API, node *document.Node, protocol string, models []apiModel, common compat) {
	api.MaxTokens, api.ContextWindows = map[string]int{}, map[string]int{}
	api.Abilities = map[string]backends.Abilities{"": l.readAbilities(apiModel{}, common)}
	for i, model := range models {
		if err := checkModelName(model.ID); err != nil {
			l.failf(node.Get("models").Index(i).Get("id"), "%w", err)
		}
		api.Models = append(api.Models, model.ID)
		api.MaxTokens[model.ID] = model.MaxTokens
		api.ContextWindows[model.ID] = l.readContextWindow(protocol, model)
		api.Abilities[model.ID] = l.readAbilities(model, common)
	}
}

// readAbilities takes reasoning and input only as a yes. OpenClaw's set-up writes reasoning: false and a bare input for
// any model that it does not know.
func (l *loader) readAbilities(model apiModel, common compat) backends.Abilities {
	abilities := backends.Abilities{
		Thinks: cmp.Or(model.Compat.Effort, common.Effort), Schema: cmp.Or(model.Compat.Schema, common.Schema),
	}
	if model.Reasoning {
		abilities.Thinks = cmp.Or(abilities.Thinks, new(true))
	}
	if slices.Contains(model.Input, "pdf") || slices.Contains(model.Input, "document") {
		abilities.PDF = new(true)
	}
	for _, field := range []*document.Node{common.MaxTokensField, model.Compat.MaxTokensField} {
		if field != nil {
			l.decoder.Strict(field, &abilities.MaxTokensField)
			l.checkOneOf(field, abilities.MaxTokensField, "max_tokens", "max_completion_tokens")
		}
	}
	return abilities
}

// readContextWindow returns a model's context window, or 0. Only Ollama has to be told the window, so for the other
// protocols these keys are ignored.
func (l *loader) readContextWindow(protocol string, model apiModel) int {
	if protocol != ollamaProtocol {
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
