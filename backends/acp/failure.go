package acp

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// CodeAuthRequired is the protocol's error code for a missing login.
const CodeAuthRequired = -32000

// leadingStatus matches the HTTP status with which an SDK starts its message.
var leadingStatus = lazyregexp.New(`^([45]\d\d)\b`)

// Explain classifies the agent's refusal of a request, and leaves any other error as it is.
func (c *Client) Explain(err error) error {
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	if !refused {
		return err
	}
	message := messageOf(refusal)
	if refusal.Code == CodeAuthRequired {
		// Servers also use this code for any fault of theirs, so the words count if they name another cause.
		if failure := backends.Classify(0, message); failure.Class != turn.ClassUnknown &&
			failure.Class != turn.ClassAuth {
			return failure
		}
		return backends.Reported(turn.ClassAuth,
			"%s is not logged in (%.600s); log in with its own command, as the worker's user", c.name, message)
	}
	status := 0
	if match := leadingStatus().FindStringSubmatch(message); match != nil {
		status, _ = strconv.Atoi(match[1])
	}
	data := gjson.ParseBytes(refusal.Data)
	for _, code := range []int{int(data.Get("status").Int()), int(data.Get("statusCode").Int()), refusal.Code} {
		if code >= http.StatusBadRequest && code <= http.StatusNetworkAuthenticationRequired {
			status = code
		}
	}
	return backends.Classify(status, message)
}

// messageOf returns the cause of a refusal. The message of an internal error says only that, and its data the rest.
func messageOf(refusal *jsonrpc.Error) string {
	data := gjson.ParseBytes(refusal.Data)
	cause := cmp.Or(data.Str, data.Get("details").Str, data.Get("message").Str, data.Get("error").Str)
	message := strings.TrimPrefix(refusal.Message, "Internal error: ")
	if cause == "" || message == cause || message == "Internal error" {
		return cmp.Or(cause, message)
	}
	return message + ": " + cause
}

// Check returns an error unless the stop reason is the one that means a whole answer. name is the agent's.
func (e Ending) Check(name string) error {
	switch e.StopReason {
	case "end_turn":
		return nil
	case "cancelled":
		return backends.Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	case "max_turn_requests":
		return backends.Reported(turn.ClassFormat,
			"%s stopped the model, which was in a loop or had made as many calls as its settings allow", name)
	case "max_tokens", "refusal":
		return backends.CheckEnding(e.StopReason)
	}
	return backends.Reported(turn.ClassFormat, "%s ended the turn with %.80q", name, e.StopReason)
}
