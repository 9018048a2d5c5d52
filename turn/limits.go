package turn

import "time"

// Limits bounds what a turn may carry and cost. Each tag names the environment variable that sets the limit.
type Limits struct {
	MessageBytes  int           `envconfig:"TURNPIKE_MAX_MESSAGE_BYTES"`
	SystemBytes   int           `envconfig:"TURNPIKE_MAX_SYSTEM_BYTES"`
	HistoryBytes  int           `envconfig:"TURNPIKE_MAX_HISTORY_BYTES"`
	Images        int           `envconfig:"TURNPIKE_MAX_IMAGES"`
	ImageBytes    int           `envconfig:"TURNPIKE_MAX_IMAGE_BYTES"`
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
	text := int64(l.MessageBytes+l.SystemBytes+l.HistoryBytes) * longestEscape
	base64Images := int64(l.ImageBytes) * 4 / 3
	return text + base64Images + otherFields
}
