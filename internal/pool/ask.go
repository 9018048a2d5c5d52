package pool

import (
	"cmp"
	"context"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Ask gives the process the prompt, and returns the result with the whole answer as its Text.
// The result's SessionFile exists until Release.
func (r *Run) Ask() (backends.Result, error) {
	r.token = r.process.token
	replaceable := r.reused && !r.continues
	if replaceable && !r.process.adapt(r.ctx, r.job.Setup) {
		return backends.Result{}, r.discardUnfit()
	}
	result, undelivered, err := r.process.run(r.ctx, r.job.Prompt, r.stream)
	r.prompted = r.prompted || !undelivered
	r.summary = r.stream.TakeSummary()
	r.process.noteDownServers(r.summary.LackedServers)
	if err == nil || r.WasCut() {
		r.summary.Usage = cmp.Or(result.Usage, r.summary.Usage)
		result.Text, r.lastMessageAt = r.stream.Finish(result.Text)
	}
	mayBeSilent := r.job.Prompt.Compact || len(result.Calls) > 0 || result.Stop != ""
	switch {
	case r.WasCut() && r.callerCtx.Err() == nil:
		cut := r.stream.Cut()
		result = backends.Result{Text: result.Text, Stop: cut.Reason, StopText: cut.Text}
		r.estimateUsage(cut)
	case r.ctx.Err() != nil:
		// Whatever an interrupted driver returns, it is not a whole answer.
		return backends.Result{}, context.Cause(r.ctx)
	case err != nil && undelivered && replaceable:
		return backends.Result{}, r.discardUnfit()
	case err != nil:
		return backends.Result{}, err
	case !r.stream.HasText() && !mayBeSilent:
		return backends.Result{},
			backends.Reported(turn.ClassFormat, "%s gave an empty answer", r.job.Provider.Backend.ID)
	default:
		r.summary.AllToolsReported = r.summary.AllToolsReported || r.traits.Confined
	}
	result.Usage = r.Usage()
	r.result = result
	return result, nil
}

// estimateUsage fills in what a driver that was interrupted may never learn. Otherwise a stop text would make a turn
// free.
func (r *Run) estimateUsage(cut backends.Cut) {
	usage := &r.summary.Usage
	usage.Output = max(usage.Output, cut.Tokens)
	if usage.Total() > usage.Output {
		return
	}
	sent := 0
	for _, text := range r.job.inputTexts() {
		sent += len(text)
	}
	usage.Input = int64(sent / backends.CharsPerToken)
}

func (r *Run) discardUnfit() error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	r.awaitStart()
	return ErrUnfit
}

// Again turns down the answer that Ask has just returned, and has the next Ask give the model a correction. A process
// that can serve several prompts gets only that. Any other is replaced by one that gets the first prompt again, with
// the answer and the correction behind it.
func (r *Run) Again(correction string) {
	r.spent, r.summary.Usage = r.Usage(), turn.Usage{}
	r.stream.Close()
	r.openStream()
	correction = r.job.Rewriter.Input(correction)
	if !r.traits.Warm {
		r.job.Prompt.Text = strings.TrimSpace(r.job.Prompt.Text + "\n\n" + quote(r.result) + correction)
		r.awaitStart()
		return
	}
	r.continues = true
	r.job.Prompt = backends.Prompt{Text: correction}
	for _, call := range r.result.Calls {
		refused := turn.ToolResult{ID: call.ID, Content: "This call was not run.", IsError: true}
		r.job.Prompt.Results = append(r.job.Prompt.Results, backends.CallResult{ToolResult: refused, Name: call.Name})
	}
}

// quote tells a new session what the model answered in the one before.
func quote(answer backends.Result) string {
	text := answer.Text
	for _, call := range answer.Calls {
		text += "\n(a call of " + call.Name + " with " + string(call.Arguments) + ")"
	}
	return "You have answered this once already, and any work for it is done. You answered:\n" + text + "\n\n"
}
