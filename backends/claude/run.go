package claude

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

// retryWindow is the longest that Claude may wait before it repeats a request. For a longer wait the attempt fails, so
// that the worker can run other turns meanwhile.
const retryWindow = 3 * time.Second

// run is one call of Run. It follows one of Claude's turns, or the part of one that lies between two batches of calls.
type run struct {
	*session
	stream *backends.Stream
	output *streamjson.Parser
	// prompt is the entry with which the run began. It is empty if the run continues a turn.
	prompt streamjson.Entry
	// choice is the caller's, until the model has made a call.
	choice turn.ToolChoice
	// released holds the ids of the calls that Claude was given placeholders for. It is nil if there are none.
	released map[string]bool
	// questions holds a function that ends each open question, by the id of Claude's request.
	questions map[string]func()
}

func (s *session) Run(ctx context.Context, prompt backends.Prompt, stream *backends.Stream) (backends.Result, error) {
	err := backends.CheckImages(providerID, prompt.Images)
	if err == nil {
		err = s.checkForcing(ctx)
	}
	if err == nil {
		prompt.Text = s.withSchemaInWords(prompt)
		prompt.Text = s.command.withChoiceInWords(prompt.Text)
		err = s.getReady(ctx, prompt, stream)
	}
	if err != nil {
		stream.AllToolsReported() // Claude has seen no prompt.
		return backends.Result{}, s.explain(ctx, err)
	}
	s.run = &run{session: s, stream: stream, choice: s.command.setup.Choice, questions: map[string]func(){}}
	defer func() { s.run = nil }()
	result, err := s.run.answer(ctx, prompt)
	if err != nil {
		return backends.Result{}, s.explain(ctx, err)
	}
	if !clihome.IsSessionID(result.SessionID) || s.command.user.config.SessionMode == backends.SessionNone {
		result.SessionID, result.SessionFile = "", ""
	}
	return result, nil
}

// answer sends the prompt and follows the turn. If it stops before the turn is over or paused, it interrupts the turn.
func (r *run) answer(ctx context.Context, prompt backends.Prompt) (backends.Result, error) {
	if err := r.send(ctx, prompt); err != nil {
		return backends.Result{}, err
	}
	atCalls, err := r.follow(ctx)
	for id := range r.questions {
		r.endQuestion(id)
	}
	r.announcesTurns = r.output.Started()
	switch {
	case err != nil && ctx.Err() == nil:
		return backends.Result{}, err
	case atCalls && ctx.Err() == nil:
		return r.pause(ctx)
	case !r.output.Over():
		r.conn.interrupt(ctx, r.output, r.stream)
	}
	r.held = nil
	if ctx.Err() != nil {
		return backends.Result{}, context.Cause(ctx)
	}
	if r.output.Missing() != "" {
		return backends.Result{}, r.command.missingFunction(r.output.Missing())
	}
	return r.finish(prompt)
}

// send begins a turn, or lets the paused one go on.
func (r *run) send(ctx context.Context, prompt backends.Prompt) error {
	if r.paused != nil {
		r.output, r.paused = r.paused, nil
		r.output.Continue()
		return r.answerHeld(ctx, prompt.Results)
	}
	r.output = &streamjson.Parser{
		PromptID: uuid.NewString(), AwaitsStart: r.announcesTurns, LongestRetryWait: retryWindow,
		ReadOnly: r.command.setup.ReadOnlyTools(streamjson.ToolName), TurnedOff: r.command.turnedOff,
		Functions: r.command.functionNames(),
	}
	if prompt.Compact {
		return r.sendCompact(ctx, prompt.Text)
	}
	results, err := r.command.open.resultBlocks(prompt.Results)
	if err != nil {
		return err
	}
	r.command.open = openBatch{}
	r.prompt = userEntry(r.output.PromptID, append(results, contentBlocks(prompt)...))
	return r.conn.pipe.Send(ctx, userLine{Entry: r.prompt, Composed: true})
}

// follow reads until the turn ends, cannot go on, or has come to a whole batch of calls.
func (r *run) follow(ctx context.Context) (atCalls bool, err error) {
	for ctx.Err() == nil && r.output.Missing() == "" {
		line, err := r.conn.read(ctx)
		if err != nil || r.output.Feed(line, r.stream) {
			return false, err
		}
		if atCalls, err = r.watchBatch(ctx); atCalls || err != nil {
			return atCalls, err
		}
	}
	return false, nil
}

// finish returns the result of a turn that is over.
func (r *run) finish(prompt backends.Prompt) (backends.Result, error) {
	result, err := r.output.Result()
	keepsSession := r.command.user.config.SessionMode != backends.SessionNone
	if err != nil || !keepsSession || !clihome.IsSessionID(result.SessionID) {
		return result, err
	}
	entries := r.output.Entries()
	if !prompt.Compact {
		entries = append(entries, r.output.PromptID)
	}
	// With no file to commit the answer still stands, and the pool replaces the process.
	path := r.command.folder.portable(result.SessionID)
	if err := r.portable.update(r.command.folder.session(result.SessionID), path, entries); err == nil {
		result.SessionFile = path
	}
	return result, nil
}
