package httpapi

import (
	"cmp"
	"context"
	"net/http"

	"github.com/turnpike/turnpike/turn"
)

const keyHeader = "Idempotency-Key"

func (s *server) submit(x *exchange) error {
	account, err := x.subject("wait")
	if err != nil {
		return err
	}
	wait, err := flag(x.request.URL.Query(), "wait")
	if err != nil {
		return err
	}
	body, err := x.body(s.Limits.RequestBytes())
	if err != nil {
		return err
	}
	request, err := turn.Decode[turn.Request](body)
	if err != nil {
		return err
	}
	request.Key = cmp.Or(request.Key, x.request.Header.Get(keyHeader))

	ctx := x.request.Context()
	if !wait {
		return x.accepted(s.Service.Submit(ctx, account, request))
	}
	accepted, watcher, err := s.Service.Stream(ctx, account, request)
	if err != nil {
		return err
	}
	defer watcher.Close()
	x.locate(accepted.ID)
	finished, err := watcher.Wait(ctx)
	return x.reply(http.StatusOK, finished, err)
}

func (x *exchange) locate(id turn.ID) { x.writer.Header().Set("Location", "/v1/turns/"+string(id)) }

func (x *exchange) accepted(stored turn.Turn, err error) error {
	if err == nil {
		x.locate(stored.ID)
	}
	return x.reply(http.StatusAccepted, stored, err)
}

func (x *exchange) turnID() turn.ID { return turn.ID(x.request.PathValue("id")) }

func (s *server) get(x *exchange) error {
	found, err := s.Service.Get(x.request.Context(), x.account, x.turnID())
	return x.reply(http.StatusOK, found, err)
}

func (s *server) cancel(x *exchange) error {
	cancelled, err := s.Service.Cancel(x.request.Context(), x.account, x.turnID())
	return x.reply(http.StatusOK, cancelled, err)
}

type replayOptions struct {
	Model    string `json:"model"`
	Cautious bool   `json:"cautious"`
	DryRun   bool   `json:"dryRun"`
}

func (s *server) replay(x *exchange) error {
	body, err := x.body(s.Limits.RequestBytes())
	var options replayOptions
	if err == nil && len(body) > 0 {
		options, err = turn.Decode[replayOptions](body)
	}
	if err != nil {
		return err
	}
	replayed, err := s.Service.Replay(x.request.Context(), x.account,
		turn.Replay{ID: x.turnID(), Model: options.Model, Cautious: options.Cautious, DryRun: options.DryRun})
	return x.reply(http.StatusOK, replayed, err)
}

func (s *server) reset(x *exchange) error  { return x.onConversation(s.Service.Reset) }
func (s *server) forget(x *exchange) error { return x.onConversation(s.Service.Forget) }

func (x *exchange) onConversation(call func(ctx context.Context, account string, target turn.Target) (turn.Turn, error)) error {
	account, err := x.subject()
	if err != nil {
		return err
	}
	target := turn.Target{Conversation: x.request.PathValue("id"), Key: x.request.Header.Get(keyHeader)}
	return x.accepted(call(x.request.Context(), account, target))
}

func (s *server) list(x *exchange) error {
	query, err := parseQuery(x.request.URL.Query())
	if err != nil {
		return err
	}
	if x.account == turn.Operator && query.Account == "" {
		query.Account = turn.EveryAccount
	}
	page, err := s.Service.List(x.request.Context(), x.account, query)
	return x.reply(http.StatusOK, page, err)
}
