package gemini

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

// acknowledgement is the thought that Gemini records after results that a message follows. It is never sent to the
// model. After results without exactly this record, Gemini makes up an answer that says it was interrupted.
const acknowledgement = "Binary content received. Proceeding with analysis."

// unmasked keeps Gemini from swapping a long result for a preview before the model has seen it. Gemini leaves alone a
// result in which it finds this tag.
const unmasked = "<tool_output_masked>no</tool_output_masked>"

// areLong reports whether results come near the 50,000 tokens at which Gemini starts to swap them.
func areLong(results []backends.CallResult) bool {
	const longBytes = 32 << 10
	size := 0
	for _, result := range results {
		size += len(result.Content)
	}
	return size > longBytes
}

// writeResults appends the results of the calls with which the session's file ends. Gemini must load it afterwards.
func (s *session) writeResults(results []backends.CallResult) error {
	saved, err := os.ReadFile(s.journal.Path)
	if err != nil {
		return clihome.Unprepared(err)
	}
	var last recorded
	for _, line := range slices.Backward(slices.Collect(bytes.Lines(saved))) {
		if last.add(line); last.batch.ID != "" {
			break
		}
	}
	parts, answered := resultParts(last.batch, results)
	if answered != len(results) {
		return clihome.Lost("session %s does not end with the calls that the results are for", s.id)
	}
	now := time.Now().UTC()
	lines, err := encodeRecords(
		table{"id": uuid.NewString(), "timestamp": now, "type": "user", "content": parts},
		table{
			"id": uuid.NewString(), "timestamp": now, "type": "gemini",
			"content": []table{{"text": acknowledgement, "thought": true}},
		})
	if err == nil {
		err = appendFile(s.journal.Path, lines)
	}
	if err == nil {
		_, err = s.journal.Gained() // Otherwise the load would drop them.
	}
	return clihome.Unprepared(err)
}

// resultParts returns the parts that answer each call of a batch, and how many of the results are among them.
func resultParts(batch batch, results []backends.CallResult) (parts []any, answered int) {
	long := areLong(results)
	for _, call := range batch.ToolCalls {
		response := table{"error": backends.NotRun}
		result, found := backends.FindResult(results, batch.idOf(call))
		switch {
		case found && result.IsError:
			response = table{"error": result.Content}
		case found:
			response = table{"output": markUntrusted(result.Content)}
		case len(call.Result) > 0:
			for _, part := range call.Result {
				parts = append(parts, part)
			}
			continue
		}
		if found {
			answered++
		}
		if found && long {
			response["note"] = unmasked
		}
		parts = append(parts, table{"functionResponse": table{"id": call.ID, "name": call.Name, "response": response}})
	}
	return parts, answered
}

// markUntrusted wraps a result as Gemini does one from an MCP server, so that the model sees the same on every process.
func markUntrusted(text string) string {
	const end = "</untrusted_context>"
	return "<untrusted_context>\n" + strings.ReplaceAll(text, end, "&lt;/untrusted_context&gt;") + "\n" + end
}

func encodeRecords(records ...table) ([]byte, error) {
	var lines bytes.Buffer
	for _, record := range records {
		if err := json.NewEncoder(&lines).Encode(record); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func appendFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
