package claude

import (
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/driverrig"
)

func TestSessionFileWithAHoleIsNotCommitted(t *testing.T) {
	t.Parallel()
	const (
		old    = "torn long ago\n" + `{"uuid":"old"}` + "\n"
		prompt = `{"parentUuid":"old","uuid":"prompt"}` + "\n"
		note   = `{"parentUuid":"prompt","uuid":"note"}` + "\n"
		reply  = `{"parentUuid":"note","uuid":"reply"}` + "\n"
	)
	for gained, whole := range map[string]bool{
		prompt + note + reply: true, "": false, prompt + note: false, prompt + reply: false, note + reply: false,
		prompt + note + reply[:20]: false, prompt + note[:20] + reply: false,
		`{"type":"last-prompt"` + prompt + note + reply: false,
	} {
		source := filepath.Join(t.TempDir(), "session")
		driverrig.Write(t, source, old+gained)
		portable := portableCopy{restored: int64(len(old))}
		if err := portable.update(source, source+".copy", []string{"prompt", "reply"}); (err == nil) != whole {
			t.Errorf("%q gave %v", gained, err)
		}
	}
}
