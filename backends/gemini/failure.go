package gemini

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

// codeAuthRequired is ACP's. A failed model call has its HTTP status as the code.
const codeAuthRequired = -32000

// failureOf classifies a refused request, and leaves any other error as it is.
func failureOf(err error) error {
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	if !refused {
		return err
	}
	if refusal.Code == codeAuthRequired {
		return backends.Reported(turn.ClassAuth, "gemini could not log in (%.600s); %s", refusal.Message, loginAdvice)
	}
	// This one word is all that Node says of a response that breaks off.
	if refusal.Message == "terminated" {
		return backends.Reported(turn.ClassServerError, "the connection to the model broke in the middle of its answer")
	}
	// The message may be the API's whole response, and the cause of an internal error is in the data.
	var body struct{ Error struct{ Message string } }
	var data struct{ Details string }
	_, _ = json.Unmarshal([]byte(refusal.Message), &body), json.Unmarshal(refusal.Data, &data)
	status := refusal.Code
	if status < http.StatusBadRequest {
		status = 0
	}
	failure := backends.Classify(status, cmp.Or(data.Details, body.Error.Message, refusal.Message))
	// Google refuses a project without billing as it does a bad login.
	if status == http.StatusForbidden && strings.Contains(strings.ToLower(failure.Message), "billing") {
		failure.Class = turn.ClassBilling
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

var failedServer = regexp.MustCompile(`(?m)^\[\S+\] \[LOG\] \[MCP \w+\] (?:Error during discovery for )?MCP server '([^']+)'(?:: (.*?)(?: \w*Error: .*)?$| requires authentication)`)

// reportFailedServers names the MCP servers that Gemini's debug log, its only account of them, says it could not use.
func reportFailedServers(log []byte, stream *backends.Stream) {
	for _, match := range failedServer.FindAllSubmatch(log, -1) {
		stream.LackServer(string(match[1]), cmp.Or(string(match[2]), "it refused the credentials"))
	}
}
