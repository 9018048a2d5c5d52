package turn

import "time"

// Limits bounds what a turn may carry and cost. Each tag names the environment variable that sets the limit.
type Limits struct {
	MessageBytes  int           `envconfig:"TURNPIKE_MAX_MESSAGE_BYTES"`
	SystemBytes   int           `envconfig:"TURNPIKE_MAX_SYSTEM_BYTES"`
	HistoryBytes  int           `envconfig:"TURNPIKE_MAX_HISTORY_BYTES"`
	Images        int           `envconfig:"TURNPIKE_MAX_IMAGES"`
	ImageBytes    int           `envconfig:"TURNPIKE_MAX_IMAGE_BYTES"`
	Files         int           `envconfig:"TURNPIKE_MAX_FILES"`
	FileBytes     int           `envconfig:"TURNPIKE_MAX_FILE_BYTES"`
	Tools         int           `envconfig:"TURNPIKE_MAX_TOOLS"`
	ToolBytes     int           `envconfig:"TURNPIKE_MAX_TOOL_BYTES"`
	Results       int           `envconfig:"TURNPIKE_MAX_RESULTS"`
	ResultBytes   int           `envconfig:"TURNPIKE_MAX_RESULT_BYTES"`
	SchemaBytes   int           `envconfig:"TURNPIKE_MAX_SCHEMA_BYTES"`
	Stops         int           `envconfig:"TURNPIKE_MAX_STOPS"`
	StopBytes     int           `envconfig:"TURNPIKE_MAX_STOP_BYTES"`
	ForkBytes     int           `envconfig:"TURNPIKE_MAX_FORK_BYTES"`
	IDBytes       int           `envconfig:"TURNPIKE_MAX_ID_BYTES"`
	MetadataBytes int           `envconfig:"TURNPIKE_MAX_METADATA_BYTES"`
	WaitingTurns  int           `envconfig:"TURNPIKE_MAX_WAITING_TURNS"`
	Wait          time.Duration `envconfig:"TURNPIKE_MAX_WAIT"`
	Run           time.Duration `envconfig:"TURNPIKE_MAX_RUN"`
	Crashes       int           `envconfig:"TURNPIKE_MAX_CRASHES"`
	PreludeChars  int           `envconfig:"TURNPIKE_MAX_PRELUDE_CHARS"`
	StoreBytes    int64         `envconfig:"TURNPIKE_MAX_STORE_BYTES"`
}

// DefaultLimits returns the limits that hold unless a setting changes them.
func DefaultLimits() Limits {
	return Limits{
		MessageBytes: 2 << 20, SystemBytes: 2 << 20, HistoryBytes: 8 << 20, Images: 8, ImageBytes: 20 << 20,
		Files: 16, FileBytes: 20 << 20, Tools: 128, ToolBytes: 512 << 10, Results: 256, ResultBytes: 2 << 20,
		SchemaBytes: 128 << 10, Stops: 16, StopBytes: 4 << 10, ForkBytes: 64 << 20,
		IDBytes: 256, MetadataBytes: 16 << 10, WaitingTurns: 1000, Wait: 24 * time.Hour, Run: time.Hour,
		Crashes: 3, PreludeChars: 48_000, StoreBytes: 32 << 30,
	}
}

// RequestBytes returns the largest size that a request within the limits can have as JSON.
func (l Limits) RequestBytes() int64 {
	const (
		longestEscape = 6 // One byte of text can become \u0000.
		otherFields   = 1 << 20
	)
	text := l.MessageBytes + l.SystemBytes + l.HistoryBytes + l.ToolBytes + l.ResultBytes + l.SchemaBytes + l.StopBytes
	base64Data := int64(l.ImageBytes+l.FileBytes) * 4 / 3
	return int64(text)*longestEscape + base64Data + otherFields
}

func (l Limits) checkSizes(r Request) error {
	imageBytes := total(r.Images, func(image Image) int { return len(image.Data) })
	stopBytes := total(r.Stop, func(text string) int { return len(text) })
	// A PDF counts as a file wherever it is, so that a chat which has been sent one can still become a history.
	earlierPDFBytes := total(r.History, Message.pdfBytes)
	for _, size := range []struct {
		what, setting string
		actual, limit int
	}{
		{"bytes of message", "MAX_MESSAGE_BYTES", len(r.Message), l.MessageBytes},
		{"bytes of system prompt", "MAX_SYSTEM_BYTES", len(r.System), l.SystemBytes},
		{"bytes of history", "MAX_HISTORY_BYTES", total(r.History, Message.Size) - earlierPDFBytes, l.HistoryBytes},
		{"images", "MAX_IMAGES", len(r.Images), l.Images},
		{"bytes of images", "MAX_IMAGE_BYTES", imageBytes, l.ImageBytes},
		{"files", "MAX_FILES", len(r.Files), l.Files},
		{"bytes of files", "MAX_FILE_BYTES", total(r.Files, File.size) + earlierPDFBytes, l.FileBytes},
		{"tools", "MAX_TOOLS", len(r.Tools), l.Tools},
		{"bytes of tools", "MAX_TOOL_BYTES", total(r.Tools, Function.size), l.ToolBytes},
		{"tool results", "MAX_RESULTS", len(r.ToolResults), l.Results},
		{"bytes of tool results", "MAX_RESULT_BYTES", total(r.ToolResults, ToolResult.size), l.ResultBytes},
		{"bytes of schema", "MAX_SCHEMA_BYTES", len(r.Schema), l.SchemaBytes},
		{"stop texts", "MAX_STOPS", len(r.Stop), l.Stops},
		{"bytes of stop texts", "MAX_STOP_BYTES", stopBytes, l.StopBytes},
		{"bytes of metadata", "MAX_METADATA_BYTES", len(r.Metadata), l.MetadataBytes},
		{"bytes of conversation id", "MAX_ID_BYTES", len(r.Conversation), l.IDBytes},
		{"bytes of key", "MAX_ID_BYTES", len(r.Key), l.IDBytes},
		{"bytes of user", "MAX_ID_BYTES", len(r.User), l.IDBytes},
		{"bytes of channel", "MAX_ID_BYTES", len(r.Channel), l.IDBytes},
	} {
		if size.actual > size.limit {
			return Refuse(CodeTooLarge, "the request has %d %s, and the limit is %d (TURNPIKE_%s)",
				size.actual, size.what, size.limit, size.setting)
		}
	}
	return nil
}

// Size returns how many bytes the message holds.
func (m Message) Size() int {
	return len(m.Role) + len(m.Content) +
		total(m.ToolCalls, ToolCall.size) + total(m.ToolResults, ToolResult.size) + total(m.Files, File.size)
}

func (m Message) pdfBytes() (sum int) {
	for _, file := range m.Files {
		if file.IsPDF() {
			sum += len(file.Data)
		}
	}
	return sum
}

func (f File) size() int       { return len(f.Name) + len(f.MimeType) + len(f.Data) }
func (f Function) size() int   { return len(f.Name) + len(f.Description) + len(f.Parameters) }
func (c ToolCall) size() int   { return len(c.ID) + len(c.Name) + len(c.Arguments) }
func (r ToolResult) size() int { return len(r.ID) + len(r.Content) }

func total[Item any](items []Item, size func(Item) int) (sum int) {
	for _, item := range items {
		sum += size(item)
	}
	return sum
}
