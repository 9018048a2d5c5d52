package embedded

import (
	"fmt"
	"sync/atomic"

	"github.com/rs/zerolog"
)

// serverLog writes the server's log into ours. Its routine notices are only of use when debugging.
type serverLog struct {
	log zerolog.Logger
	// fatal holds the text of the latest fatal error.
	fatal atomic.Value
}

func (l *serverLog) Tracef(format string, args ...any)  { l.log.Trace().Msgf(format, args...) }
func (l *serverLog) Debugf(format string, args ...any)  { l.log.Trace().Msgf(format, args...) }
func (l *serverLog) Noticef(format string, args ...any) { l.log.Debug().Msgf(format, args...) }
func (l *serverLog) Warnf(format string, args ...any)   { l.log.Warn().Msgf(format, args...) }
func (l *serverLog) Errorf(format string, args ...any)  { l.log.Error().Msgf(format, args...) }

// Fatalf is the server's only way to say why it did not start, so the text is kept for Start's error.
func (l *serverLog) Fatalf(format string, args ...any) { l.fatal.Store(fmt.Sprintf(format, args...)) }

func (l *serverLog) lastFatal() string {
	text, _ := l.fatal.Load().(string)
	return text
}
