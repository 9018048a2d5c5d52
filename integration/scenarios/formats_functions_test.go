package scenarios

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
)

func TestEveryFormatRunsAToolLoop(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	mock := addMockProvider(t, f)
	api, other := asOperator(t, f.Serve()), asOperator(t, f.Dispatcher())
	for name, format := range formats {
		asked := userSays(name + mockapi.Call("weather", `{"city":"Oslo","days":2}`) + mockapi.Call("weather", `{}`))
		first := readAnswer(api.Call(format.operation, format.body(apiModel, format.tools, asked)))
		ids := first.Get(format.callsPath).Array()
		if len(ids) != 2 || first.Get(format.endPath).Str != format.endsWithCalls || first.ignored != "" {
			t.Fatalf("%s got %s, with %q ignored", name, first.Raw, first.ignored)
		}
		// The arguments are written anew, and the results are in another order.
		answer := fmt.Sprintf(format.answer, first.Get(format.textPath).Str,
			fmt.Sprintf(format.call, ids[0].Str, `{ "days": 2.0, "city": "\u004fslo" }`)+","+
				fmt.Sprintf(format.call, ids[1].Str, "{}"))
		send := func(weather string, more ...string) answered {
			t.Helper()
			mock.Forget()
			results := fmt.Sprintf(format.result, ids[1].Str, "fog") + "," +
				fmt.Sprintf(format.result, ids[0].Str, weather)
			messages := append([]string{asked, answer, results}, more...)
			got := readAnswer(other.Call(format.operation, format.body(apiModel, format.tools, messages...)))
			seen := mock.Requests()[0]
			if len(seen.Calls) != 2 || seen.Calls[0].Result != weather || seen.Calls[1].Result != "fog" ||
				seen.Orphans > 0 {
				t.Errorf("%s: the model saw the calls %+v", name, seen.Calls)
			}
			return got
		}

		second := send("rain")
		check.Equal(t, second.Get(format.textPath).Str, "tool said: rain\nfog")
		check.Equal(t, requestOf(api, second.turn).After, first.turn)
		third := send("rain", assistantSays("tool said: rain\nfog"), userSays("thanks"))
		check.Equal(t, requestOf(api, third.turn).After, second.turn)

		forked := requestOf(api, send("snow", userSays("be quick")).turn)
		if forked.Fork != first.turn || len(forked.History) > 0 || forked.Message != "be quick" {
			t.Errorf("%s: other results gave %s", name, check.Dump(forked))
		}

		check.Must(t, f.Streams.Get("turnpike_hints").Purge(check.Context(t)))
		seeded := requestOf(api, send("hail").turn)
		if len(seeded.History) != 2 || len(seeded.History[1].ToolCalls) != 2 || len(seeded.ToolResults) != 2 {
			t.Errorf("%s: with no hint the request was %s", name, check.Dump(seeded))
		}

		closed := readAnswer(api.Call(format.operation,
			format.body(apiModel, "", asked, answer, userSays("never mind"))))
		if !strings.Contains(closed.Get(format.textPath).Str, "never mind") {
			t.Errorf("%s: a message in place of the results got %s", name, closed.Raw)
		}
	}
}

func TestEveryFormatHonoursItsOptionsOrNamesThem(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	mock := addMockProvider(t, f)
	api := asOperator(t, f.Serve())
	const pdf = "%PDF-1.7 a page"
	for name, format := range formats {
		send := func(model, fields, message string) answered {
			t.Helper()
			mock.Forget()
			return readAnswer(api.Call(format.operation, format.body(model, fields, message)))
		}
		schema := fmt.Sprintf(format.schema, `{"type":"object","required":["a"]}`)
		typed := send(apiModel, schema, userSays("json"+mockapi.Say(`{"a":1}`)))
		check.Equal(t, typed.Get(format.textPath).Str, `{"a":1}`)
		api.Call(format.operation, format.body(apiModel, schema+`,"stream":true`, userSays("json"+mockapi.Say(`{}`)))).
			Refused(http.StatusBadGateway, "cannot be used")
		// A command's answer would not fit, so this one is text for the model.
		api.Call(format.operation, format.body(apiModel, schema, userSays("/new"))).
			Refused(http.StatusBadGateway, "cannot be used")

		cut := send(apiModel, fmt.Sprintf(format.limit, 50)+`,"temperature":0.5`, userSays(mockapi.End(mockapi.Length)))
		sent := gjson.GetBytes(mock.Requests()[0].Body, "[max_tokens,temperature]").Raw
		if cut.Get(format.endPath).Str != format.endsAtLimit || sent != "[50,0.5]" || cut.ignored != "" {
			t.Errorf("%s sent %s and got %s, with %q ignored", name, sent, cut.Raw, cut.ignored)
		}

		file := fmt.Sprintf(format.file, base64.StdEncoding.EncodeToString([]byte(pdf)))
		send(apiModel, "", `{"role":"user","content":[`+file+`]}`)
		check.Equal(t, mock.Requests()[0].Documents, [][]byte{[]byte(pdf)})

		unable := format.tools + `,"top_p":0.5,"novel":1`
		check.Equal(t, send("stub-cli/m", unable, userSays("hi")).ignored, "novel, tools, top_p")
		streamed := api.Call(format.operation, format.body("stub-cli/m", unable+`,"stream":true`, userSays("hi")))
		check.Equal(t, joinAt(readEvents(t, streamed, ""), format.deltaPath), "echo: hi")
		check.Equal(t, streamed.Header.Get("X-Turnpike-Ignored"), "novel, tools, top_p")
	}

	completions, messages := formats["completions"], formats["messages"]
	got := readAnswer(api.Call(completions.operation, completions.body("stub-cli/m", `"stop":" b"`, userSays("a b c"))))
	check.Equal(t, got.Get("choices.0.[message.content,finish_reason]").Raw, `["echo: a","stop"]`)
	got = readAnswer(api.Call(messages.operation, messages.body(apiModel,
		`"stop_sequences":[" b"],"thinking":{"type":"adaptive"}`, userSays("a b c"+mockapi.Think))))
	check.Equal(t, got.Get("[content.0.thinking,content.1.text,stop_reason,stop_sequence]").Raw,
		`["`+mockapi.Thought+`","echo: a","stop_sequence"," b"]`)
}

