package claude

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// scripted makes the CLI a script that confirms each control request, and runs onPrompt for a prompt.
func (r *rig) scripted(onPrompt string) {
	r.Config.Command = r.write("claude", `#!/bin/sh
[ "$1" = --version ] && echo "2.1.9 (Claude Code)" && exit
echo "$@" > "$HOME/args"
while read -r line; do
  echo "$line" >> "$HOME/input"
  case $line in
  *'"interrupt"'*) echo '{"type":"result","is_error":true}' ;;
  *'"control_request"'*) count=$((count + 1))
    echo '{"type":"control_response","response":{"subtype":"success","request_id":"'$count'"}}' ;;
  *'"control_response"'*) echo '{"type":"result","result":"was refused"}' ;;
  *) `+onPrompt+` ;;
  esac
done
`)
}

func (r *rig) read(name string) string {
	return string(must(os.ReadFile(filepath.Join(r.Home.Dir, name))))
}

func TestOldVersionIsRefusedByName(t *testing.T) {
	r := bareRig(t)
	r.scripted(":")
	_, err := r.Provider().Driver.Probe(t.Context(), r.Host)
	if err == nil || !strings.Contains(err.Error(), "2.1.9") || !strings.Contains(err.Error(), oldestVersion) {
		t.Errorf("the probe gave %v", err)
	}
}

func TestDeathIsNamedWithoutSecrets(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo junk; echo "cannot use $ANTHROPIC_API_KEY or server-secret" >&2; exit 7`)
	r.Config.Env = map[string]string{"ANTHROPIC_API_KEY": "the-own-secret"}
	r.Setup.MCP = []backends.MCPServer{{Name: "weather", URL: "http://127.0.0.1/",
		Headers: map[string]string{"Authorization": "Bearer server-secret"}}}
	failure := r.Say("hello").Failure(t, turn.ClassUnknown, "exit status 7")
	if !failure.Killed || !strings.Contains(failure.Message, "cannot use") ||
		strings.Contains(failure.Message+r.read("args"), "-secret") ||
		!strings.Contains(r.read("input"), "server-secret") {
		t.Errorf("the failure is %+v, with the arguments %s", failure, r.read("args"))
	}
}

func TestRequestToTheHostIsRefusedAtOnce(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo '{"type":"control_request","request_id":"theirs","request":{"subtype":"can_use_tool"}}'`)
	if answer := r.Say("hello").Answer(t); answer != "was refused" {
		t.Errorf("got %q", answer)
	}
}

func TestCancelInterruptsTheTurn(t *testing.T) {
	r := bareRig(t)
	r.scripted(`echo '{"type":"stream_event","event":{"type":"content_block_delta","delta":{"text":"so"}}}'`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	worker := driverrig.NewWorker(t)
	worker.Host = r.Host
	ask := driverrig.Turn{Setup: r.Setup, OnEvent: func(turn.Event) { cancel() }}
	err := worker.RunContext(ctx, r.Provider(), ask).Err
	if !errors.Is(err, context.Canceled) || !strings.Contains(r.read("input"), `"interrupt"`) {
		t.Errorf("got %v after the input %s", err, r.read("input"))
	}
}

func TestBadInputIsRefused(t *testing.T) {
	r := bareRig(t)
	r.scripted(":")
	r.Ask(backends.Prompt{Images: []turn.Image{{MimeType: "image/heic"}}}).Failure(t, turn.ClassInvalid, "image/heic")

	link := filepath.Join(r.Home.Dir, "link")
	if err := os.Symlink(r.write("diary", "private"), link); err != nil {
		t.Fatal(err)
	}
	resume := &backends.Resume{ID: "f42ab503-b449-49dd-9318-10a9cd018e0a", File: link}
	_, err := r.Provider().Driver.Start(t.Context(),
		backends.Launch{Host: r.Host, Dir: t.TempDir(), Setup: r.Setup, Resume: resume})
	if failure := (driverrig.Run{Err: err}).Failure(t, turn.ClassUnknown, "cannot be read"); !failure.SessionLost {
		t.Errorf("a link for a transcript gave %+v", failure)
	}
}

func TestKilledProcessIsNotClassifiedByItsStderr(t *testing.T) {
	for _, death := range []string{"kill -9 $$", "exit 143"} {
		t.Run(death, func(t *testing.T) {
			r := bareRig(t)
			r.scripted(`echo "warning: rate limit, try again in 23h" >&2; ` + death)
			failure := r.Say("hello").Failure(t, turn.ClassUnknown, "")
			if !failure.RetryAt.IsZero() || failure.AllToolsReported {
				t.Errorf("the failure is %+v", failure)
			}
		})
	}
}
