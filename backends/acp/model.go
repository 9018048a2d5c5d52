package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// DefaultModel is the name that leaves the choice of a model to the agent.
const DefaultModel = "default"

// modelOffer is how an agent lists its models: as one of a session's config options, or in an older field of their own.
type modelOffer struct {
	ConfigOptions []struct {
		ID, Category string
		// CurrentValue is not a string in every kind of option.
		CurrentValue json.RawMessage
		Options      []choice
	}
	Models struct {
		CurrentModelID  string
		AvailableModels []choice
	}
}

// choice is a model, or a group of them.
type choice struct {
	Value, ModelID, Name string
	Options              []choice
}

// models is what is known of a session's models.
type models struct {
	// option is the id of the config option that chooses one, if there is such an option.
	option string
	// first is the session's model when it was opened.
	first, current string
	// ids and names have one entry for each model on offer.
	ids, names []string
}

func (o modelOffer) models() models {
	found := models{current: o.Models.CurrentModelID}
	choices := o.Models.AvailableModels
	for _, option := range o.ConfigOptions {
		// An agent may put its choice of a provider into the category too.
		if option.ID == "model" || option.Category == "model" && found.option == "" {
			found.option, choices = option.ID, option.Options
			_ = json.Unmarshal(option.CurrentValue, &found.current) // Another kind of value names no model.
		}
	}
	found.first = found.current
	found.add(choices)
	return found
}

func (m *models) add(choices []choice) {
	for _, choice := range choices {
		if id := cmp.Or(choice.Value, choice.ModelID); id != "" {
			m.ids, m.names = append(m.ids, id), append(m.names, choice.Name)
		}
		m.add(choice.Options)
	}
}

// find returns the id of the model with this id or name. An agent that lists no models is left to judge the name.
func (m *models) find(name string) (id string, found bool) {
	named := slices.IndexFunc(m.names, func(listed string) bool { return strings.EqualFold(listed, name) })
	switch {
	case name == m.current || slices.Contains(m.ids, name):
		return name, true
	case name == DefaultModel || name == "":
		return m.first, true
	case named >= 0:
		return m.ids[named], true
	}
	return name, len(m.ids) == 0
}

// canName reports whether the agent can be told of a model. It cannot be told to go back to one that it never named.
func (m *models) canName(name string) bool {
	id, _ := m.find(name)
	return id != "" || m.current == ""
}

// ChooseModel makes the session use a model, or fails. It refuses one that the agent does not list, since some agents
// accept any name and then use another model.
func (c *Client) ChooseModel(ctx context.Context, name string) error {
	id, found := c.models.find(name)
	switch {
	case !found:
		return backends.Reported(turn.ClassModelNotFound,
			"%s does not offer the model %.80q; use one of %.1000s, or set modelArg if it has a flag for the model",
			c.name, name, strings.Join(append([]string{DefaultModel}, c.models.ids...), ", "))
	case id == c.models.current:
		return nil
	}
	var err error
	if c.models.option == "" {
		err = c.SetModel(ctx, id)
	} else {
		err = c.setModelOption(ctx, id)
	}
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused && refusal.Code != CodeAuthRequired {
		return backends.Reported(turn.ClassModelNotFound,
			"%s cannot switch to the model %.80q (%.300s); use the model %q, or set modelArg if it has a flag for one",
			c.name, name, messageOf(refusal), DefaultModel)
	}
	return err
}

// SetModel calls session/set_model, whether or not the agent lists the model.
func (c *Client) SetModel(ctx context.Context, id string) error {
	params := struct {
		SessionID string `json:"sessionId"`
		ModelID   string `json:"modelId"`
	}{c.SessionID, id}
	c.models.current = id
	return c.Call(ctx, "session/set_model", params, nil)
}

func (c *Client) setModelOption(ctx context.Context, id string) error {
	params := struct {
		SessionID string `json:"sessionId"`
		ConfigID  string `json:"configId"`
		Value     string `json:"value"`
	}{c.SessionID, c.models.option, id}
	var result modelOffer
	if err := c.Call(ctx, "session/set_config_option", params, &result); err != nil {
		return err
	}
	c.models.current = cmp.Or(result.models().current, id)
	if c.models.current != id {
		return backends.Reported(turn.ClassModelNotFound,
			"%s was asked for the model %.80q, and chose %.80q; name that one, or another",
			c.name, id, c.models.current)
	}
	return nil
}
