package process_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends/process"
)

func readAll(t *testing.T, child *process.Child) string {
	t.Helper()
	var all strings.Builder
	for ctx := testContext(t); ; {
		line, err := child.ReadLine(ctx)
		if errors.Is(err, io.EOF) {
			return all.String()
		}
		if err != nil {
			t.Fatal(err)
		}
		all.Write(line)
	}
}

func TestSpecArrivesAsWritten(t *testing.T) {
	t.Parallel()
	const script = `printf '%s|' "$@" "$A" "$HOME" "$(pwd)"; read x || printf eof`
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	long := strings.Repeat("x", 100_000)
	got := must(newGuard(t).Output(testContext(t), process.Spec{
		Path: "sh", Args: []string{"-c", script, "sh", "", "a b\n\xff", long, long, long},
		Env: []string{"A=first", "A=last"}, Dir: dir,
	}))
	if want := "|a b\n\xff|" + strings.Repeat(long+"|", 3) + "last||" + dir + "|eof"; got != want {
		t.Errorf("got %q", strings.ReplaceAll(got, long, "LONG"))
	}
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	huge := strings.Repeat("x", 4<<20)
	for text, c := range map[string]struct {
		spec process.Spec
		want error
	}{
		"/no/program":            {process.Spec{Path: "/no/program"}, fs.ErrNotExist},
		"working folder /no/dir": {process.Spec{Path: "/bin/sh", Dir: "/no/dir"}, fs.ErrNotExist},
		"NUL":                    {process.Spec{Path: "/bin/sh", Args: []string{"a\x00b"}}, syscall.EINVAL},
		"too long":               {process.Spec{Path: "/bin/sh", Args: []string{huge}}, syscall.E2BIG},
	} {
		if _, err := guard.Start(c.spec); !errors.Is(err, c.want) || !strings.Contains(err.Error(), text) {
			t.Errorf("want %q, got %v", text, err)
		}
	}
}

func TestOutputFailsWithTheReason(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	for script, want := range map[string]string{
		"echo broken >&2; exit 3": "exit status 3: broken",
		"yes":                     "more than 1 MiB",
	} {
		if _, err := guard.Output(testContext(t), shell(script)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", script, err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := guard.Output(ctx, shell("exec sleep 600 >&-")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a probe that hangs: %v", err)
	}
}

func TestChildThatEchoesLargeInputNeedsNoReader(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("cat")))
	input := strings.Repeat("short\r\n\n"+strings.Repeat("x", 300_000)+"\n", 15) + "no newline"
	must(0, child.Write(testContext(t), []byte(input)))
	child.CloseStdin()
	awaitDone(t, child)
	if got := readAll(t, child); got != input {
		t.Errorf("got %d bytes, want %d", len(got), len(input))
	}
}

func TestWriteAndReadGiveUpWithTheirContext(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("printf half; exec sleep 600")))
	cause := errors.New("enough")
	for name, call := range map[string]func(context.Context) error{
		"write": func(ctx context.Context) error { return child.Write(ctx, make([]byte, 2<<20)) },
		"read": func(ctx context.Context) error {
			_, err := child.ReadLine(ctx)
			return err
		},
	} {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, cause)
		if err := call(ctx); !errors.Is(err, cause) {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
	}
	child.Stop()
	if err := child.Write(t.Context(), []byte("x")); err == nil {
		t.Error("a dead child took input")
	}
}

func TestClosedStdoutEndsOutputButNotTheChild(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("echo bye; exec >&-; read x; exit 4")))
	if got := readAll(t, child); got != "bye\n" || child.Exited() || child.RSS() <= 0 {
		t.Errorf("got %q, exited %t, RSS %d", got, child.Exited(), child.RSS())
	}
	child.CloseStdin()
	if exit := awaitDone(t, child); exit != (process.Exit{Code: 4}) || child.RSS() != 0 {
		t.Errorf("exit: %s, RSS %d", exit, child.RSS())
	}
}

func TestStderrFloodKeepsTheTail(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("head -c 20000000 /dev/zero >&2; printf end >&2")))
	awaitDone(t, child)
	if got := child.Stderr(); len(got) != 64<<10 || !strings.HasSuffix(got, "end") {
		t.Errorf("kept %d bytes", len(got))
	}
}

func TestEndlessLineIsRefused(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("cat /dev/zero")))
	if _, err := child.ReadLine(testContext(t)); !errors.Is(err, process.ErrLineTooLong) {
		t.Error(err)
	}
	child.Stop()
}

func TestOutputBeyondTheReadAheadArrivesWhole(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("head -c 40000000 /dev/zero")))
	if got := len(readAll(t, child)); got != 40_000_000 {
		t.Errorf("got %d bytes", got)
	}
}

func TestStopAsksThenKills(t *testing.T) {
	t.Parallel()
	guard := newGuard(t)
	for trap, want := range map[string]string{"exit 9": "exit status 9", "": "signal SIGKILL"} {
		child := must(guard.Start(shell("trap '" + trap + "' TERM; echo ready; while :; do sleep 0.05; done")))
		must(child.ReadLine(testContext(t)))
		child.Stop()
		child.Stop()
		if got := child.Exit().String(); got != want {
			t.Errorf("trap %q: got %s, want %s", trap, got, want)
		}
	}
}

func TestReadSomeNeedsNoNewline(t *testing.T) {
	t.Parallel()
	child := must(newGuard(t).Start(shell("printf half; read x")))
	if got := string(must(child.ReadSome(testContext(t)))); got != "half" || child.Exited() {
		t.Errorf("got %q, exited %t", got, child.Exited())
	}
	child.CloseStdin()
	if _, err := child.ReadSome(testContext(t)); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}
