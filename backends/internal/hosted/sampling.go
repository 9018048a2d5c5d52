package hosted

// Sampling is turn.Sampling under the names that OpenAI's APIs and Ollama's share. A request embeds it. A Call's setup
// has only the settings that its vendor supports, so no other is ever sent.
type Sampling struct {
	Temperature       *float64 `json:"temperature,omitempty"`
	TopP              *float64 `json:"top_p,omitempty"`
	TopK              *int     `json:"top_k,omitempty"`
	Seed              *int64   `json:"seed,omitempty"`
	FrequencyPenalty  *float64 `json:"frequency_penalty,omitempty"`
	PresencePenalty   *float64 `json:"presence_penalty,omitempty"`
	ParallelToolCalls *bool    `json:"parallel_tool_calls,omitempty"`
}
