package classify

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

func TestClassifyReadsVendorsWording(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status  int
		message string
		class   turn.Class
		lost    bool
	}{
		{400, "Credit balance is too low", turn.ClassBilling, false},
		{400, "prompt is too long: 250000 tokens", turn.ClassContextOverflow, false},
		{400, "messages: at least one is required", turn.ClassInvalid, false},
		{429, "You exceeded your current quota, please check your plan and billing details.", turn.ClassBilling, false},
		{429, "Please check your plan and billing details. Please retry in 34.5s.", turn.ClassRateLimit, false},
		{0, "API Error: Repeated 529", turn.ClassOverloaded, false},
		{0, "429 Too Many Requests", turn.ClassRateLimit, false},
		{0, "The model `gpt-9` does not exist", turn.ClassModelNotFound, false},
		{0, "wrote 500 lines, then gave up", turn.ClassUnknown, false},
		{0, "No conversation found with session ID: 1", turn.ClassUnknown, true},
		{404, "session abc not found", turn.ClassUnknown, true},
		{0, "Your session has expired. Please log in again.", turn.ClassAuth, false},
		{0, "Session ID 1 is already in use.", turn.ClassUnknown, false},
		{404, "model: insufficient_quota retry in 23h", turn.ClassModelNotFound, false},
		{500, "models/x is not found for API version v1beta", turn.ClassModelNotFound, false},
		{401, "prompt is too long", turn.ClassAuth, false},
		{400, "Unknown parameter: 'login'", turn.ClassInvalid, false},
		{500, "no session found for credit balance", turn.ClassServerError, false},
	} {
		got := (Report{Status: c.status, Message: c.message}).Classify()
		if got.Class != c.class || got.SessionLost != c.lost {
			t.Errorf("%q: %s, lost = %t", c.message, got.Class, got.SessionLost)
		}
	}
}

