package scenarios

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var responses = formats["responses"]

func following(previous answered) string { return `"previous_response_id":` + previous.Get("id").Raw }

func TestAResponseGoesOnFromAnyEarlierOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	mock := addMockProvider(t, f)
	f.Config.GrantAgent("webui")
	token := f.Config.GrantToken("webui")
	server := f.Serve()
	api := httpcaller.New(t, server.URL, token)
	send := func(model, fields string, input ...string) answered {
		t.Helper()
		return readAnswer(api.Call(responses.operation, responses.body(model, fields, input...)))
	}
	picture := base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\n and some pixels"))
	shows := `{"role":"user","content":[{"type":"input_image","image_url":"data:image/png;base64,` + picture + `"}]}`
	long := strings.Repeat("For now. ", 5000)
	first := send("stub-cli/m", `"metadata":{"a":"b"},"instructions":`+strconv.Quote(long),
		`{"role":"developer","content":"For good."}`, shows, assistantSays("A square."), userSays("one"))
	check.Must(t, f.Streams.Get("turnpike_hints").Purge(check.Context(t)))
	second := send("stub-cli/m", following(first), userSays("two"))
	f.Stub.WantResumed("two")
	check.Equal(t, requestOf(api, second.turn).System, "For good.")
	check.Equal(t, first.Get("[instructions,metadata.a]").Raw, `[`+strconv.Quote(long)+`,"b"]`)
	for _, made := range []answered{first, second} {
		check.Equal(t, readAnswer(api.Call("GET /v1/responses/"+made.Get("id").Str, nil)).Raw, made.Raw)
	}

	branch := send("stub-cli/m", following(first), userSays("deux"))
	f.Stub.WantNewSession("deux", "A square.", "echo: one")
	check.Equal(t, len(f.Stub.Started("deux", 1).Images), 1)

	// Another model has no session, so the whole chain is read back for it, with its image where it was.
	called := send(apiModel, following(branch)+","+responses.tools, userSays("trois"+mockapi.Call("weather", "{}")))
	seen := mock.Find("trois")[0]
	if !seen.Mentions("echo: one") || !seen.Mentions("echo: deux") || seen.Mentions("echo: two") ||
		len(seen.Images) != 1 {
		t.Errorf("the model got %s", seen.Body)
	}
	check.Equal(t, strings.Count(string(seen.Body), "was shown here"), 1)
	result := fmt.Sprintf(responses.result, called.Get("output.1.call_id").Str, "rain")
	for _, input := range [][]string{{result}, {called.Get("output.1").Raw, result}} {
		got := send(apiModel, following(called)+","+responses.tools, input...)
		check.Equal(t, got.Get(responses.textPath).Str, "tool said: rain")
	}
	api.Call(responses.operation, responses.body(apiModel, following(second), result)).
		Refused(http.StatusBadRequest, "answers no call")

	plain := send("stub-cli/m", "", userSays("alpha"))
	reference := `{"type":"item_reference","id":` + plain.Get("output.0.id").Raw + `}`
	send("stub-cli/m", "", userSays("alpha"), reference, userSays("beta"))
	f.Stub.WantResumed("beta")
	check.Equal(t, requestOf(api, send("stub-cli/m", following(plain), userSays("bis")).turn).Fork, plain.turn)

	// A chat whose conversation is gone cannot be forked, and starts anew from its messages.
	erased := api.Call("DELETE /v1/conversations/"+api.Get(plain.turn).Conversation, nil).Turn(http.StatusAccepted)
	api.Wait(erased.ID)
	send("stub-cli/m", "", userSays("alpha"), assistantSays("echo: alpha"), userSays("ter"))
	f.Stub.WantNewSession("ter", "echo: alpha")
	plain = send("stub-cli/m", "", userSays("alpha"))

	// A chat may change from naming its last response to sending all its messages.
	send("stub-cli/m", following(send("stub-cli/m", "", userSays("un"))), userSays("dos"))
	send("stub-cli/m", "", userSays("un"), assistantSays("echo: un"), userSays("dos"), assistantSays("echo: dos"),
		userSays("tres"))
	f.Stub.WantResumed("tres")

	// Not even the operator finds another account's response, and no one finds one that was not to be stored.
	unstored := send("stub-cli/m", `"store":false`, userSays("gamma"))
	for caller, hidden := range map[httpcaller.Caller]answered{asOperator(t, server): plain, api: unstored} {
		path := "/v1/responses/" + hidden.Get("id").Str
		reference := `{"type":"item_reference","id":` + hidden.Get("output.0.id").Raw + `}`
		for _, reply := range []httpcaller.Reply{
			caller.Call("GET "+path, nil), caller.Call("GET "+path+"?stream=true", nil),
			caller.Call("POST "+path+"/cancel", nil),
			caller.Call(responses.operation, responses.body("stub-cli/m", following(hidden), userSays("hi"))),
			caller.Call(responses.operation, responses.body("stub-cli/m", "", reference, userSays("hi"))),
		} {
			reply.Refused(http.StatusNotFound, "no response")
		}
	}
}

