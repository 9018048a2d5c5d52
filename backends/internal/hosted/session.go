package hosted

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// session keeps nothing between turns: each request carries the whole history.
type session struct {
	driver         *driver
	key, keySource string
	setup          backends.Setup
}

func (s *session) Adapt(_ context.Context, setup backends.Setup) bool {
	s.setup = setup
	return true
}

func (s *session) Child() *process.Child { return nil }

func (s *session) Close() {}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	stream.AllToolsReported() // The model's only tools are the caller's, which do not run here.
	call, err := s.newCall(prompt, stream)
	if err != nil {
		return backends.Result{}, err
	}
	var result backends.Result
	answer, err := s.driver.vendor.Ask(ctx, call)
	if err == nil {
		result, err = resultOf(answer, s.setup)
	}
	switch {
	case ctx.Err() != nil:
		return backends.Result{}, context.Cause(ctx)
	case err != nil:
		failure := call.asFailure(err)
		if failure.Class == turn.ClassAuth {
			failure.Message += "; check " + cmp.Or(s.keySource, s.driver.setting("apiKey"))
		}
		return backends.Result{}, failure
	}
	return result, nil
}

func (s *session) newCall(prompt backends.Prompt, stream *backends.Stream) (*Call, error) {
	model := s.driver.model(s.setup)
	support := s.driver.vendor.Supports(model, s.setup)
	messages := messagesOf(prompt, cmp.Or(support.CallIDs, PlainIDs))
	if !support.PDF && slices.ContainsFunc(messages, func(message Message) bool { return len(message.PDFs) > 0 }) {
		return nil, backends.Reported(turn.ClassUnavailable,
			"the conversation has a PDF, which %s/%s is not known to read; choose another model, or see input in %s",
			s.driver.id, model.Name, s.driver.setting("models"))
	}
	setup := support.narrow(s.setup, messages)
	return &Call{
		Model: model, Key: s.key, Setup: setup, Messages: messages, Stream: stream, headers: s.driver.api.Headers,
	}, nil
}
