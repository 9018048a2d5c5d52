package claude

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// scripted makes the CLI a script that confirms each control request, and runs onPrompt for a prompt.
func (r *rig) scripted(onPrompt string) {
	r.config.Command = r.write("claude", `#!/bin/sh
[ "$1" = --version ] && echo "2.1.9 (Claude Code)" && exit
echo "$@" > "$HOME/args"
while read -r line; do
  echo "$line" >> "$HOME/input"
  case $line in
  *'"interrupt"'*) echo '{"type":"result","is_error":true}' ;;
  *'"control_request"'*) count=$((count + 1)); echo '{"type":"control_response","response":{"subtype":"success","request_id":"'$count'"}}' ;;
  *'"control_response"'*) echo '{"type":"result","result":"was refused"}' ;;
  *) `+onPrompt+` ;;
  esac
done
`)
}

func (r *rig) read(name string) string { return string(must(os.ReadFile(filepath.Join(r.home, name)))) }

func TestOldVersionIsRefusedByName(t *testing.T) {
	r := bareRig(t)
	r.scripted(":")
	if _, err := r.driver().Probe(t.Context(), r.host); err == nil || !strings.Contains(err.Error(), "2.1.9") || !strings.Contains(err.Error(), oldestVersion) {
		t.Errorf("the probe gave %v", err)
	}
}

func TestDeathIsNamedWithoutSecrets(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo junk; echo "cannot use $ANTHROPIC_API_KEY or server-secret" >&2; exit 7`)
	r.config.Env = map[string]string{"ANTHROPIC_API_KEY": "the-own-secret"}
	r.job.Setup.MCP = []backends.MCPServer{{Name: "weather", URL: "http://127.0.0.1/", Headers: map[string]string{"Authorization": "Bearer server-secret"}}}
	failure := r.expectFailure(backends.Prompt{Text: "hello"}, turn.ClassUnknown, "exit status 7", "cannot use")
	if !failure.Killed || strings.Contains(failure.Message+r.read("args"), "-secret") || !strings.Contains(r.read("input"), "server-secret") {
		t.Errorf("the failure is %+v, with the arguments %s", failure, r.read("args"))
	}
}

func TestRequestToTheHostIsRefusedAtOnce(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo '{"type":"control_request","request_id":"theirs","request":{"subtype":"can_use_tool"}}'`)
	if outcome, err := r.try(backends.Prompt{Text: "hello"}); err != nil || outcome.Text != "was refused" {
		t.Errorf("got %+v and %v", outcome, err)
	}
}

func TestCancelInterruptsTheTurn(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo '{"type":"stream_event","event":{"type":"content_block_delta","delta":{"text":"so"}}}'`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.job.Provider, r.job.Emit = must(backends.Resolve(Backend(), r.config)), func(turn.Event) { cancel() }
	pool := must(backends.NewPool(backends.PoolOptions{Host: r.host, Dir: t.TempDir()}))
	defer pool.Close()
	if _, err := pool.Run(ctx, r.job); !errors.Is(err, context.Canceled) || !strings.Contains(r.read("input"), `"interrupt"`) {
		t.Errorf("got %v after the input %s", err, r.read("input"))
	}
}

func TestBadInputIsRefused(t *testing.T) {
	r := bareRig(t)
	r.scripted(":")
	r.expectFailure(backends.Prompt{Images: []turn.Image{{MimeType: "image/heic"}}}, turn.ClassInvalid, "image/heic", "image/png")

	link := filepath.Join(r.home, "link")
	if err := os.Symlink(r.write("diary", "private"), link); err != nil {
		t.Fatal(err)
	}
	r.job.Revision, r.job.Restore = 1, func(context.Context) (backends.Resume, error) {
		return backends.Resume{ID: "f42ab503-b449-49dd-9318-10a9cd018e0a", File: link}, nil
	}
	if failure := r.expectFailure(backends.Prompt{Text: "hello"}, turn.ClassUnknown, "cannot be read"); !failure.SessionLost {
		t.Errorf("a link for a transcript gave %+v", failure)
	}
}
