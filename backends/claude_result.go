package backends

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// claudeLine holds what ClaudeStream reads from any type of line.
type claudeLine struct {
	Type      string `json:"type"`
	Subtype   string `json:"subtype"`
	SessionID string `json:"session_id"`
	// Parent is set on a sub-agent's lines.
	Parent string `json:"parent_tool_use_id"`

	Event struct {
		Type  string `json:"type"`
		Index int    `json:"index"`
		Delta struct {
			Text     string `json:"text"`
			Thinking string `json:"thinking"`
		} `json:"delta"`
	} `json:"event"`
	Abandoned *struct {
		FromBlock int `json:"from_block_index"`
	} `json:"abandoned_blocks"`

	Message struct {
		Model   string `json:"model"`
		Content []struct {
			Type      string          `json:"type"`
			Text      string          `json:"text"`
			ID        string          `json:"id"`
			Name      string          `json:"name"`
			ToolUseID string          `json:"tool_use_id"`
			IsError   bool            `json:"is_error"`
			Content   json.RawMessage `json:"content"`
		} `json:"content"`
	} `json:"message"`
	APIError bool   `json:"is_api_error_message"`
	Error    string `json:"error"`

	Servers []struct{ Name, Status string } `json:"mcp_servers"`

	Tools         []string `json:"tools"`
	ToolUseID     string   `json:"tool_use_id"`
	Status        string   `json:"status"`
	CompactResult string   `json:"compact_result"`
	CompactError  string   `json:"compact_error"`
	RetryDelayMs  float64  `json:"retry_delay_ms"`
	RetryStatus   int      `json:"error_status"`
	RateLimit     struct {
		Status   string `json:"status"`
		ResetsAt int64  `json:"resetsAt"`
	} `json:"rate_limit_info"`

	Result         string   `json:"result"`
	IsError        bool     `json:"is_error"`
	Errors         []string `json:"errors"`
	APIStatus      int      `json:"api_error_status"`
	TerminalReason string   `json:"terminal_reason"`
	Turns          int      `json:"num_turns"`
	PromptID       string   `json:"user_message_uuid"`
	Origin         struct {
		Kind string `json:"kind"`
	} `json:"origin"`
	Usage struct {
		Input      int64 `json:"input_tokens"`
		Output     int64 `json:"output_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
	} `json:"usage"`
	// ModelUsage, unlike Usage, includes compaction and sub-agents.
	ModelUsage map[string]struct {
		Input      int64 `json:"inputTokens"`
		Output     int64 `json:"outputTokens"`
		CacheRead  int64 `json:"cacheReadInputTokens"`
		CacheWrite int64 `json:"cacheCreationInputTokens"`
	} `json:"model_usage_since_last_result"`
}

// claudeClasses maps the codes that Claude gives a failed request.
var claudeClasses = map[string]turn.Class{
	"authentication_failed": turn.ClassAuth,
	"billing_error":         turn.ClassBilling,
	"rate_limit":            turn.ClassRateLimit,
	"model_not_found":       turn.ClassModelNotFound,
	"server_error":          turn.ClassServerError,
}

// Result returns the turn's answer, or an *Error: a killed one if no result line came.
func (c *ClaudeStream) Result() (Result, error) {
	line := c.result
	switch {
	case line == nil:
		return Result{}, Killed(turn.ClassFormat, "the CLI's output ended without a result line")
	case line.IsError || strings.HasPrefix(line.Subtype, "error"):
		return Result{}, c.failure(line)
	case c.commandError != "" && line.Turns == 0:
		return Result{}, Classify(0, c.commandError)
	}
	text := cmp.Or(line.Result, c.text.String())
	if text == "" && c.compacted {
		text = "Compacted the conversation."
	}
	if text == "" {
		return Result{}, Reported(turn.ClassFormat, "the model's answer was empty")
	}
	return Result{Text: text, Usage: line.usage(), SessionID: c.sessionID}, nil
}

func (c *ClaudeStream) failure(line *claudeLine) *Error {
	if strings.HasPrefix(line.TerminalReason, "aborted") {
		return Killed(turn.ClassInterrupted, "the CLI's turn was interrupted")
	}
	failure := Classify(line.APIStatus, cmp.Or(line.Result, strings.Join(line.Errors, "; "), line.Subtype))
	if class, known := claudeClasses[c.errorCode]; known && failure.Class != turn.ClassOverloaded {
		failure.Class = class
	}
	if line.TerminalReason == "prompt_too_long" {
		failure.Class = turn.ClassContextOverflow
	}
	if failure.Class.Passing() && c.retryAt.After(time.Now()) {
		failure.RetryAt = c.retryAt
	}
	return failure
}

func (l *claudeLine) usage() turn.Usage {
	if len(l.ModelUsage) == 0 {
		return turn.Usage(l.Usage)
	}
	var sum turn.Usage
	for _, model := range l.ModelUsage {
		sum.Input += model.Input
		sum.Output += model.Output
		sum.CacheRead += model.CacheRead
		sum.CacheWrite += model.CacheWrite
	}
	return sum
}
