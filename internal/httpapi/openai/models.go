package openai

import (
	"net/http"
	"slices"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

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

func newListedModel(name string) listedModel {
	return listedModel{ID: name, Object: "model", OwnedBy: "turnpike"}
}

// Models serves GET /v1/models.
func (a API) Models(x *httpio.Exchange) error {
	names, err := a.Chat.ModelNames(x.Request.Context(), x.Account)
	list := modelList{Object: "list", Data: []listedModel{}}
	for _, name := range names {
		list.Data = append(list.Data, newListedModel(name))
	}
	return x.Reply(http.StatusOK, list, err)
}

// Model serves GET /v1/models/{id}.
func (a API) Model(x *httpio.Exchange) error {
	names, err := a.Chat.ModelNames(x.Request.Context(), x.Account)
	if err != nil {
		return err
	}
	name := x.Request.PathValue("id")
	if !slices.Contains(names, name) {
		return turn.Refuse(turn.CodeUnknownModel, "%.200q is not among the models that GET /v1/models lists", name)
	}
	return x.Reply(http.StatusOK, newListedModel(name), nil)
}
