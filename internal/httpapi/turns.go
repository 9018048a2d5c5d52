package httpapi

import (
	"cmp"
	"context"
	"net/http"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

func (s *server) submit(x *httpio.Exchange) error {
	account, err := targetAccount(x, "wait")
	if err != nil {
		return err
	}
	wait, err := flag(x.Request.URL.Query(), "wait")
	if err != nil {
		return err
	}
	body, err := x.Body(s.limits.RequestBytes())
	if err != nil {
		return err
	}
	defer x.ReleaseBody()
	request, err := turn.Decode[turn.Request](body)
	if err != nil {
		return err
	}
	request.Key = cmp.Or(request.Key, x.Request.Header.Get(httpio.KeyHeader))

	ctx := x.Request.Context()
	if !wait {
		stored, err := s.service.Submit(ctx, account, request)
		x.ReleaseBody()
		return replyAccepted(x, stored, err)
	}
	// A request with a key may repeat one whose turn is running or done, and is safe to store in any case.
	if err := s.service.CheckWorthWaiting(); err != nil && request.Key == "" {
		return err
	}
	accepted, watcher, err := s.service.Stream(ctx, account, request)
	if err != nil {
		return err
	}
	defer watcher.Close()
	x.ReleaseBody()
	setLocation(x, accepted.ID)
	finished, err := s.service.Await(ctx, accepted.ID, watcher.Wait)
	if err == nil {
		err = x.CoverTurn(finished)
	}
	return x.Reply(http.StatusOK, finished, err)
}

func setLocation(x *httpio.Exchange, id turn.ID) {
	x.Writer.Header().Set("Location", "/v1/turns/"+string(id))
}

func replyAccepted(x *httpio.Exchange, stored turn.Turn, err error) error {
	if err == nil {
		setLocation(x, stored.ID)
	}
	return x.Reply(http.StatusAccepted, stored, err)
}

func turnID(x *httpio.Exchange) turn.ID { return turn.ID(x.Request.PathValue("id")) }

func (s *server) cancel(x *httpio.Exchange) error {
	cancelled, err := s.service.Cancel(x.Request.Context(), x.Account, turnID(x))
	return x.Reply(http.StatusOK, cancelled, err)
}

type replayOptions struct {
	Model    string `json:"model"`
	Cautious bool   `json:"cautious"`
	DryRun   bool   `json:"dryRun"`
}

func (s *server) replay(x *httpio.Exchange) error {
	body, err := x.Body(s.limits.RequestBytes())
	var options replayOptions
	if err == nil && len(body) > 0 {
		options, err = turn.Decode[replayOptions](body)
	}
	if err != nil {
		return err
	}
	replayed, err := s.service.Replay(x.Request.Context(), x.Account,
		turn.Replay{ID: turnID(x), Model: options.Model, Cautious: options.Cautious, DryRun: options.DryRun})
	return x.Reply(http.StatusOK, replayed, err)
}

func (s *server) reset(x *httpio.Exchange) error  { return onConversation(x, s.service.Reset) }
func (s *server) forget(x *httpio.Exchange) error { return onConversation(x, s.service.Forget) }

// onConversation serves a reset or a forget.
func onConversation(x *httpio.Exchange, call func(context.Context, string, turn.Target) (turn.Turn, error)) error {
	account, err := targetAccount(x)
	if err != nil {
		return err
	}
	target := turn.Target{Conversation: x.Request.PathValue("id"), Key: x.Request.Header.Get(httpio.KeyHeader)}
	stored, err := call(x.Request.Context(), account, target)
	return replyAccepted(x, stored, err)
}

func (s *server) list(x *httpio.Exchange) error {
	query, err := parseQuery(x.Request.URL.Query())
	if err != nil {
		return err
	}
	// Unlike on NATS, the operator lists every account unless it names one. The console relies on that.
	if x.Account == turn.Operator && query.Account == "" {
		query.Account = turn.EveryAccount
	}
	if err := budget.CoverReply(x.Request.Context(), budget.PageBytes); err != nil {
		return err
	}
	page, err := s.service.List(x.Request.Context(), x.Account, query)
	return x.Reply(http.StatusOK, page, err)
}
