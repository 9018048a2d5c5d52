// Package formattest holds what the fuzz targets of all chat formats check.
package formattest

import (
	"regexp"
	"testing"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

var headerItem = regexp.MustCompile(`^[!-+\--~]{0,200}$`)

// CheckParsed checks what a format's parser returned for any body at all.
func CheckParsed(t *testing.T, body string, request chat.Request, ignored httpio.Ignored, err error) {
	t.Helper()
	if err == nil {
		_, err = chat.NewDialogue(request.Messages)
	}
	if err != nil && turn.AsRefusal(err).Code != turn.CodeInvalid {
		t.Errorf("%v is no refusal of bad input", err)
	}
	for _, message := range request.Messages {
		if utf8.ValidString(body) && !utf8.ValidString(message.Text) {
			t.Errorf("the text was broken: %q", message.Text)
		}
	}
	for _, field := range ignored.Fields {
		if !headerItem.MatchString(field) {
			t.Errorf("%q cannot be an item of a header", field)
		}
	}
}
