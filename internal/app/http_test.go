package app

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/app/program"
)

func listen(t *testing.T) *httpServer {
	t.Helper()
	h, err := listenHTTP("127.0.0.1:0", nil, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.server.Close() })
	return h
}

// request returns once the headers are in.
func request(t *testing.T, h *httpServer, method, path string) (status int, rest func() string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+h.addr+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response.StatusCode, func() string {
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
}

func TestAStartingServerIsHealthyAndNotReady(t *testing.T) {
	t.Parallel()
	h := listen(t)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		if status, _ := request(t, h, http.MethodGet, path); status != want {
			t.Errorf("%s gave %d", path, status)
		}
	}
	if _, err := listenHTTP(h.addr, nil, zerolog.Nop()); program.ExitCode(err) != program.ExitUsage {
		t.Errorf("a busy port gave %v", err)
	}
}

func TestStoppingCutsEventStreamsAndLetsAnswersFinish(t *testing.T) {
	t.Parallel()
	h, answer := listen(t), make(chan string)
	h.open(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		select {
		case <-r.Context().Done():
		case text := <-answer:
			_, _ = io.WriteString(w, text)
		}
	}))
	_, streamRest := request(t, h, http.MethodGet, "/events")
	_, answerRest := request(t, h, http.MethodPost, "/chat")
	stopped := make(chan error, 1)
	go func() { stopped <- h.stop(time.Now().Add(time.Hour), nil) }()

	streamRest()
	answer <- "late"
	if got := answerRest(); got != "late" {
		t.Errorf("the waiting caller got %q", got)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
