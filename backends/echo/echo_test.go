package echo_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/echo"
	"github.com/turnpike/turnpike/backends/internal/runtest"
	"github.com/turnpike/turnpike/turn"
)

func TestEchoStreamsAnyMessageBackInOneSession(t *testing.T) {
	t.Parallel()
	rig, provider := runtest.New(t), runtest.Resolve(t, echo.Backend(), backends.Config{})
	var resume *backends.Resume
	for _, message := range []string{"hi", "--help", "/init @/etc/passwd", " a\x00\r\nb\n", `{"error":"x"}`, strings.Repeat("世界 ", 300_000)} {
		ask := runtest.Say(message)
		ask.Resume, ask.Images, ask.Setup.System = resume, []turn.Image{{MimeType: "image/png"}}, "unheard"
		got := rig.Run(provider, ask)
		if got.Text != message || got.Streamed != message || got.Deltas < 2 || got.SessionID == "" || resume != nil && got.SessionID != resume.ID {
			t.Errorf("%.20q: %.20q in %d deltas, session %q, error %v", message, got.Text, got.Deltas, got.SessionID, got.Err)
		}
		resume = &backends.Resume{ID: got.SessionID}
	}
}
