package httpapi

import (
	"net/http"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

type health struct {
	Status string `json:"status"`
}

func healthy(x *httpio.Exchange) error { return x.Reply(http.StatusOK, health{"ok"}, nil) }

func (s *server) ready(x *httpio.Exchange) error {
	return x.Reply(http.StatusOK, health{"ok"}, s.service.CheckTakesTurns())
}

func (s *server) status(x *httpio.Exchange) error {
	status, err := s.service.Status(x.Request.Context(), x.Account)
	return x.Reply(http.StatusOK, status, err)
}

func (s *server) pause(x *httpio.Exchange) error {
	lane, err := s.service.Pause(x.Request.Context(), x.Account, x.Request.PathValue("name"))
	return x.Reply(http.StatusOK, lane, err)
}

func (s *server) resume(x *httpio.Exchange) error {
	lane, err := s.service.Resume(x.Request.Context(), x.Account, x.Request.PathValue("name"))
	return x.Reply(http.StatusOK, lane, err)
}

func (s *server) activity(x *httpio.Exchange) error {
	activity, err := s.service.Activity(x.Request.Context(), x.Account)
	return x.Reply(http.StatusOK, activity, err)
}

func (s *server) endCooldowns(x *httpio.Exchange) error {
	body, err := x.Body(maxFilterBytes)
	if err != nil {
		return err
	}
	which, err := turn.Decode[turn.EndCooldowns](body)
	if err != nil {
		return err
	}
	ended, err := s.service.EndCooldowns(x.Request.Context(), x.Account, which)
	return x.Reply(http.StatusOK, ended, err)
}
