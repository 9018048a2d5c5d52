package opencode

import (
	"slices"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestAKeyInTheConfigIsASecret(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	check.Write(t, home, "key", "filed\n")
	u := user{env: []string{"HOME=" + home, "NAMED=inherited", `OPENCODE_CONFIG_CONTENT={"provider": {
		"a": {"options": {"apiKey": "written", "baseURL": "http://127.0.0.1"}},
		"b": {"options": {"apiKey": "{file:~/key}", "headers": {"Authorization": "Bearer {env:NAMED}"}}}
	}}`}}
	check.Equal(t, slices.Sorted(slices.Values(u.secrets())), []string{"Bearer inherited", "filed", "written"})
}
