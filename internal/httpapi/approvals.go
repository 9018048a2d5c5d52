package httpapi

import (
	"net/http"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// decisionBytes is far more than a decision with the longest reason takes.
const decisionBytes = 64 << 10

// decisionBody is the part of a turn.Decision that is not in the path.
type decisionBody struct {
	Allow  *bool  `json:"allow"`
	Reason string `json:"reason"`
}

func (s *server) decide(x *httpio.Exchange) error {
	if err := checkParameters(x.Request.URL.Query()); err != nil {
		return err
	}
	data, err := x.Body(decisionBytes)
	if err != nil {
		return err
	}
	defer x.ReleaseBody()
	body, err := turn.Decode[decisionBody](data)
	if err != nil {
		return err
	}
	decided, err := s.service.Decide(x.Request.Context(), x.Account, turn.Decision{
		ID: turnID(x), Approval: x.Request.PathValue("approval"), Allow: body.Allow, Reason: body.Reason,
	})
	return x.Reply(http.StatusOK, decided, err)
}
