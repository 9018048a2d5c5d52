package streamjson

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// classOfCode maps the codes that Claude gives a failed request.
var classOfCode = map[string]turn.Class{
	"authentication_failed": turn.ClassAuth,
	"billing_error":         turn.ClassBilling,
	"rate_limit":            turn.ClassRateLimit,
	"model_not_found":       turn.ClassModelNotFound,
	"overloaded":            turn.ClassOverloaded,
	"server_error":          turn.ClassServerError,
}

// loginLimits are the usage limits that all of a login's models share.
var loginLimits = []string{"five_hour", "seven_day"}

// Result returns the turn's closing record, or an *Error: a killed one if no result line came.
func (p *Parser) Result() (backends.Result, error) {
	if err := p.checkEnding(); err != nil {
		return backends.Result{}, err
	}
	line := p.result
	result := backends.Result{Text: line.Result, Usage: p.usage.ofThisRun(line), SessionID: p.sessionID}
	// Claude Code's own words are not the model's answer. A slash command, which counts no turns, has no other answer.
	if line.Turns > 0 && result.Text == p.syntheticText {
		result.Text = ""
	}
	if line.Turns == 0 && result.Text == "" && p.compacted && !p.answered {
		result.Text = "Compacted the conversation."
	}
	if result.Text == "" && !p.answered {
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model's answer was empty")
	}
	return result, nil
}

// checkEnding fails unless the turn is known to have ended well. An empty field is no failure, since CLIs that
// imitate the format leave some out.
func (p *Parser) checkEnding() error {
	line := p.result
	switch {
	case line == nil:
		return backends.Killed(turn.ClassFormat, "the CLI's output ended without a result line")
	case strings.HasPrefix(line.TerminalReason, "aborted"):
		return backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case p.text.refused || line.StopReason == "refusal":
		// Claude may go on after a refusal, but what the filter withheld is missing from the answer.
		return backends.CheckEnding("refusal")
	case line.IsError && p.errorCode == "max_output_tokens":
		return backends.CheckEnding(p.errorCode)
	case line.IsError || strings.HasPrefix(line.Subtype, "error"):
		return p.failure(line)
	case p.commandError != "" && line.Turns == 0:
		return backends.Classify(0, p.commandError)
	case line.Subtype != "" && line.Subtype != "success":
		return backends.CheckEnding(line.Subtype)
	case line.TerminalReason != "" && line.TerminalReason != "completed":
		return backends.CheckEnding(line.TerminalReason)
	}
	reason := cmp.Or(p.text.cutBy, line.StopReason, p.text.stopReason)
	if reason != "" {
		return backends.CheckEnding(reason)
	}
	return nil
}

func (p *Parser) failure(line *outputLine) *backends.Error {
	failure := p.classify(line)
	if failure.Class.Transient() && p.retryAt.After(time.Now()) {
		failure.RetryAt = p.retryAt
	}
	if failure.Class == turn.ClassRateLimit && p.limit.Status == "rejected" {
		resetAt := backends.PlausibleRetry(time.Unix(p.limit.ResetsAt, 0), time.Now())
		failure.RetryAt = cmp.Or(resetAt, failure.RetryAt)
		failure.WholeLogin = slices.Contains(loginLimits, p.limit.Type)
	}
	return failure
}

// classify prefers the API's status and code to Claude's code and wording. Claude picks those by phrases in the API's
// message, which may quote the caller.
func (p *Parser) classify(line *outputLine) *backends.Error {
	message := cmp.Or(line.Result, strings.Join(line.Errors, "; "), line.Subtype)
	if strings.HasPrefix(line.Subtype, "error") && len(line.Errors) > 0 {
		// Beside a list of errors, the result is the model's last text.
		message = strings.Join(line.Errors, "; ")
	}
	failure := backends.Classify(line.APIStatus, message, line.APIErrorType)
	if p.mayBeRewordedQuote(line, failure.Class) {
		rejection := backends.Reported(turn.ClassInvalid, "the API rejected the request: %s", failure.Message)
		rejection.Rejected = true
		return rejection
	}
	class := failure.Class
	coded, known := classOfCode[p.errorCode]
	switch {
	case line.APIStatus == http.StatusNotFound:
		class = turn.ClassModelNotFound
	case line.TerminalReason == "prompt_too_long":
		class = turn.ClassContextOverflow
	case line.APIStatus == 0 && known && class != turn.ClassOverloaded:
		class = coded
	}
	if class != failure.Class {
		return backends.Reported(class, "%s", failure.Message)
	}
	return failure
}

// mayBeRewordedQuote reports whether the class of a rejected request rests on words that a caller may have planted.
// When the API's message holds certain phrases anywhere, even in a quote, Claude Code prints a sentence of its own in
// its place, and nothing shows where the phrase stood.
//
// Anthropic refuses a bad key with a 401, so a 400 is not about that. It does send a 400 for an empty account. In a new
// session a quote of that phrase is discounted, because all of the caller's text is at hand. A resumed turn is
// therefore sent to a new session, where an account that really is empty shows again.
func (p *Parser) mayBeRewordedQuote(line *outputLine, class turn.Class) bool {
	rejected := line.APIStatus == http.StatusBadRequest || line.APIStatus == http.StatusUnprocessableEntity
	reworded := p.isClaudeCode && !strings.HasPrefix(line.Result, "API Error")
	return rejected && reworded && (class == turn.ClassAuth || class == turn.ClassBilling && p.resumed)
}
