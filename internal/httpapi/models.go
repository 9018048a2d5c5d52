package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// OpenAI clients choose with one field, so agents and stateless runs are named as models.
const (
	agentPrefix     = "agent:"
	statelessModel  = "stateless"
	statelessPrefix = statelessModel + ":"
)

// target is what a model's id asks for.
type target struct {
	model, agent string
	stateless    bool
}

func parseTarget(id string) target {
	if id == statelessModel {
		return target{stateless: true}
	}
	id, stateless := strings.CutPrefix(id, statelessPrefix)
	if agent, isAgent := strings.CutPrefix(id, agentPrefix); isAgent {
		return target{agent: agent, stateless: stateless}
	}
	return target{model: id, stateless: stateless}
}

type modelList struct {
	Object string        `json:"object"`
	Data   []listedModel `json:"data"`
}

type listedModel struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

// listModels puts the default first, since frontends preselect the first entry.
func (s *server) listModels(catalog turn.Catalog) []listedModel {
	var refs, aliases []string
	if catalog.Default != "" {
		refs = append(refs, catalog.Default)
	}
	for _, model := range catalog.Models {
		if model.Offered && model.Ref != catalog.Default {
			refs = append(refs, model.Ref)
		}
		if model.Alias != "" && (model.Offered || model.Ref == catalog.Default) {
			aliases = append(aliases, model.Alias)
		}
	}
	listed := []listedModel{}
	add := func(prefix string, names ...string) {
		for _, name := range names {
			listed = append(listed, listedModel{ID: prefix + name, Object: "model", OwnedBy: "turnpike"})
		}
	}
	add("", refs...)
	add("", aliases...)
	// The id leaves no room to name a model, so the agent needs one of its own.
	add(agentPrefix, slices.DeleteFunc(catalog.Agents, func(id string) bool { return len(s.Config.Agents[id].Chain) == 0 })...)
	if catalog.Default != "" {
		add("", statelessModel)
	} else {
		add(statelessPrefix, refs...)
	}
	return listed
}

func (s *server) models(x *exchange) error {
	catalog, err := s.Service.Models(x.request.Context(), x.account)
	return x.reply(http.StatusOK, modelList{Object: "list", Data: s.listModels(catalog)}, err)
}

func (s *server) model(x *exchange) error {
	catalog, err := s.Service.Models(x.request.Context(), x.account)
	if err != nil {
		return err
	}
	id, listed := x.request.PathValue("id"), s.listModels(catalog)
	index := slices.IndexFunc(listed, func(model listedModel) bool { return model.ID == id })
	if index < 0 {
		return turn.Refuse(turn.CodeUnknownModel, "%.200q is not among the models that GET /v1/models lists", id)
	}
	return x.reply(http.StatusOK, listed[index], nil)
}
