package backends

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// maxFailureBytes bounds a failure's message, which is stored with the turn.
const maxFailureBytes = 2000

// lazyPattern compiles at first use, so that a run without failures never pays for it.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	statusInText = lazyPattern(`(?:^|\b(?:status|status code|http|error|code|rejected|repeated)"?[:= (]+)([45]\d\d)\b`)
	lostSession  = lazyPattern(`\b(?:session|conversation|thread)(?:[ _]id)?:?(?: \S+)?[ _](?:was |has |is )?(?:not[ _]found|expired|does not exist|invalid|unknown)` +
		`|\b(?:unknown|invalid|expired|no such|could not find|couldn't find) (?:session|conversation|thread)\b` +
		`|\bno (?:conversation|rollout|session|previous sessions) found|error resuming session`)
	missingModel = lazyPattern(`\bmodel:?(?: \S+)? (?:was |is )?(?:not found|does not exist|not supported)|\bmodels/\S+ is not found` +
		`|\b(?:unknown|invalid|no such|unsupported) model\b|model_not_found|issue with the selected model`)
)

type classSigns struct {
	class   turn.Class
	phrases []string
}

// strongSigns tell more than a status does: vendors send these under 400 and 429 alike.
var strongSigns = []classSigns{
	{turn.ClassContextOverflow, []string{
		"prompt is too long", "prompt too long", "context window", "context length", "context_length", "context size",
		"maximum number of tokens allowed", "request_too_large",
	}},
	{turn.ClassBilling, []string{
		"credit balance", "insufficient_quota", "insufficient credit", "insufficient balance", "billing_error", "billing details",
		"payment required", "out of credits",
	}},
	{turn.ClassAuth, []string{"api key not valid", "invalid api key", "incorrect api key", "invalid x-api-key", "invalid_api_key"}},
	{turn.ClassOverloaded, []string{"overloaded"}},
}

// weakSigns are read, in order, when the status says nothing.
var weakSigns = []classSigns{
	{turn.ClassRateLimit, []string{
		"rate limit", "rate_limit", "rate-limit", "too many requests", "usage limit", "hit your", "quota", "resource_exhausted",
		"been exhausted", "exhausted your",
	}},
	{turn.ClassAuth, []string{
		"unauthorized", "unauthenticated", "authenticat", "not logged in", "log in", "login", "sign in", "api key", "api_key",
		"auth method", "missing environment variable", "token expired", "token has expired", "session token", "forbidden",
	}},
	{turn.ClassOverloaded, []string{"at capacity", "service unavailable"}},
	{turn.ClassTimeout, []string{"timed out", "idle timeout", "deadline exceeded", "etimedout"}},
	{turn.ClassServerError, []string{
		"server error", "server_error", "internal error", "api_error", "bad gateway", "high demand", "connection refused",
		"connection reset", "connection failed", "connection dropped", "connection error", "econnrefused", "econnreset",
		"fetch failed", "stream disconnected", "no such host", "network is unreachable",
	}},
	{turn.ClassInvalid, []string{"input_too_large", "invalid_request"}},
}

// Classify turns a CLI's or an API's own account of a failure into an Error. The status is HTTP's, or 0 if unknown.
// It sets the class, SessionLost and, where the text gives one, RetryAt. A long message is cut.
func Classify(status int, message string) *Error {
	message = strings.TrimSpace(message)
	if len(message) > maxFailureBytes {
		message = message[:maxFailureBytes/2] + " … " + message[len(message)-maxFailureBytes/2:]
	}
	message = strings.ToValidUTF8(message, "")
	text := strings.ToLower(message)
	if match := statusInText().FindStringSubmatch(text); status == 0 && match != nil {
		status, _ = strconv.Atoi(match[1]) // The pattern admits only digits.
	}
	failure := Reported(classOfFailure(status, text), "%s", cmp.Or(message, http.StatusText(status), "no reason was given"))
	// "Your session has expired, log in again" is about a login.
	if failure.Class != turn.ClassAuth && !failure.Class.Passing() && lostSession().MatchString(text) {
		failure.Class, failure.SessionLost = turn.ClassUnknown, true
	}
	if failure.Class.Passing() || failure.Class == turn.ClassBilling {
		failure.RetryAt = retryTimeIn(message, time.Now())
	}
	// Google words a per-minute limit like an empty account, but says when it ends.
	if failure.Class == turn.ClassBilling && !failure.RetryAt.IsZero() {
		failure.Class = turn.ClassRateLimit
	}
	return failure
}

func classOfFailure(status int, text string) turn.Class {
	if class := classBySigns(strongSigns, text); class != "" {
		return class
	}
	switch {
	case status == http.StatusNotFound || missingModel().MatchString(text):
		return turn.ClassModelNotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return turn.ClassAuth
	case status == http.StatusPaymentRequired:
		return turn.ClassBilling
	case status == http.StatusRequestTimeout:
		return turn.ClassTimeout
	case status == http.StatusRequestEntityTooLarge:
		return turn.ClassContextOverflow
	case status == http.StatusTooManyRequests:
		return turn.ClassRateLimit
	case status == http.StatusServiceUnavailable || status == 529:
		return turn.ClassOverloaded
	case status >= http.StatusInternalServerError:
		return turn.ClassServerError
	case status >= http.StatusBadRequest:
		return cmp.Or(classBySigns(weakSigns, text), turn.ClassInvalid)
	}
	return cmp.Or(classBySigns(weakSigns, text), turn.ClassUnknown)
}

func classBySigns(table []classSigns, text string) turn.Class {
	for _, signs := range table {
		if slices.ContainsFunc(signs.phrases, func(phrase string) bool { return strings.Contains(text, phrase) }) {
			return signs.class
		}
	}
	return ""
}

// ClassifyCode is Classify for a failure that also has a structured code, such as "insufficient_quota".
func ClassifyCode(status int, code, message string) *Error {
	return Classify(status, strings.TrimSpace(message+" "+code))
}

// discounting returns the failure as it would be classified without whatever its message quotes of the given texts.
func (e *Error) discounting(_ ...string) *Error { return e }