// vendorFailures are worded as the vendors word them.
var vendorFailures = []struct {
	status        int
	code, message string
	want          outcome
}{
	{
		400, "invalid_request_error", "Your credit balance is too low to access the API.",
		outcome{class: turn.ClassBilling},
	},
	{400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.", outcome{class: turn.ClassAuth}},
	{400, "invalid_request_error", "messages.1: tool_use ids", outcome{class: turn.ClassInvalid, rejected: true}},
	{422, "", "Extra inputs are not permitted", outcome{class: turn.ClassInvalid, rejected: true}},
	{409, "", "Conflict", outcome{class: turn.ClassInvalid}},
	{400, "content_filter", "The response was filtered. Retry in 5s.", outcome{class: turn.ClassInvalid}},
	{400, "", "Your prompt was flagged as potentially violating our usage policy", outcome{class: turn.ClassInvalid}},
	{400, "context_length_exceeded", "Too much.", outcome{class: turn.ClassContextOverflow}},
	{404, "insufficient_quota", "No such thing.", outcome{class: turn.ClassModelNotFound}},
	{401, "", "Bad credentials", outcome{class: turn.ClassAuth}},
	{403, "permission_error", "Your API key does not have permission.", outcome{class: turn.ClassAuth}},
	{403, "", "Country, region, or territory not supported", outcome{class: turn.ClassAuth}},
	{403, "", "This API method requires billing to be enabled.", outcome{class: turn.ClassBilling}},
	{403, "", `x requires moderation. Your input was flagged for "violence"`, outcome{class: turn.ClassInvalid}},
	{0, "", "Forbidden: blocked by a guardrail", outcome{class: turn.ClassInvalid}},
	{403, "", "Project `p` does not have access to model `o9`", outcome{class: turn.ClassModelNotFound}},
	{403, "", "This model is not available in your region.", outcome{class: turn.ClassModelNotFound}},
	{429, "", "Slow down. Try again in 20s.", outcome{class: turn.ClassRateLimit, wait: 20 * time.Second}},
	{429, "rate_limit_exceeded", "See your billing details.", outcome{class: turn.ClassRateLimit}},
	{429, "insufficient_quota", "Rate limit.", outcome{class: turn.ClassBilling}},
	{
		429, "rate_limit_exceeded", "Request too large for gpt-4o in organization o",
		outcome{class: turn.ClassContextOverflow},
	},
	{413, "rate_limit_exceeded", "Reduce your message size.", outcome{class: turn.ClassContextOverflow}},
	{0, "overloaded_error", "", outcome{class: turn.ClassOverloaded}},
	{0, "rate_limit_error", "Later.", outcome{class: turn.ClassRateLimit}},
	{429, "usage_limit_reached", "Later.", outcome{class: turn.ClassRateLimit, wholeLogin: true}},
	{0, "", "You've hit your session limit", outcome{class: turn.ClassRateLimit, wholeLogin: true}},
	{
		400, "", "You have reached your specified API usage limits.",
		outcome{class: turn.ClassRateLimit, wholeLogin: true},
	},
	{429, "", "Opus weekly limit reached", outcome{class: turn.ClassRateLimit}},
	{0, "usageLimitExceeded", "You've hit your usage limit for GPT-5-Spark.", outcome{class: turn.ClassRateLimit}},
	{0, "", "No conversation found with session ID: 7f", outcome{class: turn.ClassUnknown, lost: true}},
}

// outcome is all that a failure's classification decides.
type outcome struct {
	class                      turn.Class
	wait                       time.Duration
	lost, rejected, wholeLogin bool
}

func outcomeOf(report Report, callerTexts ...string) outcome {
	report.At = time.Date(2027, 1, 2, 16, 0, 0, 0, time.UTC)
	result := report.Classify(callerTexts...)
	got := outcome{
		class: result.Class, lost: result.SessionLost, rejected: result.Rejected, wholeLogin: result.WholeLogin,
	}
	if !result.RetryAt.IsZero() {
		got.wait = result.RetryAt.Sub(report.At)
	}
	return got
}

func TestAStatusOrCodeBeatsAPhrase(t *testing.T) {
	t.Parallel()
	const talk = "What is a rate limit, a 429, a quota or a session? " +
		"Is my credit balance low? Do I need an API key to log in?"
	for _, c := range vendorFailures {
		report := Report{Status: c.status, Codes: []string{c.code}, Message: c.message}
		got, discounted := outcomeOf(report), outcomeOf(report, "m", talk)
		if got != c.want || discounted != c.want {
			t.Errorf("%d %s %q: got %+v, and %+v after a prompt about limits",
				c.status, c.code, c.message, got, discounted)
		}
	}
}

func TestRetryTimeIsReadFromText(t *testing.T) {
	t.Parallel()
	now := time.Date(2027, 1, 2, 16, 0, 0, 0, time.UTC)
	for message, want := range map[string]time.Duration{
		"Please try again in 20s.":                 20 * time.Second,
		"try again in 250ms":                       250 * time.Millisecond,
		"Retry-After: 30":                          30 * time.Second,
		"Your quota will reset after 1h2m3s.":      time.Hour + 2*time.Minute + 3*time.Second,
		"Try again in 2 days 3 hours 5 minutes.":   51*time.Hour + 5*time.Minute,
		"usage limit reached|1798909200":           time.Hour,
		"resets at 2027-01-02T18:00:00Z":           2 * time.Hour,
		"You've hit your limit · resets 3pm (UTC)": 23*time.Hour + time.Minute,
		"Try again at Jan 5th, 2027 4:30 PM.":      72*time.Hour + 31*time.Minute,
		"Try again later.":                         0,
		"try again in 9000 days":                   0,
	} {
		got := retryTimeIn(message, now)
		if got.IsZero() != (want == 0) || want != 0 && got.Sub(now) != want {
			t.Errorf("%q: %v", message, got)
		}
	}
}