func TestABackgroundResponseIsResumedOnAnotherDispatcher(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	mock := addMockProvider(t, f)
	api, other := asOperator(t, f.Serve()), asOperator(t, f.Dispatcher())
	asked := userSays("slow" + mockapi.Think + mockapi.Gate("more") + mockapi.Long(3) + mockapi.Call("weather", "{}"))
	opened := api.Call(responses.operation,
		responses.body(apiModel, responses.tools+`,"background":true,"stream":true`, asked))
	start := readEvents(t, opened, responses.deltaPath)
	opened.HangUp()
	path := "GET /v1/responses/" + start[0].Get("response.id").Str
	check.Equal(t, readAnswer(other.Call(path, nil)).Get("status").Str, "in_progress")

	resume := path + "?stream=true&starting_after=" + strconv.Itoa(len(start)-1)
	resumed := other.Call(resume, nil)
	mock.Release("more")
	joined := slices.Concat(start, readEvents(t, resumed, ""))
	replayed := readEvents(t, api.Call(path+"?stream=true", nil), "")
	var types []string
	for index, event := range joined {
		if event.Get("sequence_number").Int() != int64(index) || event.Raw != replayed[index].Raw {
			t.Fatalf("event %d is %s, and in a replay %s", index, event.Raw, replayed[index].Raw)
		}
		types = append(types, strings.TrimPrefix(event.Get("type").Str, "response."))
	}
	check.Equal(t, slices.Compact(types), strings.Fields(`created in_progress
		output_item.added reasoning_summary_part.added reasoning_summary_text.delta reasoning_summary_text.done
		reasoning_summary_part.done output_item.done
		output_item.added content_part.added output_text.delta output_text.done content_part.done output_item.done
		output_item.added function_call_arguments.delta function_call_arguments.done output_item.done completed`))
	const text = "Let me check. . . ."
	check.Equal(t, joinAt(joined, responses.deltaPath), text)

	// Once the events are gone, no text is sent as a delta that the caller may have already.
	check.Must(t, f.Streams.Get("turnpike_deltas").Purge(check.Context(t)))
	late := readEvents(t, asOperator(t, f.Dispatcher()).Call(resume, nil), "")
	check.Equal(t, joinAt(late, responses.deltaPath), "")
	check.Equal(t, late[len(late)-1].Get("response."+responses.textPath).Str, text)
}

func TestAResumedResponseNeverJoinsTwoAttempts(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("flaky-cli", testfleet.Harmless)
	f.Config.SetModels("flaky-cli/m", "echo-cli/demo")
	api := asOperator(t, f.Serve())
	opened := api.Call(responses.operation,
		responses.body("flaky-cli/m", `"background":true,"stream":true`, userSays("GATE:splice FAIL:busy")))
	readEvents(t, opened, responses.deltaPath)
	f.Stub.Open("splice")
	rest := readEvents(t, opened, "")
	last := rest[len(rest)-1]
	check.Equal(t, last.Get("error.code").Str, "attempt_changed")

	text := api.Wait(opened.TurnID()).Text
	path := "GET /v1/responses/resp_" + string(opened.TurnID()) + "?stream=true"
	resumed := readEvents(t, api.Call(path+"&starting_after="+last.Get("sequence_number").Raw, nil), "")
	check.Equal(t, joinAt(resumed, responses.deltaPath), "")
	check.Equal(t, joinAt(resumed, "response."+responses.textPath), text)
	check.Equal(t, joinAt(readEvents(t, api.Call(path, nil), ""), responses.deltaPath), text)
}

func TestABackgroundResponseIsCancelledAndTheNextIsWarned(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	const model = "serial-cli/m"
	first := readAnswer(api.Call(responses.operation, responses.body(model, "", userSays("hello"))))
	body := responses.body(model, following(first)+`,"background":true`, userSays("job GATE:job"))
	running := readAnswer(api.Call(responses.operation, body))
	path := "/v1/responses/" + running.Get("id").Str
	watching := api.Call("GET "+path+"?stream=true", nil)
	readEvents(t, watching, responses.deltaPath)
	api.Call(responses.operation, responses.body(model, following(running), userSays("next"))).
		Refused(http.StatusBadRequest, string(turn.Running))

	check.Equal(t, readAnswer(api.Call("POST "+path+"/cancel", nil)).Get("status").Str, "cancelled")
	check.Equal(t, joinAt(readEvents(t, watching, ""), "response.status"), "cancelled")
	done := api.Call("POST /v1/responses/"+first.Get("id").Str+"/cancel", nil).Text(http.StatusOK)
	check.Equal(t, gjson.Get(done, "status").Str, "completed")

	f.Stub.Open("job")
	api.Wait(readAnswer(api.Call(responses.operation, body)).turn)
	starts := f.Stub.Steps("start", "")
	if prompt := starts[len(starts)-1].Prompt; !strings.Contains(prompt, "check before repeating it") {
		t.Errorf("the second try got %q", prompt)
	}
}
