package gemini

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini/restrictions"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

// scriptedReply is the API's next response.
type scriptedReply struct {
	status int
	body   string
}

// serveScript answers every model call with the reply, as the API of a key or of a Google login would.
func serveScript(t *testing.T, reply *atomic.Pointer[scriptedReply]) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch next := reply.Load(); {
		case !strings.Contains(r.URL.Path, "streamGenerateContent"):
			fmt.Fprint(w, `{"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "mock"}`)
		case next.status != http.StatusOK:
			w.WriteHeader(next.status)
			fmt.Fprint(w, next.body)
		case strings.Contains(r.URL.Path, "v1internal"):
			fmt.Fprintf(w, "data: {\"response\": %s}\n\n", next.body)
		default:
			fmt.Fprintf(w, "data: %s\n\n", next.body)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func endingIn(reason string) scriptedReply {
	const piece = `{"candidates": [{"content": {"role": "model", "parts": [{"text": "The first"}]}, "finishReason": ` +
		`%q}]}`
	return scriptedReply{http.StatusOK, fmt.Sprintf(piece, reason)}
}

func TestOnlyAGoodEndingOfTheAPIIsAnAnswer(t *testing.T) {
	rig := newRig(t)
	var reply atomic.Pointer[scriptedReply]
	rig.Config.Env["GOOGLE_GEMINI_BASE_URL"] = serveScript(t, &reply)
	// The pool would pay for a new process after each failure.
	dir := t.TempDir()
	cli, err := rig.Provider().Driver.Start(t.Context(), backends.Launch{Host: rig.Host, Dir: dir, Setup: rig.Setup})
	driverrig.Must(t, err)
	defer cli.Close()
	answer := func(next scriptedReply) driverrig.Run {
		reply.Store(&next)
		return driverrig.Replay(t, func(stream *backends.Stream) (backends.Result, error) {
			return cli.Run(t.Context(), backends.Prompt{Text: "hi"}, stream)
		})
	}

	if run := answer(endingIn("STOP")); run.Answer(t) != "The first" || run.SessionFile == "" {
		t.Errorf("got %+v", run.Outcome)
	}
	for reason, class := range map[string]turn.Class{
		"MAX_TOKENS": turn.ClassFormat, "OTHER": turn.ClassFormat, "FINISH_REASON_UNSPECIFIED": turn.ClassFormat,
		"MALFORMED_FUNCTION_CALL": turn.ClassFormat, "": turn.ClassServerError, "SAFETY": turn.ClassInvalid,
		"RECITATION": turn.ClassInvalid, "LANGUAGE": turn.ClassInvalid, "PROHIBITED_CONTENT": turn.ClassInvalid,
	} {
		answer(endingIn(reason)).Failure(t, class, reason)
	}
	answer(scriptedReply{http.StatusOK, `{"promptFeedback": {"blockReason": "OTHER"}}`}).
		Failure(t, turn.ClassInvalid, "blocked the prompt")
	for _, quote := range []string{"x", `{\"error\": {\"code\": 429, \"message\": \"x\"}}`} {
		body := `{"error": {"code": 404, "status": "NOT_FOUND", "message": "No ` + quote + `"}}`
		answer(scriptedReply{http.StatusNotFound, body}).Failure(t, turn.ClassModelNotFound, "")
	}
	rejection := `{"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": "A call lacks its response."}}`
	if !answer(scriptedReply{http.StatusBadRequest, rejection}).Failure(t, turn.ClassInvalid, "lacks").Rejected {
		t.Error("a history that the API rejects would never be replaced")
	}
}

func TestEndingsAreSeenUnderAGoogleLoginToo(t *testing.T) {
	rig := newRig(t)
	var reply atomic.Pointer[scriptedReply]
	driverrig.Write(t, filepath.Join(rig.Home.Dir, restrictions.Folder, restrictions.SettingsFile), "{}")
	rig.Config.Env["CODE_ASSIST_ENDPOINT"] = serveScript(t, &reply)
	rig.Config.Env["GOOGLE_GENAI_USE_GCA"], rig.Config.Env["GOOGLE_CLOUD_ACCESS_TOKEN"] = "true", "dummy"
	reply.Store(new(endingIn("STOP")))
	rig.Say("one").Answer(t)
	reply.Store(new(endingIn("SAFETY")))
	rig.Say("two").Failure(t, turn.ClassInvalid, "SAFETY")
}
