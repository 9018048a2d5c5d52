package httpapi

import (
	"net/http"
	"slices"

	"github.com/turnpike/turnpike/internal/httpapi/anthropic"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/turn"
)

// Both vendors list their models at the same path, each in its own shape.

func (s *server) models(x *httpio.Exchange) error {
	names, err := s.openai.Chat.ModelNames(x.Request.Context(), x.Account)
	if err != nil {
		return err
	}
	if anthropic.IsFor(x.Request) {
		page, err := anthropic.ModelPage(names, x.Request.URL.Query())
		return x.Reply(http.StatusOK, page, err)
	}
	return x.Reply(http.StatusOK, openai.ModelList(names), nil)
}

func (s *server) model(x *httpio.Exchange) error {
	names, err := s.openai.Chat.ModelNames(x.Request.Context(), x.Account)
	if err != nil {
		return err
	}
	name := x.Request.PathValue("id")
	switch {
	case !slices.Contains(names, name):
		return turn.Refuse(turn.CodeUnknownModel, "%.200q is not among the models that GET /v1/models lists", name)
	case anthropic.IsFor(x.Request):
		return x.Reply(http.StatusOK, anthropic.NewModel(name), nil)
	default:
		return x.Reply(http.StatusOK, openai.NewModel(name), nil)
	}
}
