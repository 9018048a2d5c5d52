package jsonrpc_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

func script(t *testing.T, text string) *jsonrpc.Conn {
	t.Parallel()
	guard, err := process.StartGuard()
	driverrig.Must(t, err)
	t.Cleanup(guard.Close)
	conn, err := jsonrpc.Start(guard, "peer",
		process.Spec{Path: "/bin/sh", Args: []string{"-c", text}, Dir: t.TempDir()})
	driverrig.Must(t, err)
	t.Cleanup(conn.Child().Stop)
	return conn
}

func ask(t *testing.T, conn *jsonrpc.Conn) driverrig.Run {
	return driverrig.Run{Err: conn.Call(t.Context(), "ask", nil, nil, jsonrpc.Ignore)}
}

func TestCallAnswersEveryRequestAndTakesOnlyItsOwnResponse(t *testing.T) {
	conn := script(t, `read call
		echo 'junk'; echo '{"id":1}'; echo '{"id":9,"result":"not ours"}'
		echo '{"id":1,"method":"known"}'; read first
		echo '{"id":"x","method":"strange"}'; read second
		echo "{\"id\":1,\"result\":[$first,$second]}"`)
	var replies []jsonrpc.Message
	driverrig.Must(t, conn.Call(t.Context(), "ask", nil, &replies, func(message jsonrpc.Message) (any, error) {
		if message.Method == "known" {
			return "yes", nil
		}
		return nil, nil
	}))
	if string(replies[0].Result) != `"yes"` || string(replies[1].ID) != `"x"` || replies[1].Error.Code != -32601 {
		t.Errorf("the peer was told %+v", replies)
	}
}

func TestDeathIsExplainedByTheLastWords(t *testing.T) {
	conn := script(t, `read call; printf '\033[31mnot logged in\033[0m\n' >&2; exit 41`)
	if !ask(t, conn).Failure(t, turn.ClassAuth, "41: not logged in").Killed {
		t.Error("a death counts as a report")
	}
}

func TestOldWarningsDoNotExplainADeath(t *testing.T) {
	for name, ending := range map[string]string{
		"a signal":                   `kill -9 $$`,
		"a launcher's status":        `exit 143`,
		"a clean exit":               `exit 0`,
		"a failure after it went on": `echo '{"method":"progress"}'; exit 1`,
	} {
		t.Run(name, func(t *testing.T) {
			conn := script(t, `read call; echo '429 rate limit, retrying' >&2; `+ending)
			ask(t, conn).Failure(t, turn.ClassUnknown, "ended")
		})
	}
	t.Run("a failure at a later request", func(t *testing.T) {
		conn := script(t, `read call; echo '429 rate limit' >&2; echo '{"id":1,"result":1}'; read call; exit 1`)
		driverrig.Must(t, conn.Call(t.Context(), "ask", nil, nil, jsonrpc.Ignore))
		for conn.Child().Stderr() == "" {
			time.Sleep(time.Millisecond)
		}
		ask(t, conn).Failure(t, turn.ClassUnknown, "no reason")
	})
}

func TestClosedOutputIsNoHang(t *testing.T) {
	conn := script(t, `exec >&-; while read line; do :; done`)
	ask(t, conn).Failure(t, turn.ClassUnknown, "peer ended with")
}

func TestCancelEndsAWaitInAFlood(t *testing.T) {
	conn := script(t, `while :; do echo junk; done`)
	cause := errors.New("enough")
	ctx, cancel := context.WithCancelCause(t.Context())
	err := conn.Call(ctx, "ask", nil, nil, func(jsonrpc.Message) (any, error) {
		cancel(cause)
		return nil, nil
	})
	if !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}
