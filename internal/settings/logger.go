package settings

import (
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

var logLevels = []string{"trace", "debug", "info", "warn", "error", "disabled"}

// Logger returns a logger with the configured level and format, safe for concurrent use.
func (s Settings) Logger(out io.Writer) zerolog.Logger {
	file, isFile := out.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd()))
	out = zerolog.SyncWriter(out)
	if s.LogFormat == "console" || s.LogFormat == "" && terminal {
		out = zerolog.ConsoleWriter{Out: out, NoColor: !terminal, TimeFormat: time.TimeOnly}
	}
	level, err := zerolog.ParseLevel(s.LogLevel)
	if err != nil || level == zerolog.NoLevel {
		level = zerolog.InfoLevel
	}
	return zerolog.New(out).Level(level).With().Timestamp().Logger()
}