func TestAChatGoesOnAfterAFileThatIsLargerThanAHistory(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	mock := addMockProvider(t, f)
	api := asOperator(t, f.Serve(func(s *settings.Settings) { s.Limits.HistoryBytes = 10_000 }))
	pdf := []byte("%PDF-1.7" + strings.Repeat(" page", 4000))
	for _, format := range formats {
		mock.Forget()
		file := `{"role":"user","content":[` + fmt.Sprintf(format.file, base64.StdEncoding.EncodeToString(pdf)) + `]}`
		readAnswer(api.Call(format.operation, format.body(apiModel, "", file, assistantSays("Read."), userSays("So?"))))
		check.Equal(t, mock.Requests()[0].Documents, [][]byte{pdf})
	}
	messages := formats["messages"]
	extracted := `{"role":"user","content":[{"type":"document","title":"a.pdf","source":{"type":"text","data":"hi"}}]}`
	readAnswer(api.Call(messages.operation, messages.body(apiModel, "", extracted)))
}

func TestEveryFormatRefusesBadInputAndStoresNothing(t *testing.T) {
	t.Parallel()
	api := asOperator(t, newFleet(t).Serve())
	hi := userSays("hi")
	for _, format := range formats {
		call := func(id, arguments string) string { return fmt.Sprintf(format.call, id, arguments) }
		calls := fmt.Sprintf(format.answer, "", call("one", "{}")+","+call("two", "{}"))
		badFile := `{"role":"user","content":[` + fmt.Sprintf(format.file, "?") + `]}`
		result := func(id string) string { return fmt.Sprintf(format.result, id, "done") }
		typed := fmt.Sprintf(format.schema, "{}")
		for cause, body := range map[string]string{
			"not a valid":     format.body(apiModel, fmt.Sprintf(format.schema, `{"type":7}`), hi),
			"no schema":       format.body(apiModel, fmt.Sprintf(format.schema, `null`), hi),
			"weather":         format.body(apiModel, strings.Replace(format.tools, `"object"`, "7", 1), hi),
			"web_search":      format.body(apiModel, `"tools":[{"type":"web_search"}]`, hi),
			"tokens is 0":     format.body(apiModel, fmt.Sprintf(format.limit, 0), hi),
			`"three" answers`: format.body(apiModel, "", hi, calls, result("one"), result("two"), result("three")),
			`"lone" answers`:  format.body(apiModel, "", hi, result("lone")),
			`"two" has no`:    format.body(apiModel, "", hi, calls, result("one")),
			`"one" has no`:    format.body(apiModel, "", hi, calls),
			`"one" has two`:   format.body(apiModel, "", hi, calls, result("one"), result("one")),
			"not a JSON obj":  format.body(apiModel, "", hi, fmt.Sprintf(format.answer, "", call("1", "7"))),
			"tool_choice has": format.body(apiModel, format.tools+`,"tool_choice":{"name":"weather"}`, hi),
			`"json_schema"`:   format.body(apiModel, strings.Replace(typed, "json_schema", "", 1), hi),
			"not base64":      format.body(apiModel, "", badFile),
			"robot":           format.body(apiModel, "", `{"role":"robot","content":"hi"}`),
		} {
			api.Call(format.operation, body).Refused(http.StatusBadRequest, cause)
		}
	}
	messages := formats["messages"]
	calls := fmt.Sprintf(messages.answer, "", fmt.Sprintf(messages.call, "one", "{}"))
	bare := `{"role":"user","content":[{"type":"tool_result","tool_use_id":"one","content":{"degrees":4}}]}`
	api.Call(messages.operation, messages.body(apiModel, "", hi, calls, bare)).Refused(http.StatusBadRequest, "block")
	labels := `"store":false,"metadata":{"a":"` + strings.Repeat("b", 20_000) + `"}`
	api.Call(responses.operation, responses.body(apiModel, labels, hi)).
		Refused(http.StatusRequestEntityTooLarge, "METADATA_BYTES")
	check.Equal(t, api.Listed(""), nil)
}
