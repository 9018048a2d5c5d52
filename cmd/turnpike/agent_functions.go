package main

import (
	"encoding/json"
	"os"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

// functionFlags are the flags of agent that add functions to a request, or shape its answer.
type functionFlags struct {
	Schema      string   `placeholder:"FILE" help:"A JSON Schema that the answer must fit."`
	Stop        []string `sep:"none" placeholder:"TEXT" help:"End the answer before this text. Repeatable."`
	MaxTokens   int      `placeholder:"N" help:"End the answer after this many tokens."`
	Tools       string   `placeholder:"FILE" help:"The model's functions, as JSON: [{name, description, parameters}]."`
	ToolResults string   `placeholder:"FILE" help:"The results of the last calls, as JSON: [{id, content, isError}]."`
}

func (f functionFlags) addTo(request *turn.Request, limits turn.Limits) (err error) {
	request.Stop, request.MaxTokens = f.Stop, f.MaxTokens
	request.Schema, err = readJSON[json.RawMessage](
		"--schema", f.Schema, limits.SchemaBytes, "TURNPIKE_MAX_SCHEMA_BYTES")
	if err != nil {
		return err
	}
	request.Tools, err = readJSON[[]turn.Function]("--tools", f.Tools, limits.ToolBytes, "TURNPIKE_MAX_TOOL_BYTES")
	if err != nil {
		return err
	}
	request.ToolResults, err = readJSON[[]turn.ToolResult](
		"--tool-results", f.ToolResults, limits.ResultBytes, "TURNPIKE_MAX_RESULT_BYTES")
	return err
}

// readFile reads the file that a flag names. limit is the value of the setting that bounds it.
func readFile(flag, path string, limit int, setting string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, program.Usagef("%s: %w", flag, err)
	}
	defer file.Close()
	return readUpTo(file, limit, setting)
}

// readJSON is readFile for a file of JSON. It returns the zero value if the flag was not given.
func readJSON[Value any](flag, path string, limit int, setting string) (value Value, _ error) {
	if path == "" {
		return value, nil
	}
	data, err := readFile(flag, path, limit, setting)
	if err != nil {
		return value, err
	}
	if value, err = turn.Decode[Value](data); err != nil {
		return value, program.Usagef("%s %s: %v", flag, path, err)
	}
	return value, nil
}

// printCalls prints the calls with which an answer ended after its text, each as a line of JSON.
func (in *invocation) printCalls(finished turn.Turn) {
	if len(finished.ToolCalls) > 0 && finished.Text != "" {
		in.answer("\n")
	}
	for _, call := range finished.ToolCalls {
		in.printJSON(call)
	}
}
