package codex

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// turnError is why a turn failed. Its info is a word, or an object whose one member holds an HTTP status.
type turnError struct {
	Message, AdditionalDetails string
	CodexErrorInfo             json.RawMessage
}

var classOfInfo = map[string]turn.Class{
	"contextWindowExceeded":          turn.ClassContextOverflow,
	"usageLimitExceeded":             turn.ClassRateLimit,
	"rateLimitExceeded":              turn.ClassRateLimit,
	"apiKeySpendLimitExceeded":       turn.ClassBilling,
	"projectSpendLimitExceeded":      turn.ClassBilling,
	"organizationSpendLimitExceeded": turn.ClassBilling,
	"serverOverloaded":               turn.ClassOverloaded,
	"flexUnavailable":                turn.ClassOverloaded,
	"policyCapacityUnavailable":      turn.ClassOverloaded,
	"internalServerError":            turn.ClassServerError,
	"modelNotFound":                  turn.ClassModelNotFound,
	"unauthorized":                   turn.ClassAuth,
	"badRequest":                     turn.ClassInvalid,
	"cyberPolicy":                    turn.ClassInvalid,
	"bioPolicy":                      turn.ClassInvalid,
}

// failure classifies the error. resetAt is when a used-up plan limit ends, if Codex said so.
func (e turnError) failure(resetAt time.Time) *backends.Error {
	var word string
	var transport map[string]struct{ HTTPStatusCode int }
	if json.Unmarshal(e.CodexErrorInfo, &word) != nil {
		_ = json.Unmarshal(e.CodexErrorInfo, &transport) // A shape that is new leaves the message to go by.
	}
	status := 0
	for _, info := range transport {
		status = info.HTTPStatusCode
	}
	failure := backends.Classify(status, e.Message+" "+e.AdditionalDetails)
	failure.SessionLost = false // The thread is open; these are the provider's words.
	class, known := classOfInfo[word]
	// Two words cover several causes: an empty account as well as a plan's limit, and any request that got a 400.
	vague := word == "usageLimitExceeded" && failure.Class == turn.ClassBilling || word == "badRequest" && failure.Class != turn.ClassUnknown
	switch {
	case known && !vague:
		failure.Class = class
	case failure.Class == turn.ClassUnknown && len(transport) > 0:
		failure.Class = turn.ClassServerError
	}
	if at := backends.PlausibleRetry(resetAt, time.Now()); failure.Class == turn.ClassRateLimit && !at.IsZero() {
		failure.RetryAt = at
	}
	return failure
}

// failureOf classifies a refused request, and leaves any other error as it is.
func failureOf(err error) error {
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	if !refused {
		return err
	}
	return backends.Classify(0, "codex: "+refusal.Message+" "+string(refusal.Data))
}

// openFailure explains why a thread could not be opened.
func openFailure(refusal *jsonrpc.Error, resuming bool) error {
	if _, causes, found := strings.Cut(refusal.Message, "required MCP servers failed to initialize: "); found {
		return serversDown(causes)
	}
	if resuming && !strings.Contains(refusal.Message, "configuration") {
		return clihome.Lost("codex could not resume the session: %.600s", refusal.Message)
	}
	return failureOf(refusal)
}
