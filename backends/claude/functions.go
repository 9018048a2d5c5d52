package claude

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// callerServer is the MCP server that offers the caller's functions. Its messages travel in control requests, and so
// come in order with the rest of Claude's output.
var callerServer = backends.MCPServer{Name: backends.CallerName}

// callerEntry describes that server to Claude. Its timeout replaces the user's, after which Claude would give up a call
// and go on with nobody watching.
var callerEntry = object{"type": "sdk", "name": callerServer.Name, "timeout": math.MaxInt32}

// functionPrefix starts the name of each function, which therefore cannot be that of a built-in tool.
var functionPrefix = streamjson.ToolName(callerServer.Name, "")

// functions returns those that the model is offered.
func (c command) functions() []turn.Function {
	if len(c.setup.Functions) == 0 || c.setup.Choice.Mode == turn.ChoiceNone && c.hasOtherTools() {
		return nil // The API's choice "none" would forbid the other tools too.
	}
	return c.setup.Functions
}

func (c command) hasOtherTools() bool {
	return !c.textOnly() || len(c.setup.MCP) > 0 || len(c.setup.Skills) > 0
}

// functionNames returns the names under which the model sees the functions.
func (c command) functionNames() (names []string) {
	for _, function := range c.functions() {
		names = append(names, functionPrefix+function.Name)
	}
	return names
}

func (c command) missingFunction(name string) error {
	return backends.Reported(turn.ClassInvalid,
		"Claude Code will not offer the tool %q; check that its parameters are valid in JSON Schema 2020-12, "+
			"and that no rule in %s or the workspace's .claude folder denies %s",
		strings.TrimPrefix(name, functionPrefix), c.user.settingsPath, name)
}

// mcpMessage is a request or a notification of Claude's for the server.
type mcpMessage struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Version   string          `json:"protocolVersion"`
		Arguments json.RawMessage `json:"arguments"`
		Meta      struct {
			CallID string `json:"claudecode/toolUseId"`
		} `json:"_meta"`
	} `json:"params"`
}

// serveFunctions answers a message for the server, or holds it if it is a call.
func (s *session) serveFunctions(ctx context.Context, asked request) error {
	result := object{}
	switch message := asked.Message; message.Method {
	case "initialize":
		result = object{
			"protocolVersion": message.Params.Version, "capabilities": object{"tools": object{}},
			"serverInfo": object{"name": callerServer.Name, "version": "1"},
		}
	case "tools/list":
		tools := []object{}
		for _, function := range s.command.functions() {
			tools = append(tools, describeFunction(function))
		}
		result["tools"] = tools
	case "tools/call":
		call := heldCall{id: message.Params.Meta.CallID, asked: asked}
		var changed json.RawMessage
		if s.command.runsUsersHooks() {
			changed = message.Params.Arguments // A hook may change a call.
		}
		if s.run != nil && s.run.output.Deliver(call.id, changed) {
			s.held = append(s.held, call)
			return nil
		}
		result = callResult(turn.ToolResult{Content: "Only the main agent can call this tool.", IsError: true})
	}
	return s.replyAsServer(ctx, asked, result)
}

func (s *session) replyAsServer(ctx context.Context, asked request, result object) error {
	id := asked.Message.ID
	if id == nil {
		id = json.RawMessage("0") // Claude waits for an answer even to a notification.
	}
	return s.conn.reply(ctx, asked.ID, object{"mcp_response": object{"jsonrpc": "2.0", "id": id, "result": result}})
}

func callResult(result turn.ToolResult) object {
	return object{"content": []object{{"type": "text", "text": resultText(result)}}, "isError": result.IsError}
}

func describeFunction(function turn.Function) object {
	if !keepsSchema(function.Parameters) {
		function.Description = strings.TrimSpace(function.Description +
			"\n\nThe arguments must fit this JSON Schema:\n" + string(function.Parameters))
		function.Parameters = json.RawMessage(`{"type":"object","additionalProperties":true}`)
	}
	return object{
		"name": function.Name, "description": function.Description, "inputSchema": function.Parameters,
		// With this hint Claude asks for all the calls of a batch at once.
		"annotations": object{"readOnlyHint": true},
		// These keep the function out of Claude's tool search, and its results out of side files.
		"_meta": object{"anthropic/alwaysLoad": true, "anthropic/maxResultSizeChars": 2 * maxHeldResultBytes},
	}
}

var propertyName = lazyregexp.New(`^[A-Za-z0-9_.-]{1,64}$`)

// keepsSchema reports whether a schema's top level is one that the API takes. Claude drops the tool, or a part of the
// schema, if it is not.
func keepsSchema(schema json.RawMessage) bool {
	keywords := gjson.ParseBytes(schema).Map()
	for name := range keywords["properties"].Map() {
		if !propertyName().MatchString(name) {
			return false
		}
	}
	isUsed := func(keyword string) bool { return keywords[keyword].Exists() }
	return keywords["type"].Str == "object" && !slices.ContainsFunc([]string{"anyOf", "oneOf", "allOf"}, isUsed)
}
