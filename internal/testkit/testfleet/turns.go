package testfleet

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// Outcomes describes a turn's attempts in order, each as its failure's class or as "ok": "rate_limit ok".
func Outcomes(finished turn.Turn) string {
	var outcomes []string
	for _, attempt := range finished.Attempts {
		outcome := "ok"
		if attempt.Error != nil {
			outcome = string(attempt.Error.Class)
		}
		outcomes = append(outcomes, outcome)
	}
	return strings.Join(outcomes, " ")
}

// WantRefusal fails the test unless err is a refusal with this code, whose message holds text.
func WantRefusal(t testing.TB, err error, code turn.Code, text string) {
	t.Helper()
	if err == nil {
		t.Errorf("want a refusal that says %q, got none", text)
		return
	}
	refusal := turn.AsRefusal(err)
	if refusal.Code != code || !strings.Contains(refusal.Message, text) {
		t.Errorf("want %s with %q, got %s", code, text, check.Dump(refusal))
	}
}

// PNG returns an image of this many bytes, which has a PNG's signature and nothing else.
func PNG(size int) turn.Image {
	data := make([]byte, size)
	copy(data, "\x89PNG\r\n\x1a\n")
	return turn.Image{MimeType: "image/png", Data: data}
}
