package executor_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

var typed = turn.Request{
	Message: "how old?", Schema: []byte(`{"type":"object","properties":{"age":{"type":"integer"}},"required":["age"]}`),
}

func TestInvalidAnswerIsAskedForOnceMore(t *testing.T) {
	for _, provider := range []string{"cli", "api", "plain"} {
		t.Run(provider, func(t *testing.T) {
			s := newStage(t, "")
			ended, run := s.play(provider, typed, says("```json\n{\"age\": 3}\n```"))
			check.Equal(t, ended.Text, `{"age": 3}`)
			check.Equal(t, strings.Contains(run.Prompt.Text, `"integer"`), provider != "api")

			ended, run = s.play(provider, typed, says(`{"age": "four"}`), says(`{"age": 4}`))
			check.Equal(t, ended.Text, `{"age": 4}`)
			check.Equal(t, ended.Usage.Input, 20)
			wantParts(t, run.Prompt.Text, "got string, want integer")
			wantParts(t, run.Prompt.Text+run.session, "four")

			ended, _ = s.play(provider, typed, says("five"), says(`{}`))
			wantFailure(t, ended, turn.ClassFormat, "missing property 'age'")
			check.Equal(t, ended.Text, "")
		})
	}
}

func TestCutObjectIsNoSuccess(t *testing.T) {
	short := typed
	short.MaxTokens = 2
	ended, _ := newStage(t, "").play("cli", short, says(`{"age": 123456}`))
	wantFailure(t, ended, turn.ClassFormat, "cut off at maxTokens")
}

func TestForcedChoiceIsChecked(t *testing.T) {
	s := newStage(t, "")
	forced := turn.Request{Message: "weather?", Tools: weather, ToolChoice: turn.ToolChoice{Name: "get-weather"}}
	ended, _ := s.play("plain", forced)
	wantFailure(t, ended, turn.ClassUnavailable, "cannot call the caller's tools")

	ended, run := s.play("api", forced, says("It is cold."), calls(weatherAlias, twoCities[0]))
	check.Equal(t, run.Launch.Setup.Choice.Name, weatherAlias)
	check.Equal(t, ended.Text+string(ended.ToolCalls[0].Arguments), twoCities[0])

	wrong := calls(weatherAlias, `{}`)
	ended, run = s.play("cli", forced, wrong, says("No."))
	wantFailure(t, ended, turn.ClassFormat, "calls no tool")
	check.Equal(t, run.Prompt.Results[0].ID, wrong.Calls[0].ID)
	wantParts(t, run.Prompt.Text, "missing property 'city'", weatherAlias)
}

func TestSessionNeverSeesWhatWasCutOff(t *testing.T) {
	for _, provider := range []string{"cli", "api", "plain"} {
		t.Run(provider, func(t *testing.T) {
			s := newStage(t, "")
			s.play(provider, turn.Request{Message: "hi"}, says("hello"))
			ended, _ := s.play(provider, turn.Request{Message: "count", Stop: []string{"o th"}}, says("one two three"))
			check.Equal(t, []string{ended.Text, string(ended.StopReason), ended.StopText},
				[]string{"one tw", "stop", "o th"})
			ended, _ = s.play(provider, turn.Request{Message: "more", MaxTokens: 1}, says("four five six"))
			check.Equal(t, []string{ended.Text, string(ended.StopReason)}, []string{"four", "length"})

			ended, run := s.play(provider, turn.Request{Message: "and?"}, says("ok"))
			known := run.session + check.Dump(run.Prompt)
			wantParts(t, known, "hello", "one tw", "four")
			if strings.Contains(known, "three") || strings.Contains(known, "five") {
				t.Errorf("the session knows %s", known)
			}
			if provider != "api" {
				check.Equal(t, ended.Session.Resumed, provider == "cli")
			}
		})
	}
}

func TestResultsOutliveACutAnswer(t *testing.T) {
	s := newStage(t, "")
	asked, _ := s.play("cli", turn.Request{Message: "weather?", Tools: weather}, calls(weatherAlias, twoCities[0]))
	s.play("cli", turn.Request{ToolResults: resultsFor(asked, "cold"), MaxTokens: 1}, says("very cold indeed"))
	_, run := s.play("cli", turn.Request{Message: "so?"}, says("ok"))
	check.Equal(t, run.Prompt.Results[0].Content, "cold")
}

func TestCutTurnKeepsItsMessageAndImages(t *testing.T) {
	image := turn.Image{MimeType: "image/gif", Data: []byte("GIF89a\x00;")}
	for _, provider := range []string{"cli", "plain"} {
		t.Run(provider, func(t *testing.T) {
			s := newStage(t, "")
			s.play(provider, turn.Request{Message: "hi"}, says("hello"))
			long := turn.Request{Message: longerThanAPrelude, Images: []turn.Image{image}, MaxTokens: 1}
			s.play(provider, long, says("one two three"))
			cut, _ := s.play(provider, turn.Request{Message: "more", MaxTokens: 1}, says("four five six"))
			if provider == "cli" {
				_, run := s.play(provider, turn.Request{Conversation: "fork", Fork: cut.ID, Message: "or?"}, says("ok"))
				check.Equal(t, run.Prompt.Images, long.Images)
			}
			_, run := s.play(provider, turn.Request{Message: "and?"}, says("ok"))
			check.Equal(t, strings.Contains(run.Prompt.Text, longerThanAPrelude), true)
			check.Equal(t, run.Prompt.Images, long.Images)

			_, run = s.play(provider, turn.Request{Message: "thanks"}, says("ok"))
			check.Equal(t, run.Prompt.Text, "thanks")
			check.Equal(t, len(run.Prompt.Images), 0)
		})
	}
}

func TestCutTurnIsChargedForItsResults(t *testing.T) {
	s := newStage(t, "")
	asked, _ := s.play("cli", turn.Request{Message: "weather?", Tools: weather}, calls(weatherAlias, twoCities[0]))
	results := turn.Request{ToolResults: resultsFor(asked, longerThanAPrelude), MaxTokens: 1}
	ended, _ := s.play("cli", results, says(interrupted))
	check.Equal(t, ended.Usage.Input >= int64(len(longerThanAPrelude)/4), true)
}
