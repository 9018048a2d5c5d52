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
	"github.com/turnpike/turnpike/turn"
)

// ErrCut is the error of a stream that ended before the model had finished.
var ErrCut = errors.New("the stream ended before the answer did")

// TooLong is the failure of an answer that the length limit cut off.
func TooLong() *backends.Error {
	return backends.Reported(turn.ClassFormat, "the answer was cut off at the limit on its length; ask for a shorter one, or raise the model's maxTokens under models.providers")
}

// Failure classifies an error body. The status is 0 for one that came inside a stream.
func Failure(status int, body string) *backends.Error {
	detail := gjson.Get(body, "error")
	message := cmp.Or(detail.Get("message").Str, detail.Str, gjson.Get(body, "message").Str, body)
	if code := cmp.Or(detail.Get("code").Str, detail.Get("type").Str); code != "" {
		message += " (" + code + ")"
	}
	if status != 0 {
		message = "HTTP " + strconv.Itoa(status) + ": " + message
	}
	failure := backends.Classify(cmp.Or(status, int(detail.Get("code").Int())), message)
	failure.SessionLost = false
	if status == 0 && failure.Class == turn.ClassUnknown {
		failure.Class = turn.ClassServerError // The request itself had been accepted.
	}
	return failure
}

func refusal(response *http.Response, body string) *backends.Error {
	failure := Failure(response.StatusCode, body)
	now := time.Now()
	if at := backends.PlausibleRetry(resetTime(response.Header, now), now); !at.IsZero() && failure.Class.Passing() {
		failure.RetryAt = at
	}
	return failure
}

// resetTime reads Retry-After, or else the latest reset among the vendor's limits that are used up.
func resetTime(header http.Header, now time.Time) (latest time.Time) {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return now.Add(wait)
	}
	if at := moment(header.Get("Retry-After"), now); !at.IsZero() {
		return at
	}
	for name := range header {
		if strings.Contains(name, "Ratelimit") && strings.Contains(name, "Remaining") && header.Get(name) == "0" {
			if at := moment(header.Get(strings.Replace(name, "Remaining", "Reset", 1)), now); at.After(latest) {
				latest = at
			}
		}
	}
	return latest
}

// moment reads seconds, a duration such as 6m0s, or a time.
func moment(text string, now time.Time) time.Time {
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

// explain classifies what is not yet, and takes out the secrets that a server may have quoted.
func (c *Call) explain(err error) *backends.Error {
	failure, classified := errors.AsType[*backends.Error](err)
	if _, garbled := errors.AsType[*json.SyntaxError](err); garbled {
		failure = backends.Reported(turn.ClassFormat, "the stream holds an event that is not JSON: %v", err)
	} else if !classified {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err // The URL may hold a secret.
		}
		failure = backends.Reported(turn.ClassServerError, "the request for %s failed: %v", c.Model, err)
	}
	failure.Message = backends.Redact(failure.Message, append(slices.Collect(maps.Values(c.headers)), c.Key)...)
	return failure
}
