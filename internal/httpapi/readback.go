package httpapi

import (
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// maxFilterBytes bounds a body that holds only filters.
const maxFilterBytes = 1 << 20

func (s *server) describeTurn(x *httpio.Exchange) error {
	found, err := s.service.Describe(x.Request.Context(), x.Account, turnID(x))
	return x.Reply(http.StatusOK, found, err)
}

func (s *server) request(x *httpio.Exchange) error {
	request, err := s.service.Request(x.Request.Context(), x.Account, turnID(x))
	return x.Reply(http.StatusOK, request, err)
}

func (s *server) conversations(x *httpio.Exchange) error {
	values := x.Request.URL.Query()
	if err := checkParameters(values, "account", "prefix", "cursor", "limit"); err != nil {
		return err
	}
	limit, err := parseLimit(values)
	if err != nil {
		return err
	}
	page, err := s.service.Conversations(x.Request.Context(), x.Account, turn.ConversationQuery{
		Account: values.Get("account"), Prefix: values.Get("prefix"), Cursor: values.Get("cursor"), Limit: limit,
	})
	return x.Reply(http.StatusOK, page, err)
}

func (s *server) usage(x *httpio.Exchange) error {
	values := x.Request.URL.Query()
	if err := checkParameters(values, "since", "by"); err != nil {
		return err
	}
	since, err := parseTime(values, "since")
	if err != nil {
		return err
	}
	query := turn.UsageQuery{Since: since}
	for key := range strings.SplitSeq(strings.Join(values["by"], ","), ",") {
		if key != "" {
			query.By = append(query.By, turn.UsageKey(key))
		}
	}
	report, err := s.service.Usage(x.Request.Context(), x.Account, query)
	return x.Reply(http.StatusOK, report, err)
}

// cancelQueued takes its filters in the body, where a malformed one is refused. A malformed query parameter would be
// dropped, and the cancel would reach more turns than was meant.
func (s *server) cancelQueued(x *httpio.Exchange) error {
	if x.Request.URL.RawQuery != "" {
		return turn.Refuse(turn.CodeInvalid, "give the filters in the JSON body, not as query parameters")
	}
	body, err := x.Body(maxFilterBytes)
	if err != nil {
		return err
	}
	cancel, err := turn.Decode[turn.CancelQueued](body)
	if err != nil {
		return err
	}
	page, err := s.service.CancelQueued(x.Request.Context(), x.Account, cancel)
	return x.Reply(http.StatusOK, page, err)
}
