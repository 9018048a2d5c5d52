package streamjson

import (
	"encoding/json"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// outputLine holds what the Parser reads from any type of line.
type outputLine struct {
	Type      string `json:"type"`
	Subtype   string `json:"subtype"`
	UUID      string `json:"uuid"`
	SessionID string `json:"session_id"`
	// Parent is set on a sub-agent's lines.
	Parent string `json:"parent_tool_use_id"`

	Event struct {
		Type    string `json:"type"`
		Index   int    `json:"index"`
		Message struct {
			ID    string      `json:"id"`
			Usage tokenCounts `json:"usage"`
		} `json:"message"`
		Usage tokenCounts `json:"usage"`
		Delta struct {
			Text       string `json:"text"`
			Thinking   string `json:"thinking"`
			Arguments  string `json:"partial_json"`
			StopReason string `json:"stop_reason"`
		} `json:"delta"`
	} `json:"event"`
	// Abandoned says from which block on a message is void, after its stream was dropped.
	Abandoned *struct {
		FromBlock int `json:"from_block_index"`
	} `json:"abandoned_blocks"`
	// Retracted names assistant lines that no longer count.
	Retracted []string `json:"retracted_message_uuids"`

	Message struct {
		ID         string         `json:"id"`
		Model      string         `json:"model"`
		StopReason string         `json:"stop_reason"`
		Content    []contentBlock `json:"content"`
		Usage      tokenCounts    `json:"usage"`
	} `json:"message"`
	// Synthetic marks what Claude Code itself says in the user's name.
	Synthetic  bool           `json:"isSynthetic"`
	IsAPIError bool           `json:"is_api_error_message"`
	Error      string         `json:"error"`
	Decisions  []toolDecision `json:"tool_result_meta"`

	// Only cursor-agent prints these.
	TimestampMs float64               `json:"timestamp_ms"`
	ModelCallID string                `json:"model_call_id"`
	CallID      string                `json:"call_id"`
	Call        map[string]cursorCall `json:"tool_call"`

	// These are in the init line.
	Version string                          `json:"claude_code_version"`
	Servers []struct{ Name, Status string } `json:"mcp_servers"`
	Tools   []string                        `json:"tools"`

	// These are in the lines about a turn's start, a denied tool, compaction, a retry and the usage limit.
	CommandID     string     `json:"command_uuid"`
	State         string     `json:"state"`
	ToolUseID     string     `json:"tool_use_id"`
	Status        string     `json:"status"`
	CompactResult string     `json:"compact_result"`
	CompactError  string     `json:"compact_error"`
	RetryDelayMs  float64    `json:"retry_delay_ms"`
	RetryStatus   int        `json:"error_status"`
	RateLimit     usageLimit `json:"rate_limit_info"`

	// These are in the result line, which ends a turn.
	Result         string   `json:"result"`
	IsError        bool     `json:"is_error"`
	Errors         []string `json:"errors"`
	APIStatus      int      `json:"api_error_status"`
	APIErrorType   string   `json:"api_error_type"`
	StopReason     string   `json:"stop_reason"`
	TerminalReason string   `json:"terminal_reason"`
	Turns          int      `json:"num_turns"`
	PromptID       string   `json:"user_message_uuid"`
	Origin         struct {
		Kind string `json:"kind"`
	} `json:"origin"`
	Usage tokenCounts `json:"usage"`
	// ModelUsage, unlike Usage, includes compaction and sub-agents.
	ModelUsage map[string]struct {
		Input      int64 `json:"inputTokens"`
		Output     int64 `json:"outputTokens"`
		CacheRead  int64 `json:"cacheReadInputTokens"`
		CacheWrite int64 `json:"cacheCreationInputTokens"`
	} `json:"model_usage_since_last_result"`
}

type tokenCounts struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

type contentBlock struct {
	Type      string          `json:"type"`
	Text      string          `json:"text"`
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	ToolUseID string          `json:"tool_use_id"`
	IsError   bool            `json:"is_error"`
	Content   json.RawMessage `json:"content"`
}

// toolDecision is what Claude Code decided about a tool call. Unlike the call's result, no tool can write it.
type toolDecision struct {
	ID           string `json:"id"`
	InputInvalid bool   `json:"input_invalid"`
	Permission   struct {
		Decision string `json:"decision"`
	} `json:"permission_decision"`
}

type cursorCall struct {
	Args   json.RawMessage            `json:"args"`
	Result map[string]json.RawMessage `json:"result"`
}

// usageLimit is the state of a subscription's usage limit.
type usageLimit struct {
	Status   string `json:"status"`
	Type     string `json:"rateLimitType"`
	ResetsAt int64  `json:"resetsAt"`
}

func (l *outputLine) text() string {
	var joined strings.Builder
	for _, block := range l.Message.Content {
		if block.Type == "text" {
			joined.WriteString(block.Text)
		}
	}
	return joined.String()
}

func (l *outputLine) usage() turn.Usage {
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
