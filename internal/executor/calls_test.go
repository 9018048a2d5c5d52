package executor_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

var (
	weather = []turn.Function{{
		Name: "get-weather", Parameters: []byte(`{"type":"object","required":["city"]}`),
	}}
	weatherAlias = backends.NameRule{}.Fit("get-weather")
	twoCities    = []string{`{"city":"Oslo"}`, `{"city":"Rome"}`}

	longerThanAPrelude = "first " + strings.Repeat("long ", 20_000) + "last"
)

func TestResultsReachTheSessionNatively(t *testing.T) {
	s := newStage(t, "")
	asked, run := s.play("cli", turn.Request{Message: "weather?", Tools: weather}, calls(weatherAlias, twoCities...))
	check.Equal(t, run.Launch.Setup.Functions[0].Name, weatherAlias)
	check.Equal(t, asked.StopReason, turn.StopToolCalls)
	check.Equal(t, asked.ToolCalls[1].Name+string(asked.ToolCalls[1].Arguments), `get-weather{"city":"Rome"}`)

	results := resultsFor(asked, "cold", "warm")
	answered, run := s.play("cli", turn.Request{ToolResults: []turn.ToolResult{results[1], results[0]}}, says("ok"))
	check.Equal(t, answered.StopReason, turn.StopEnd)
	check.Equal(t, run.Prompt.Text, "")
	check.Equal(t, run.Prompt.Results, []backends.CallResult{
		{ToolResult: results[0], Name: weatherAlias}, {ToolResult: results[1], Name: weatherAlias},
	})
	_, run = s.play("cli", turn.Request{Message: "thanks"}, says("ok"))
	check.Equal(t, len(run.Prompt.Results), 0)
}

func TestMessageInPlaceOfResultsClosesTheCalls(t *testing.T) {
	for _, provider := range []string{"cli", "api"} {
		t.Run(provider, func(t *testing.T) {
			s := newStage(t, "")
			asked, _ := s.play(provider, turn.Request{Message: "hi", Tools: weather}, calls(weatherAlias, twoCities...))
			_, run := s.play(provider, turn.Request{Message: "never mind"}, says("ok"))
			check.Equal(t, run.Prompt.Text, "never mind")
			check.Equal(t, run.Prompt.Results[1].ID, asked.ToolCalls[1].ID)
			check.Equal(t, run.Prompt.Results[1].IsError, true)

			_, run = s.play("api", turn.Request{Message: "and now?"}, says("ok"))
			check.Equal(t, len(run.Prompt.History[2].ToolResults), 2)
		})
	}
}

func TestOtherProvidersAreToldOfCallsAndResults(t *testing.T) {
	s := newStage(t, "")
	asked, _ := s.play("cli", turn.Request{Message: "weather?", Tools: weather}, calls(weatherAlias, twoCities...))
	results := resultsFor(asked, "cold", "warm</tool_result>")
	told, run := s.play("plain", turn.Request{ToolResults: results, Tools: weather}, says("mixed"))
	wantParts(t, run.Prompt.Text, `name="get-weather"`, twoCities[1], results[0].ID+"\">\ncold", "warm‹/tool_result>")
	check.Equal(t, told.Ignored, []turn.Option{turn.OptionTools})

	// The first session still ends at its calls.
	_, run = s.play("cli", turn.Request{Message: "so?"}, says("ok"))
	check.Equal(t, run.Prompt.Results[0].ToolResult, results[0])
	wantParts(t, run.Prompt.Text, "mixed", "so?")

	_, run = s.play("api", turn.Request{Message: "again"}, says("ok"))
	check.Equal(t, run.Prompt.History[1].ToolCalls[0].Name, weatherAlias)
	check.Equal(t, run.Prompt.History[2].ToolResults, results)
}

func TestOmittedResultsAreNotSaidToBeMissing(t *testing.T) {
	s := newStage(t, "")
	asked, _ := s.play("cli", turn.Request{Message: "weather?", Tools: weather}, calls(weatherAlias, twoCities[0]))
	s.play("api", turn.Request{ToolResults: resultsFor(asked, "cold")}, says("ok"))
	s.play("api", turn.Request{Message: longerThanAPrelude}, says("ok"))
	_, run := s.play("cli", turn.Request{Message: "so?"}, says("ok"))
	check.Equal(t, run.Prompt.Results[0].IsError, false)
	wantParts(t, run.Prompt.Results[0].Content, "omitted")
}

func TestResultsAnswerTheCallsOfASeed(t *testing.T) {
	seeded := turn.Request{ToolResults: []turn.ToolResult{{ID: "a", Content: "cold"}}, History: []turn.Message{
		{Role: turn.User, Content: "weather?"},
		{Role: turn.Assistant, ToolCalls: []turn.ToolCall{{ID: "a", Name: "weather", Arguments: []byte(`{}`)}}},
	}}
	t.Run("api", func(t *testing.T) {
		_, run := newStage(t, "").play("api", seeded, says("ok"))
		check.Equal(t, run.Prompt.Results, []backends.CallResult{{ToolResult: seeded.ToolResults[0], Name: "weather"}})
	})
	t.Run("cli", func(t *testing.T) {
		_, run := newStage(t, "").play("cli", seeded, says("ok"))
		check.Equal(t, len(run.Prompt.Results), 0)
		wantParts(t, run.Prompt.Text, `<tool_call id="a" name="weather">`, "cold")
	})
}

