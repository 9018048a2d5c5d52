package scenarios

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

func respond(api httpcaller.Caller, model, fields string, input ...string) answered {
	return readAnswer(api.Call(responses.operation, responses.body(model, fields, input...)))
}

func TestWhatAnSDKRepeatsBesideAPreviousResponseCountsOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	addMockProvider(t, f)
	api := asOperator(t, f.Serve())
	const system = `{"role":"system","content":"Be brief."}`
	first := respond(api, apiModel, "", `{"role":"system","content":"Be kind."}`, userSays("hello"))

	// Vercel's ai names the same previous response in every round of a loop, and sends the rounds so far.
	fields := following(first) + "," + responses.tools
	input := []string{system, userSays("loop" + mockapi.Call("weather", "{}"))}
	called := respond(api, apiModel, fields, input...)
	result := fmt.Sprintf(responses.result, called.Get("output.1.call_id").Str, "rain")
	answer := []string{`{"type":"reasoning","summary":[]}`, called.Get("output.0").Raw, called.Get("output.1").Raw}
	looped := respond(api, apiModel, fields, slices.Concat(input, answer, []string{result})...)
	check.Equal(t, requestOf(api, looped.turn).After, called.turn)

	// Others name the latest response, and yet send its output and their system message again.
	echoed := respond(api, apiModel, following(called), slices.Concat([]string{system}, answer, []string{result})...)
	asked := requestOf(api, echoed.turn)
	check.Equal(t, asked.Fork, called.turn)
	check.Equal(t, asked.System, "Be kind.\n\nBe brief.")

	// A short chat goes on without the earlier responses being read, though its model keeps no session.
	api.Wait(api.Call("DELETE /v1/conversations/"+api.Get(first.turn).Conversation, nil).Turn(http.StatusAccepted).ID)
	check.Equal(t, requestOf(api, respond(api, apiModel, following(echoed), userSays("more")).turn).After, echoed.turn)
}

func TestAChainOfResponsesIsReadBackWhole(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	mock := addMockProvider(t, f)
	api := asOperator(t, f.Serve())
	picture := `{"type":"input_image","image_url":"data:image/png;base64,` +
		base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\n and some pixels")) + `"}`
	shows := `{"role":"user","content":[` + strings.Repeat(picture+",", 3) + picture + `]}`
	// Frontends send the text of a PDF under the PDF's name.
	extracted := `{"role":"user","content":[{"type":"input_file","filename":"a.pdf",` +
		`"file_data":"data:text/plain;base64,` + base64.StdEncoding.EncodeToString([]byte("page one")) + `"}]}`

	first := respond(api, "stub-cli/m", "", shows, extracted, userSays("one"))
	api.Call(responses.operation, responses.body("stub-cli/m", following(first), shows, userSays("FAIL:crash"))).
		Text(http.StatusBadGateway)
	second := respond(api, "stub-cli/m", following(first), shows, userSays("two"))
	third := respond(api, "stub-cli/m", following(second), userSays("three"))
	respond(api, apiModel, following(third), userSays("four"))
	seen := mock.Find("four")[0]
	if len(seen.Images) != 8 || !seen.Mentions("page one") {
		t.Errorf("the model got %s", seen.Body)
	}
}
