package gemini

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// alias is a name for a model together with settings for its requests, which is Gemini's only way to force a call or
// to pass on a schema. Gemini reads its aliases when it starts, and applies one to the next request alone.
type alias struct {
	Extends     string `json:"extends"`
	ModelConfig struct {
		Model    string          `json:"model"`
		Requests requestSettings `json:"generateContentConfig"`
	} `json:"modelConfig"`
}

type requestSettings struct {
	ToolConfig struct {
		Calling struct {
			Mode    string   `json:"mode"`
			Allowed []string `json:"allowedFunctionNames"`
		} `json:"functionCallingConfig"`
	} `json:"toolConfig,omitzero"`
	MimeType string          `json:"responseMimeType,omitempty"`
	Schema   json.RawMessage `json:"responseJsonSchema,omitempty"`
}

// aliasFor returns the name to select for a setup, and the alias that it stands for. If the setup needs none, these are
// the model's own name and nil.
func (u user) aliasFor(setup backends.Setup) (name string, needed *alias) {
	needed = &alias{Extends: u.baseOf(setup.Model)}
	needed.ModelConfig.Model = setup.Model
	requests := &needed.ModelConfig.Requests
	// Not every model takes a schema in a request that has tools.
	hasTools := clihome.HasTools(setup.Policy) || len(setup.MCP) > 0 || len(offered(setup)) > 0
	switch {
	case setup.Choice.Forced():
		calling := &requests.ToolConfig.Calling
		calling.Mode = "ANY"
		for _, function := range setup.Functions {
			if setup.Choice.Name == "" || setup.Choice.Name == function.Name {
				calling.Allowed = append(calling.Allowed, functionPrefix+function.Name)
			}
		}
	case !hasTools && backends.IsStrict(setup.Schema):
		requests.MimeType, requests.Schema = "application/json", setup.Schema
	default:
		return setup.Model, nil
	}
	encoded, err := json.Marshal(needed)
	if err != nil || !staysText(gjson.ParseBytes(encoded)) {
		return setup.Model, nil
	}
	return "turnpike-" + turn.Hash(string(encoded))[:16], needed
}

// baseOf returns the alias that has a model's usual settings.
func (u user) baseOf(model string) string {
	switch own, _ := u.settings.ModelConfigs[customAliases].(table); {
	case own[model] != nil:
		return model
	case strings.HasPrefix(model, "gemini-3"):
		return "chat-base-3"
	case strings.HasPrefix(model, "gemini-2.5"):
		return "chat-base-2.5"
	}
	return "chat-base"
}

var variable = lazyregexp.New(`\$[\w{]`)

// staysText reports whether Gemini takes a value in its settings as it is written. It replaces $NAME in any string with
// that variable, so a caller's schema could otherwise have the model repeat a key.
func staysText(value gjson.Result) bool {
	if !value.IsObject() && !value.IsArray() {
		return !variable().MatchString(strings.TrimPrefix(value.Str, "#/$defs/"))
	}
	stays := true
	value.ForEach(func(key, member gjson.Result) bool {
		stays = key.Str != "__proto__" && staysText(member)
		return stays
	})
	return stays
}

// aliasesFor returns the aliases of a process: that of its setup, and those that the next turns are likely to need.
func (u user) aliasesFor(setup backends.Setup) map[string]*alias {
	choices := []turn.ToolChoice{setup.Choice, {}, {Mode: turn.ChoiceNone}}
	if len(setup.Functions) > 0 {
		choices = append(choices, turn.ToolChoice{Mode: turn.ChoiceRequired})
	}
	for _, function := range setup.Functions {
		choices = append(choices, turn.ToolChoice{Name: function.Name})
	}
	aliases := map[string]*alias{}
	for _, setup.Choice = range choices {
		if name, needed := u.aliasFor(setup); needed != nil {
			aliases[name] = needed
		}
	}
	return aliases
}

const customAliases = "customAliases"

// modelConfigs returns the user's setting of that name, with the aliases added.
func (u user) modelConfigs(aliases map[string]*alias) table {
	if len(aliases) == 0 {
		return u.settings.ModelConfigs
	}
	configs, all := table{}, table{}
	maps.Copy(configs, u.settings.ModelConfigs)
	own, _ := configs[customAliases].(table)
	maps.Copy(all, own)
	for name, alias := range aliases {
		all[name] = alias
	}
	configs[customAliases] = all
	return configs
}

// systemOf returns a setup's system prompt, with any schema in words. An alias is not enough: it may be out of the
// question, and Gemini drops it when it swaps a name such as "pro" for a model's.
func systemOf(setup backends.Setup) string {
	if len(setup.Schema) == 0 {
		return setup.System
	}
	return setup.System + "\n\n" + backends.AskForJSON(setup.Schema, "")
}
