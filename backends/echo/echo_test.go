package echo_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/echo"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

func TestEchoStreamsAnyMessageBackInOneSession(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	provider := driverrig.Resolve(t, echo.Backend(), backends.Config{})
	var resume *backends.Resume
	for _, message := range []string{
		"hi", "--help", "/init @/etc/passwd", " a\x00\r\nb\n", `{"error":"x"}`, strings.Repeat("世界 ", 300_000),
	} {
		ask := driverrig.Say(message)
		ask.Resume = resume
		ask.Images = []turn.Image{{MimeType: "image/png"}}
		ask.Setup.System = "unheard"
		got := worker.Run(provider, ask)
		sameSession := got.SessionID != "" && (resume == nil || got.SessionID == resume.ID)
		if got.Text != message || got.Streamed() != message || got.Deltas() < 2 || !sameSession {
			t.Errorf("%.20q: %.20q in %d deltas, session %q, error %v", message, got.Text, got.Deltas(), got.SessionID,
				got.Err)
		}
		resume = &backends.Resume{ID: got.SessionID}
	}
}
