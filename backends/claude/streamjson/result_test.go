package streamjson

import (
	"errors"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

func TestA400ThatClaudeRewordedRestsNoLoginOverAQuote(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		words   string
		resumed bool
		class   turn.Class
	}{
		{"Credit balance is too low", false, turn.ClassBilling},
		{"Credit balance is too low", true, turn.ClassInvalid},
		{"Invalid API key · Fix external API key", false, turn.ClassInvalid},
		{"API Error: 400 API key not valid.", true, turn.ClassAuth},
	} {
		stream := backends.NewStream(backends.StreamOptions{Resumed: c.resumed})
		var parser Parser
		parser.Feed([]byte(`{"type":"system","subtype":"init","claude_code_version":"2.1.358"}`), stream)
		parser.Feed([]byte(resultLine(c.words, `,"is_error":true,"api_error_status":400`)), stream)
		stream.Close()
		_, err := parser.Result()
		failure, _ := errors.AsType[*backends.Error](err)
		if failure == nil || failure.Class != c.class || failure.Rejected != (c.class == turn.ClassInvalid) {
			t.Errorf("%+v gave %#v", c, err)
		}
	}
}
