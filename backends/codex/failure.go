package codex

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// turnError is why a turn failed. CodexErrorInfo is Codex's code for the failure. It is a string, or else an object
// whose one member is named for the code and holds an HTTP status.
type turnError struct {
	Message, AdditionalDetails string
	CodexErrorInfo             json.RawMessage
}

// meaning is the class that one of Codex's codes stands for, and the HTTP status that has the same class.
type meaning struct {
	class  turn.Class
	status int
}

var meanings = map[string]meaning{
	"contextWindowExceeded":          {turn.ClassContextOverflow, http.StatusRequestEntityTooLarge},
	"usageLimitExceeded":             {turn.ClassRateLimit, http.StatusTooManyRequests},
	"rateLimitExceeded":              {turn.ClassRateLimit, http.StatusTooManyRequests},
	"apiKeySpendLimitExceeded":       {turn.ClassBilling, http.StatusPaymentRequired},
	"projectSpendLimitExceeded":      {turn.ClassBilling, http.StatusPaymentRequired},
	"organizationSpendLimitExceeded": {turn.ClassBilling, http.StatusPaymentRequired},
	"serverOverloaded":               {turn.ClassOverloaded, http.StatusServiceUnavailable},
	"flexUnavailable":                {turn.ClassOverloaded, http.StatusServiceUnavailable},
	"policyCapacityUnavailable":      {turn.ClassOverloaded, http.StatusServiceUnavailable},
	"internalServerError":            {turn.ClassServerError, http.StatusInternalServerError},
	"modelNotFound":                  {turn.ClassModelNotFound, http.StatusNotFound},
	"unauthorized":                   {turn.ClassAuth, http.StatusUnauthorized},
}

// refusals are the codes for a request that a policy turned down.
var refusals = []string{
	"cyberPolicy", "bioPolicy", "misalignmentPolicyViolation",
	"tooManyDenials", "inferenceHookDenied",
}

var (
	incompleteAnswer = lazyregexp.New(`^(?:stream disconnected before completion: )?` +
		`Incomplete response returned, reason: (.*)$`)
	emptyAccount = lazyregexp.New(`^(?:Quota exceeded\.|Your workspace is out of credits\.)`)
	// ownWording matches the messages with the code "other" that come from Codex itself, and not from the API.
	ownWording = lazyregexp.New(`^(?:stream disconnected|Missing environment variable|Fatal error|` +
		`request timed out|timeout waiting|unsupported operation|internal error|spawn failed|turn aborted|` +
		`[Ff]ailed to )|\(os error \d+\)$`)
)

// compactionFailed is what Codex puts before a failure that came while OpenAI compacted the history.
const compactionFailed = "Error running remote compact task: "

// failure classifies the error. resetAt is when a used-up plan limit ends, if Codex said so.
func (e turnError) failure(resetAt time.Time) *backends.Error {
	if failure := e.incomplete(); failure != nil {
		return failure
	}
	code, status := e.info()
	message := strings.TrimSpace(strings.TrimPrefix(e.Message, compactionFailed) + " " + e.AdditionalDetails)
	meant, known := meanings[code]
	switch {
	case slices.Contains(refusals, code):
		return reported(turn.ClassInvalid, message)
	case code == "usageLimitExceeded" && emptyAccount().MatchString(message):
		return reported(turn.ClassBilling, message)
	case !known:
		return classifyByStatus(code, status, message)
	}
	// The code decides the class. The message may add how long to wait.
	failure := backends.Classify(meant.status, message)
	failure.Class = meant.class
	failure.SessionLost = false
	at := backends.PlausibleRetry(resetAt, time.Now())
	if meant.class == turn.ClassRateLimit && !at.IsZero() {
		failure.RetryAt = at
	}
	// If a limit covers only some models, the message names them.
	failure.WholeLogin = code == "usageLimitExceeded" && !strings.Contains(message, "usage limit for ")
	return failure
}

func reported(class turn.Class, message string) *backends.Error {
	return backends.Reported(class, "%.2000s", cmp.Or(message, "codex gave no reason"))
}

// info returns Codex's code for the failure, and the HTTP status if it has one.
func (e turnError) info() (code string, status int) {
	var detailed map[string]struct{ HTTPStatusCode int }
	if err := json.Unmarshal(e.CodexErrorInfo, &code); err != nil {
		_ = json.Unmarshal(e.CodexErrorInfo, &detailed) // A shape that is new leaves the message to go by.
	}
	for name, details := range detailed {
		code, status = name, details.HTTPStatusCode
	}
	return code, status
}

// incomplete returns the failure of an answer that the vendor ended early, or nil if the error is another.
func (e turnError) incomplete() *backends.Error {
	for _, text := range []string{e.Message, e.AdditionalDetails} {
		if match := incompleteAnswer().FindStringSubmatch(text); match != nil {
			if failure, bad := errors.AsType[*backends.Error](backends.CheckEnding(match[1])); bad {
				return failure
			}
			return reported(turn.ClassFormat, text)
		}
	}
	return nil
}

// classifyByStatus classifies a failure whose code does not tell its cause.
func classifyByStatus(code string, status int, message string) *backends.Error {
	// When the API turns a request down, Codex passes on the body or its message, and drops the status.
	if code == "badRequest" || code == "other" && !ownWording().MatchString(message) {
		status = http.StatusBadRequest
	}
	var apiCode string
	if gjson.Valid(message) {
		apiCode = gjson.Get(message, "error.code").Str
	}
	failure := backends.Classify(status, message, apiCode)
	if failure.Class == turn.ClassUnknown && (code == "httpConnectionFailed" || strings.HasPrefix(code, "response")) {
		return reported(turn.ClassServerError, message)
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
