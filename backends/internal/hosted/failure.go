package hosted

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/classify"
	"github.com/turnpike/turnpike/turn"
)

// ErrCut is the error of a stream that ended before the model had finished.
var ErrCut = errors.New("the stream ended before the answer did")

// checkEnding is backends.CheckEnding, with the advice that fits an API provider.
func checkEnding(reason string) error {
	err := backends.CheckEnding(reason)
	if failure, failed := errors.AsType[*backends.Error](err); failed && backends.EndsAtLength(reason) {
		failure.Message += "; ask for a shorter one, or raise the model's maxTokens under models.providers"
	}
	return err
}

// Refused is the failure of a model that declines to answer, in its own words.
func Refused(words string) *backends.Error {
	return backends.Reported(turn.ClassInvalid, "the model refused to answer: %.600s", words)
}

// Failure classifies an error body. The status is 0 for one that came inside a stream.
func Failure(status int, body string) *backends.Error {
	var detail gjson.Result
	if json.Valid([]byte(body)) {
		// Google wraps the body in a list, and vLLM and Mistral put the error's members at the top.
		detail = gjson.Parse(body)
		for _, wrapper := range []string{"0", "error"} {
			inner := detail.Get(wrapper)
			if inner.IsObject() {
				detail = inner
			}
		}
	}
	message := cmp.Or(detail.Get("message").Str, detail.Get("error").Str, detail.Get("detail").Str, body)
	codes := []string{detail.Get("code").Str, detail.Get("type").Str, detail.Get("status").Str}
	inStream := status == 0
	numericCode := int(detail.Get("code").Int())
	if inStream && numericCode >= 400 && numericCode < 600 {
		status = numericCode
	}
	failure := backends.Classify(status, message, codes...)
	failure.SessionLost = false // An API provider has no session.
	if !inStream {
		failure.Message = "HTTP " + strconv.Itoa(status) + ": " + failure.Message
	} else if failure.Class == turn.ClassUnknown {
		failure.Class = turn.ClassServerError // The request itself had been accepted.
	}
	return failure
}

// ResponseFailure classifies a response with an error status, and takes the time to retry from its headers.
func ResponseFailure(status int, header http.Header, body string) *backends.Error {
	failure := Failure(status, body)
	now := time.Now()
	at := backends.PlausibleRetry(resetTime(header, now), now)
	if !at.IsZero() && classify.MayWait(failure.Class) {
		failure.RetryAt = at
	}
	return failure
}

// resetTime reads Retry-After, or else the latest reset among the vendor's limits that are used up.
func resetTime(header http.Header, now time.Time) (latest time.Time) {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return now.Add(wait)
	}
	retryAfter := parseReset(header.Get("Retry-After"), now)
	if !retryAfter.IsZero() {
		return retryAfter
	}
	for name := range header {
		if strings.Contains(name, "Ratelimit") && strings.Contains(name, "Remaining") && header.Get(name) == "0" {
			at := parseReset(header.Get(strings.Replace(name, "Remaining", "Reset", 1)), now)
			if at.After(latest) {
				latest = at
			}
		}
	}
	return latest
}

// parseReset reads seconds, a duration such as 6m0s, or a time.
func parseReset(text string, now time.Time) time.Time {
	for _, duration := range []string{text, text + "s"} {
		if wait, err := time.ParseDuration(duration); err == nil {
			return now.Add(wait)
		}
	}
	if at, err := http.ParseTime(text); err == nil {
		return at
	}
	at, _ := time.Parse(time.RFC3339, text) // Anything else is the zero time.
	return at
}

// asFailure turns any error of a call into a *backends.Error, and hides the secrets that a server may have quoted.
func (c *Call) asFailure(err error) *backends.Error {
	failure, classified := errors.AsType[*backends.Error](err)
	if !classified {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err // The URL may hold a secret.
		}
		failure = backends.Reported(turn.ClassServerError, "the request for %s failed: %v", c.Model.Name, err)
	}
	failure.Message = backends.Redact(failure.Message, append(slices.Collect(maps.Values(c.headers)), c.Key)...)
	return failure
}
