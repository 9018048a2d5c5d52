package claude

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/claudemodel"
	"github.com/turnpike/turnpike/turn"
)

// extraBodyVariable holds JSON that Claude merges into each request to the API.
const extraBodyVariable = "CLAUDE_CODE_EXTRA_BODY"

// enforcesSchema reports whether the API is given the setup's schema. It would also get it with the requests of a
// sub-agent, of a web tool or of a hook, whose answers must not be bent to it.
func (c command) enforcesSchema() bool {
	if c.setup.Schema == nil || c.offer().AllOwnTools || c.runsUsersHooks() {
		return false
	}
	version := claudemodel.Version(c.setup.Model) // It is 0 for an alias, which stands for a current model.
	return (version == 0 || version >= claudemodel.FirstWithSchema) && claudemodel.CanEnforce(c.setup.Schema)
}

// checkForcing finds out whether the API refuses to force a call on the setup's model. Only Claude knows which model
// an alias such as "opus" stands for.
func (s *session) checkForcing(ctx context.Context) error {
	c := &s.command
	if !c.setup.Choice.Forced() {
		return nil
	}
	if _, known := c.refusesForcing[c.setup.Model]; known {
		return nil
	}
	reply, err := s.conn.control(ctx, object{"subtype": "get_settings"})
	if err == nil {
		version := claudemodel.Version(cmp.Or(reply.Applied.Model, c.setup.Model))
		c.refusesForcing[c.setup.Model] = version >= claudemodel.FirstAlwaysThinking
	}
	return err
}

// withChoiceInWords returns a prompt's text, with a request for any call that the API is not told to force.
func (c command) withChoiceInWords(text string) string {
	choice := c.setup.Choice
	if !choice.Forced() || !c.refusesForcing[c.setup.Model] {
		return text
	}
	if choice.Name != "" {
		choice.Name = functionPrefix + choice.Name
	}
	return backends.AskForCall(choice, text)
}

// withSchemaInWords returns a prompt's text, with a request for any schema that the API is not given. Results alone do
// not repeat that request, so that they can go to the process that waits for them.
func (s *session) withSchemaInWords(prompt backends.Prompt) string {
	schema := s.command.setup.Schema
	repeats := len(prompt.Results) > 0 && prompt.Text == "" && s.askedSchema == string(schema)
	if schema == nil || prompt.Compact || repeats || s.command.enforcesSchema() {
		return prompt.Text
	}
	s.askedSchema = string(schema)
	return backends.AskForJSON(schema, prompt.Text)
}

// extraBody returns what a request needs for the setup's schema and for a choice, on top of the user's own extra body.
// It returns "" if that is nothing.
func (c command) extraBody(choice turn.ToolChoice) string {
	needed := object{}
	if c.enforcesSchema() {
		needed["output_config"] = object{"format": object{"type": "json_schema", "schema": c.setup.Schema}}
	}
	switch functions := c.functions(); {
	case len(functions) == 0:
	case choice.Mode == turn.ChoiceNone:
		needed["tool_choice"] = object{"type": "none"}
	case choice.Forced() && !c.refusesForcing[c.setup.Model]:
		needed["tool_choice"] = object{"type": "any"}
		if choice.Name == "" && len(functions) == 1 && c.hasOtherTools() {
			choice.Name = functions[0].Name // Otherwise any of those would do.
		}
		if choice.Name != "" {
			needed["tool_choice"] = object{"type": "tool", "name": functionPrefix + choice.Name}
		}
		needed["thinking"] = object{"type": "disabled"} // The API refuses to force a call on a model that thinks.
	}
	if len(needed) == 0 {
		return ""
	}
	var users object
	_ = json.Unmarshal([]byte(c.usersExtraBody()), &users) // Claude too ignores one that is not an object.
	body := object{}
	maps.Copy(body, users)
	maps.Copy(body, needed)
	encoded, _ := json.Marshal(body) // IsStrict has read the schema.
	return string(encoded)
}

func (c command) usersExtraBody() string { return backends.Getenv(c.env(), extraBodyVariable) }

// changeExtraBody returns the request that gives the running process another extra body, and the variables that
// functions need. It applies from Claude's next request on, even in the middle of a turn.
func (s *session) changeExtraBody(body string) object {
	s.extraBody = body
	env := object{extraBodyVariable: cmp.Or(body, s.command.usersExtraBody(), "{}")}
	if len(s.command.functions()) > 0 {
		// Claude would cut a description at 4,100 characters, and hold back all calls of a batch after the tenth.
		env["CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH"] = "100000000"
		env["CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY"] = "100000"
	}
	return object{"subtype": "apply_flag_settings", "settings": object{"env": env}}
}
