package httpapi

import "net/http"

type health struct {
	Status string `json:"status"`
}

func healthy(x *exchange) error { return x.reply(http.StatusOK, health{"ok"}, nil) }

func (s *server) ready(x *exchange) error {
	return x.reply(http.StatusOK, health{"ok"}, s.Service.Ready())
}

func (s *server) status(x *exchange) error {
	status, err := s.Service.Status(x.request.Context(), x.account)
	return x.reply(http.StatusOK, status, err)
}

func (s *server) pause(x *exchange) error {
	lane, err := s.Service.Pause(x.request.Context(), x.account, x.request.PathValue("name"))
	return x.reply(http.StatusOK, lane, err)
}

func (s *server) resume(x *exchange) error {
	lane, err := s.Service.Resume(x.request.Context(), x.account, x.request.PathValue("name"))
	return x.reply(http.StatusOK, lane, err)
}
