package gemini

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// progress is how far a prompt has come. It spans several runs if results are given in place.
type progress struct {
	recorded recorded
	// reported is the usage that earlier runs have had.
	reported turn.Usage
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	if s.paused != nil && s.loaded {
		if results, ok := s.paused.resultsInPlace(s.setup, prompt); ok {
			if err := s.chooseModel(ctx); err != nil {
				stream.AllToolsReported() // The prompt has not moved.
				return backends.Result{}, failureOf(err)
			}
			answer, saved := s.newAnswer(stream), s.journal.Seen()
			ending, err := s.answerInPlace(ctx, answer, results)
			if !errors.Is(err, errResultRefused) {
				return s.finish(ctx, answer, ending, err)
			}
			s.journal.Rewind(saved)
			if err := s.abandonPrompt(ctx); err != nil {
				return backends.Result{}, err
			}
		}
	}
	if err := s.catchUp(ctx, prompt.Results); err != nil {
		stream.AllToolsReported() // Gemini has not seen the prompt.
		return backends.Result{}, failureOf(err)
	}
	s.progress = progress{}
	answer := s.newAnswer(stream)
	ending, err := s.client.Prompt(ctx, blocksOf(prompt), answer.Answer)
	return s.finish(ctx, answer, ending, err)
}

func (s *session) newAnswer(stream *backends.Stream) *answer {
	answer := newAnswer(s.id, s.setup, &s.plan.Restrictions, stream)
	answer.progress = &s.progress
	answer.responding = func() error { return s.checkServers(stream) }
	answer.readFile = func() {
		// A file that cannot be read has not gained the turn.
		_ = s.journal.Follow(func(line []byte) error {
			s.progress.recorded.add(line)
			return nil
		})
	}
	return answer
}

// catchUp brings Gemini in line with the setup, and gives it the results.
func (s *session) catchUp(ctx context.Context, results []backends.CallResult) error {
	if paused := s.paused; paused != nil {
		s.paused = nil
		if err := s.abandonPrompt(ctx, paused.question); err != nil {
			return err
		}
	}
	if len(results) > 0 {
		s.loaded = false
		if err := s.writeResults(results); err != nil {
			return err
		}
	}
	if !s.loaded {
		if err := s.load(ctx); err != nil {
			return err
		}
	}
	return s.chooseModel(ctx)
}

// abandonPrompt ends the open prompt, and takes back what Gemini has written since its calls were open.
func (s *session) abandonPrompt(ctx context.Context, questions ...acp.Question) error {
	s.loaded = false
	if _, err := s.client.Cancel(ctx, questions, jsonrpc.Ignore); err != nil && !acp.IsRefusal(err) {
		return err
	}
	return s.journal.DropUnseen()
}

// finish returns the outcome of a run, given the prompt's response or the error that came instead.
func (s *session) finish(
	ctx context.Context, answer *answer, ending acp.Ending, failure error,
) (backends.Result, error) {
	answer.readFile()
	s.emptyLog()
	recorded := &s.progress.recorded
	answer.stream.Usage(acp.Since(s.progress.reported, recorded.usage))
	if ctx.Err() != nil {
		return backends.Result{}, context.Cause(ctx)
	}
	for _, call := range recorded.refused {
		answer.stream.Tool(turn.Tool{ID: call.ID, Name: call.Name, Status: turn.ToolStarted})
		answer.stream.Tool(turn.Tool{ID: call.ID, Name: call.Name, Status: turn.ToolDenied})
	}
	recorded.refused = nil
	saved := failure == nil && recorded.endsWith(answer.lastTool, answer.stream.MessageText())
	result, err := answer.result(ending, failure)
	if err != nil {
		return result, err
	}
	result.SessionID = s.id
	if s.paused = answer.paused; s.paused != nil {
		saved, result.SessionBytes, s.progress.reported = !recorded.damaged, s.journal.Seen(), recorded.usage
	}
	if saved {
		result.SessionFile = s.journal.Path
	}
	// A limit on model calls is meant for each turn, but Gemini counts from the last load, so each turn loads again.
	s.loaded = s.plan.Restrictions.MaxModelCalls == 0
	return result, nil
}
