package gemini

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// fileError matches how Node words a failure to write a file.
var fileError = lazyregexp.New(`^(?:E[A-Z]+|Unknown system error -\d+): [^,]*, (?:write|open|close|mkdir)\b`)

// These match only at the start of a message, because further on it may quote the caller's text.
var (
	needsBilling = lazyregexp.New(`^This API method requires billing`)
	spendingCap  = lazyregexp.New(`^Your (?:project|billing account) has exceeded its (?:\w+ )?spend(?:ing)? cap`)
)

// failureOf classifies a refused request other than a prompt, and leaves any other error as it is.
func failureOf(err error) error {
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return classify(refusal, 0)
	}
	return err
}

// apiError is the API's response, which Gemini may pass on whole as its message.
type apiError struct {
	Error struct {
		Message, Status string
		Details         []struct{ Reason string }
	}
}

// classify explains a refusal. apiStatus is that of the API's last response, or 0. It counts for more than Gemini's
// code, which is 500 for a 404 and may come from JSON that the API's message merely quotes.
func classify(refusal *jsonrpc.Error, apiStatus int) *backends.Error {
	switch {
	case refusal.Code == acp.CodeAuthRequired:
		return backends.Reported(turn.ClassAuth,
			"gemini could not log in (%.600s); %s", refusal.Message, loginAdvice)
	case apiStatus >= http.StatusBadRequest:
	case refusal.Message == "terminated":
		// This one word is all that Node says of a response that breaks off.
		return backends.Reported(turn.ClassServerError,
			"the connection to the model broke in the middle of its answer")
	case fileError().MatchString(refusal.Message):
		return backends.Reported(turn.ClassUnavailable,
			"gemini could not write its files (%.300s); check the space and permissions of the data folder",
			refusal.Message)
	case refusal.Code >= http.StatusBadRequest:
		apiStatus = refusal.Code
	default:
		apiStatus = 0
	}
	var body apiError
	var data struct{ Details string } // The cause of an internal error.
	// Either may be absent, or not JSON.
	_ = json.Unmarshal([]byte(refusal.Message), &body)
	_ = json.Unmarshal(refusal.Data, &data)
	var reason string
	for _, detail := range body.Error.Details {
		reason = cmp.Or(reason, detail.Reason)
	}
	message := cmp.Or(data.Details, body.Error.Message, refusal.Message)
	failure := backends.Classify(apiStatus, message, reason, body.Error.Status)
	switch {
	case apiStatus == http.StatusForbidden && (reason == "BILLING_DISABLED" || needsBilling().MatchString(message)):
		// Google refuses a project without billing as it does a bad login.
		return backends.Reported(turn.ClassBilling, "%s", failure.Message)
	case apiStatus == http.StatusTooManyRequests && spendingCap().MatchString(message):
		// Every other limit of Google's is for one model.
		failure.WholeLogin = true
	}
	return failure
}

// refuseLoginPrompt ends the wait when Gemini finds its Google login revoked, and asks on stdout for a new one.
func refuseLoginPrompt(message jsonrpc.Message) (any, error) {
	if message.Method == "" && bytes.Contains(message.Line, []byte("to authorize the application")) {
		return nil, backends.Reported(turn.ClassAuth, "gemini could not use its Google login; %s", loginAdvice)
	}
	return nil, nil
}
