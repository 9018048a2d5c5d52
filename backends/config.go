package backends

// Config is one entry of agents.defaults.cliBackends. A zero field is unset.
// docs/custom-backends.md describes each key, under its JSON name.
type Config struct {
	Command    string            `json:"command,omitempty"`
	Args       []string          `json:"args,omitempty"`
	ResumeArgs []string          `json:"resumeArgs,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	ClearEnv   []string          `json:"clearEnv,omitempty"`
	Protocol   Protocol          `json:"protocol,omitempty"`

	Input             Input       `json:"input,omitempty"`
	MaxPromptArgChars int         `json:"maxPromptArgChars,omitempty"`
	ExpandsPrompt     *bool       `json:"expandsPrompt,omitempty"`
	Output            Output      `json:"output,omitempty"`
	ResumeOutput      Output      `json:"resumeOutput,omitempty"`
	JSONLDialect      Dialect     `json:"jsonlDialect,omitempty"`
	LiveSession       LiveSession `json:"liveSession,omitempty"`

	ModelArg     string            `json:"modelArg,omitempty"`
	ModelAliases map[string]string `json:"modelAliases,omitempty"`

	SessionArg      string      `json:"sessionArg,omitempty"`
	SessionArgs     []string    `json:"sessionArgs,omitempty"`
	SessionMode     SessionMode `json:"sessionMode,omitempty"`
	SessionIDFields []string    `json:"sessionIdFields,omitempty"`
	// TextFields are the places in a JSON record that hold the answer, for a CLI whose records are of no known shape.
	TextFields []string `json:"textFields,omitempty"`

	SystemPromptArg           string           `json:"systemPromptArg,omitempty"`
	SystemPromptFileArg       string           `json:"systemPromptFileArg,omitempty"`
	SystemPromptFileConfigArg string           `json:"systemPromptFileConfigArg,omitempty"`
	SystemPromptFileConfigKey string           `json:"systemPromptFileConfigKey,omitempty"`
	SystemPromptFileEnv       string           `json:"systemPromptFileEnv,omitempty"`
	SystemPromptWhen          SystemPromptWhen `json:"systemPromptWhen,omitempty"`
	SystemPromptMode          SystemPromptMode `json:"systemPromptMode,omitempty"`

	ImageArg       string         `json:"imageArg,omitempty"`
	ImageMode      ImageMode      `json:"imageMode,omitempty"`
	ImagePathScope ImagePathScope `json:"imagePathScope,omitempty"`

	// Serialize is true unless set.
	Serialize     *bool `json:"serialize,omitempty"`
	MaxConcurrent int   `json:"maxConcurrent,omitempty"`
	// SideEffects says whether the CLI has tools, so that a failed run may have changed something. A custom backend
	// is assumed to have them unless this is false.
	SideEffects *bool `json:"sideEffects,omitempty"`
	// Identity names the login. Workers that give the same value are taken to have the same login.
	Identity       string     `json:"identity,omitempty"`
	BundleMCP      *bool      `json:"bundleMcp,omitempty"`
	BundleMCPMode  MCPMode    `json:"bundleMcpMode,omitempty"`
	TextTransforms Transforms `json:"textTransforms,omitzero"`

	Reliability Reliability `json:"reliability,omitzero"`
	// ReseedFromRawTranscript has no effect, since Turnpike always tells a new session about earlier turns.
	// It is accepted so that a config written for OpenClaw loads.
	ReseedFromRawTranscript *bool `json:"reseedFromRawTranscriptWhenUncompacted,omitempty"`
}

//nolint:revive // These are the types of the fields that take one of a few words, which follow.
type (
	Protocol         string
	Input            string
	Output           string
	Dialect          string
	LiveSession      string
	SessionMode      string
	SystemPromptWhen string
	SystemPromptMode string
	ImageMode        string
	ImagePathScope   string
)

// The words that those fields take.
const (
	ProtocolACP Protocol = "acp"

	InputArg   Input = "arg"
	InputStdin Input = "stdin"

	OutputJSON  Output = "json"
	OutputJSONL Output = "jsonl"
	OutputText  Output = "text"

	DialectClaude Dialect = "claude-stream-json"
	DialectGemini Dialect = "gemini-stream-json"

	LiveClaudeStdio LiveSession = "claude-stdio"
	LiveOff         LiveSession = "off"

	SessionAlways   SessionMode = "always"
	SessionExisting SessionMode = "existing"
	SessionNone     SessionMode = "none"

	SystemFirst  SystemPromptWhen = "first"
	SystemAlways SystemPromptWhen = "always"
	SystemNever  SystemPromptWhen = "never"

	SystemAppend  SystemPromptMode = "append"
	SystemReplace SystemPromptMode = "replace"

	ImageRepeat ImageMode = "repeat"
	ImageList   ImageMode = "list"

	ImageTemp      ImagePathScope = "temp"
	ImageWorkspace ImagePathScope = "workspace"
)

// Transforms rewrite what goes to a model and what comes back, each rule in turn.
type Transforms struct {
	Input  []Replacement `json:"input,omitempty"`
	Output []Replacement `json:"output,omitempty"`
}

// Replacement replaces every match of the regular expression From.
type Replacement struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Reliability holds a backend's guards.
type Reliability struct {
	OutputLimits OutputLimits `json:"outputLimits,omitzero"`
	Watchdog     Watchdogs    `json:"watchdog,omitzero"`
}

// OutputLimits bound what one turn may print.
type OutputLimits struct {
	MaxTurnRawChars int `json:"maxTurnRawChars,omitempty"`
	MaxTurnLines    int `json:"maxTurnLines,omitempty"`
}

// Watchdogs bound a CLI's silence, in a new session and in a resumed one.
type Watchdogs struct {
	Fresh  Watchdog `json:"fresh,omitzero"`
	Resume Watchdog `json:"resume,omitzero"`
}

// Watchdog sets how long a CLI may print nothing. That is NoOutputTimeoutMs if it is set. Otherwise it is a share of
// the turn's timeout, kept between MinMs and MaxMs.
type Watchdog struct {
	NoOutputTimeoutMs    int     `json:"noOutputTimeoutMs,omitempty"`
	NoOutputTimeoutRatio float64 `json:"noOutputTimeoutRatio,omitempty"`
	MinMs                int     `json:"minMs,omitempty"`
	MaxMs                int     `json:"maxMs,omitempty"`
}
