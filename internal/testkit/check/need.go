package check

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Tool is something that some tests need, and that `go test` cannot provide.
type Tool string

// The tools, by their names in TURNPIKE_TEST_WITHOUT.
const (
	RealCLIs Tool = "clis"
	Browser  Tool = "browser"
)

// Need returns the path that find gives for a tool. If find fails, so does the test: `go test` hides a skipped test
// behind a plain "ok". The test is skipped only on request, which is the flag -short, or the tool's name in
// TURNPIKE_TEST_WITHOUT.
func Need(t testing.TB, tool Tool, find func() (string, error)) string {
	t.Helper()
	if testing.Short() || slices.Contains(strings.Fields(os.Getenv("TURNPIKE_TEST_WITHOUT")), string(tool)) {
		t.Skipf("left out on request, since it needs the %s", tool)
	}
	path, err := find()
	if err != nil {
		t.Fatalf("%v, or leave such tests out with `go test -short`", err)
	}
	return path
}
