package mockapi

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// calls holds a path and a body for each vendor, with a place for the prompt.
var calls = map[Vendor][2]string{
	Anthropic: {
		"/v1/messages", `{"model":"m","stream":true,"system":"rules","messages":[{"role":"user","content":%q}]}`,
	},
	OpenAIChat: {"/v1/chat/completions",
		`{"model":"m","stream":true,"messages":[{"role":"system","content":"rules"},{"role":"user","content":%q}]}`},
	OpenAIResponses: {"/v1/responses", `{"model":"m","instructions":"rules","input":[{"role":"user","content":%q}]}`},
	Gemini: {"/v1beta/models/m:streamGenerateContent",
		`{"systemInstruction":{"parts":[{"text":"rules"}]},"contents":[{"role":"user","parts":[{"text":%q}]}]}`},
}

// ask returns the status, the body, and how reading it ended.
func ask(t *testing.T, s *Server, vendor Vendor, key, prompt string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+calls[vendor][0],
		strings.NewReader(fmt.Sprintf(calls[vendor][1], prompt)))
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := s.http.Client().Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%s %s %v", response.Status, body, err)
}

func TestEveryVendorFollowsTheSameDirectives(t *testing.T) {
	t.Parallel()
	for vendor := range calls {
		t.Run(string(vendor), func(t *testing.T) {
			t.Parallel()
			s := Start()
			defer s.Close()
			expect := func(key, prompt, want string) {
				t.Helper()
				got := ask(t, s, vendor, key, prompt)
				if !strings.Contains(got, want) {
					t.Errorf("%q gave %q, want %q in it", prompt, got, want)
				}
			}
			expect("k", "quoted"+Fail(Auth)+"\nhi", "hi | turns=1")
			expect("k", "hi"+Fail(RateLimit)+Once, "429 Too")
			expect("k", "hi"+Fail(RateLimit)+Once, "200 OK")
			expect("k", "hi"+Think, Thought)
			expect("k", "hi"+Tool("probe", `{"a":1}`), `"probe"`)
			expect("k", "hi"+Cut, "unexpected EOF")
			s.FailKey("revoked", Auth)
			s.FailVendor(vendor, ServerError)
			expect("revoked", "hi", "401 Unauthorized")
			expect("k", "hi", "500 Internal")
			s.FailVendor(vendor, None)

			done := make(chan string, 1)
			go func() { done <- ask(t, s, vendor, "k", "held"+Gate("door")) }()
			got, err := s.Await(t.Context(), "held")
			if err != nil || len(done) > 0 || got.Vendor != vendor || got.Key != "k" || got.Model != "m" ||
				got.System != "rules" {
				t.Errorf("the held request is %+v: %v", got, err)
			}
			s.Release("door")
			answer := <-done
			if !strings.HasSuffix(answer, "<nil>") {
				t.Errorf("the released answer is %q", answer)
			}
		})
	}
}