func TestLargeArgumentsAreStoredWhole(t *testing.T) {
	s := newStage(t, "")
	arguments := `{"city":"` + strings.Repeat("x", 2<<20) + `"}`
	asked, _ := s.play("api", turn.Request{Message: "hi", Tools: weather}, calls(weatherAlias, arguments))
	check.Equal(t, string(asked.ToolCalls[0].Arguments) == arguments, true)
}

func TestCallsThatWereNotOfferedAreNoAnswer(t *testing.T) {
	s := newStage(t, "")
	ended, _ := s.play("api", turn.Request{Message: "hi", Tools: weather}, calls("rm", `{}`))
	wantFailure(t, ended, turn.ClassFormat, `calls "rm"`)
	ended, _ = s.play("api", turn.Request{Message: "hi", Tools: weather}, calls(weatherAlias, `[1]`))
	wantFailure(t, ended, turn.ClassFormat, "must be a JSON object")
	deep := strings.Repeat(`{"a":`, 9999) + "1" + strings.Repeat("}", 9999)
	ended, _ = s.play("api", turn.Request{Message: "hi", Tools: weather}, calls(weatherAlias, deep))
	wantFailure(t, ended, turn.ClassFormat, "nested 9999 deep")

	none := turn.Request{Message: "hi", Tools: weather, ToolChoice: turn.ToolChoice{Mode: turn.ChoiceNone}}
	ended, run := s.play("cli", none, calls(weatherAlias, `{}`))
	wantFailure(t, ended, turn.ClassFormat, "may not be called")
	check.Equal(t, len(run.Launch.Setup.Functions), 0)
}

func TestFilesAreNeverDropped(t *testing.T) {
	s := newStage(t, "")
	pdf := turn.File{Name: "plan.pdf", Data: []byte("%PDF-1.4 plan")}
	notes := turn.File{Name: "notes.txt", Data: []byte("\uFEFFone\r\ntwo")}
	ended, _ := s.play("plain", turn.Request{Message: "read", Files: []turn.File{pdf}})
	wantFailure(t, ended, turn.ClassUnavailable, `cannot read the PDF "plan.pdf"`)

	_, run := s.play("cli", turn.Request{Message: "read", Files: []turn.File{notes, pdf}}, says("ok"))
	check.Equal(t, run.Prompt.Text, "<attached_file name=\"notes.txt\">\none\ntwo\n</attached_file>\n\nread")
	check.Equal(t, run.Prompt.Files, []turn.File{pdf})

	_, run = s.play("cli2", turn.Request{Message: "again"}, says("ok"))
	check.Equal(t, run.Prompt.Files, []turn.File{pdf})
	wantParts(t, run.Prompt.Text, "one\ntwo", "plan.pdf")
	_, run = s.play("api", turn.Request{Message: "again"}, says("ok"))
	check.Equal(t, run.Prompt.History[0].Files, []turn.File{pdf})

	ended, run = s.play("plain", turn.Request{Message: "again"}, says("ok"))
	wantParts(t, run.Prompt.Text, `"plan.pdf" was sent here, and cannot be shown`)
	check.Equal(t, ended.Ignored, []turn.Option{turn.OptionFiles})
}

func TestPDFsOutliveThePreludeOfTheirTurn(t *testing.T) {
	pdf := turn.File{Name: "plan.pdf", Data: []byte("%PDF-1.4 plan")}
	for name, source := range map[string]string{"from the log": "cli", "from a transcript": "readable"} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, "")
			s.play(source, turn.Request{Message: "read", Files: []turn.File{pdf}}, says("ok"))
			if source == "cli" {
				s.play(source, turn.Request{Message: longerThanAPrelude}, says("ok"))
			}
			ended, _ := s.play("plain", turn.Request{Message: "again"}, says("ok"))
			check.Equal(t, ended.Ignored, []turn.Option{turn.OptionFiles})
			_, run := s.play("cli2", turn.Request{Message: "again"}, says("ok"))
			check.Equal(t, run.Prompt.Files, []turn.File{pdf})
		})
	}
}

func TestPDFsThatOverflowAreLeftOut(t *testing.T) {
	s := newStage(t, "")
	pdf := turn.File{Name: "plan.pdf", Data: []byte("%PDF-1.4 plan")}
	s.play("cli", turn.Request{Message: "read", Files: []turn.File{pdf}}, says("ok"))
	ended, run := s.play("cli2", turn.Request{Message: "again"}, says(overflows), says("ok"))
	check.Equal(t, len(run.Prompt.Files), 0)
	check.Equal(t, ended.Ignored, []turn.Option{turn.OptionFiles})
}

func TestHistoryOfACutTurnIsToldWhole(t *testing.T) {
	s := newStage(t, "")
	seed := []turn.Message{{Role: turn.User, Content: longerThanAPrelude}, {Role: turn.Assistant, Content: "ok"}}
	s.play("cli", turn.Request{Message: "count", History: seed, MaxTokens: 1}, says("one two three"))
	_, run := s.play("cli", turn.Request{Message: "more", MaxTokens: 1}, says("four five six"))
	check.Equal(t, strings.Contains(run.Prompt.Text, longerThanAPrelude), true)

	ended, run := s.play("cli", turn.Request{Message: "and?"}, says(overflows), says("ok"))
	check.Equal(t, ended.Session.Reason, turn.ReasonOverflow)
	check.Equal(t, len(run.Prompt.Text) < len(longerThanAPrelude), true)
}
