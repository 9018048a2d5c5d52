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

// claudeClasses maps the codes that Claude gives a failed request.
var claudeClasses = map[string]turn.Class{
	"authentication_failed": turn.ClassAuth,
	"billing_error":         turn.ClassBilling,
	"rate_limit":            turn.ClassRateLimit,
	"model_not_found":       turn.ClassModelNotFound,
	"overloaded":            turn.ClassOverloaded,
	"server_error":          turn.ClassServerError,
}

// claudeLoginLimits are the usage limits that all of a login's models share.
var claudeLoginLimits = []string{"five_hour", "seven_day"}

// Result returns the turn's closing record, or an *Error: a killed one if no result line came.
func (c *Parser) Result() (backends.Result, error) {
	if err := c.checkEnding(); err != nil {
		return backends.Result{}, err
	}
	line := c.result
	result := backends.Result{Text: line.Result, Usage: line.usage(), SessionID: c.sessionID}
	// A slash command takes no turn, and Claude Code's own words are all the answer that it has.
	if line.Turns > 0 && result.Text == c.notice {
		result.Text = ""
	}
	if line.Turns == 0 && result.Text == "" && c.compacted && !c.answered {
		result.Text = "Compacted the conversation."
	}
	if result.Text == "" && !c.answered {
		return backends.Result{}, backends.Reported(turn.ClassFormat, "the model's answer was empty")
	}
	return result, nil
}

// checkEnding passes only an ending known to be good. CLIs that imitate the format leave out some of the fields.
func (c *Parser) checkEnding() error {
	line := c.result
	switch {
	case line == nil:
		return backends.Killed(turn.ClassFormat, "the CLI's output ended without a result line")
	case strings.HasPrefix(line.TerminalReason, "aborted"):
		return backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case c.text.refused || line.StopReason == "refusal":
		// Claude may go on after a refusal, but what the filter withheld is missing from the answer.
		return backends.CheckEnding("refusal")
	case line.IsError && c.errorCode == "max_output_tokens":
		return backends.CheckEnding(c.errorCode)
	case line.IsError || strings.HasPrefix(line.Subtype, "error"):
		return c.failure(line)
	case c.commandError != "" && line.Turns == 0:
		return backends.Classify(0, c.commandError)
	case line.Subtype != "" && line.Subtype != "success":
		return backends.CheckEnding(line.Subtype)
	case line.TerminalReason != "" && line.TerminalReason != "completed":
		return backends.CheckEnding(line.TerminalReason)
	}
	if reason := cmp.Or(c.text.cutBy, line.StopReason, c.text.stopReason); reason != "" {
		return backends.CheckEnding(reason)
	}
	return nil
}

func (c *Parser) failure(line *claudeLine) *backends.Error {
	failure := c.classify(line)
	if failure.Class.Transient() && c.retryAt.After(time.Now()) {
		failure.RetryAt = c.retryAt
	}
	if failure.Class == turn.ClassRateLimit && c.limit.Status == "rejected" {
		failure.RetryAt = cmp.Or(backends.PlausibleRetry(time.Unix(c.limit.ResetsAt, 0), time.Now()), failure.RetryAt)
		failure.WholeLogin = slices.Contains(claudeLoginLimits, c.limit.Type)
	}
	return failure
}

// classify prefers the API's status and code to Claude's code and wording. Claude picks those by phrases in the API's
// message, which may quote the caller.
func (c *Parser) classify(line *claudeLine) *backends.Error {
	message := cmp.Or(line.Result, strings.Join(line.Errors, "; "), line.Subtype)
	failure := backends.Classify(line.APIStatus, message, line.APIErrorType)
	if c.mayBeRewordedQuote(line, failure.Class) {
		rejection := backends.Reported(turn.ClassInvalid, "the API rejected the request: %s", failure.Message)
		rejection.Rejected = true
		return rejection
	}
	class := failure.Class
	switch coded, known := claudeClasses[c.errorCode]; {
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
func (c *Parser) mayBeRewordedQuote(line *claudeLine, class turn.Class) bool {
	rejected := line.APIStatus == http.StatusBadRequest || line.APIStatus == http.StatusUnprocessableEntity
	reworded := c.genuine && !strings.HasPrefix(line.Result, "API Error")
	return rejected && reworded && (class == turn.ClassAuth || class == turn.ClassBilling && c.resumed)
}
