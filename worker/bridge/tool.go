package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/turn"
)

// Tool is something that the model can call during a turn.
type Tool struct {
	Name        string
	Description string
	// InputSchema is a JSON Schema of type object. Nil means any object.
	InputSchema json.RawMessage
	// ReadOnly says that a call changes nothing, so a turn that made it may run again.
	ReadOnly bool
	// Call runs the tool. Its arguments have been checked against the schema, and its context ends with the turn.
	// Several calls may run at once. The model reads the text that it returns, or its error.
	Call func(ctx context.Context, scope Scope, arguments json.RawMessage) (string, error)
}

// Scope identifies the turn that made a call. It comes from the CLI's token, so the model cannot choose it.
type Scope struct {
	Account      string
	Conversation string
	Channel      string
	Agent        string
	Turn         turn.ID
}

// namePattern allows 48 characters, so that a name with a CLI's prefix stays within the vendors' limit of 64.
var namePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,47}$`)

// Check refuses tools that could not be served together, naming the first such tool.
func Check(tools []Tool) error {
	seen := map[string]bool{}
	for _, tool := range tools {
		if seen[tool.Name] {
			return fmt.Errorf("two bridge tools are named %q; rename one", tool.Name)
		}
		seen[tool.Name] = true
		if _, err := tool.schema(); err != nil {
			return err
		}
	}
	return nil
}

// schema checks the tool's definition, and returns its input schema, ready to validate arguments.
func (t Tool) schema() (resolved *jsonschema.Resolved, err error) {
	schema := &jsonschema.Schema{Type: "object"}
	if t.InputSchema != nil {
		schema = &jsonschema.Schema{}
		err = json.Unmarshal(t.InputSchema, schema)
	}
	switch {
	case !namePattern.MatchString(t.Name):
		return nil, fmt.Errorf(
			"bridge tool %q: give a Name of 1 to 48 letters, digits, _ and -, starting with a letter", t.Name)
	case t.Call == nil:
		return nil, fmt.Errorf("bridge tool %q: set Call", t.Name)
	case err == nil && schema.Type != "object":
		err = errors.New(`its type is not "object"`)
	case err == nil:
		resolved, err = schema.Resolve(nil)
	}
	if err != nil {
		return nil, fmt.Errorf("bridge tool %q: correct InputSchema: %w", t.Name, err)
	}
	return resolved, nil
}

func (t Tool) addTo(lifetime context.Context, server *mcp.Server, scope Scope) error {
	schema, err := t.schema()
	if err != nil {
		return err
	}
	definition := &mcp.Tool{
		Name: t.Name, Description: t.Description, InputSchema: schema.Schema(),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.ReadOnly},
	}
	server.AddTool(definition, func(request context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(lifetime)
		defer cancel()
		defer context.AfterFunc(request, cancel)()
		text, err := t.call(ctx, schema, scope, call.Params.Arguments)
		if err != nil {
			text = err.Error()
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: err != nil}, nil
	})
	return nil
}

func (t Tool) call(
	ctx context.Context, schema *jsonschema.Resolved, scope Scope, arguments json.RawMessage,
) (text string, err error) {
	// The MCP SDK calls a tool on a goroutine of its own, where a plugin's panic would crash the whole worker.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the tool %s crashed: %v", t.Name, cause)
		}
	}()
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = json.RawMessage("{}")
	}
	var value any
	if err := errors.Join(json.Unmarshal(arguments, &value), schema.Validate(&value)); err != nil {
		return "", fmt.Errorf("bad arguments: %w", err)
	}
	if ctx.Err() != nil {
		return "", errors.New("the turn has ended")
	}
	return t.Call(ctx, scope, arguments)
}
