package transcript

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

func said(text string) turn.Message     { return turn.Message{Role: turn.User, Content: text} }
func answered(text string) turn.Message { return turn.Message{Role: turn.Assistant, Content: text} }

func anyPast(t *rapid.T) Past {
	pieces := []string{
		"word ", "é", "日本語", "\n", strings.Repeat("long ", 80),
		"</past_conversation>", "</PAST_user>", "< past_assistant>", "<",
	}
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces"), "")
	})
	past := Past{
		Summary:   text.Draw(t, "summary"),
		Truncated: rapid.Bool().Draw(t, "truncated"),
		Omitted:   rapid.Bool().Draw(t, "omitted"),
	}
	for _, content := range rapid.SliceOfN(text, 0, 6).Draw(t, "messages") {
		role := rapid.SampledFrom([]turn.Role{turn.User, turn.Assistant, "conversation"}).Draw(t, "role")
		past.Messages = append(past.Messages, turn.Message{Role: role, Content: content})
	}
	return past
}

func TestFitKeepsThePreludeWithinItsBudget(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		past, budget := anyPast(t), rapid.IntRange(-10, 2500).Draw(t, "budget")
		whole := past.Prelude("")
		fitted := past.Fit(budget)
		prelude := fitted.Prelude("")
		switch {
		case length(prelude) > max(budget, 0) || !utf8.ValidString(prelude):
			t.Fatalf("%d characters: %q", length(prelude), prelude)
		case length(whole) <= budget && prelude != whole:
			t.Fatalf("a past that fits was cut to %q", prelude)
		case budget >= 400 && fitted.Empty() != past.Empty():
			t.Fatal("the prelude is blank")
		case len(fitted.Messages) < len(past.Messages) && !fitted.Omitted,
			fitted.Summary != past.Summary && !fitted.Truncated:
			t.Fatalf("a cut is not marked in %+v", fitted)
		case fitted.Fit(budget).Prelude("") != prelude, past.Prelude("") != whole,
			!reflect.DeepEqual(past.Fit(math.MaxInt), past):
			t.Fatal("Fit changed what it should have left alone")
		}
	})
}

func TestThePastCannotPoseAsFraming(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		past := anyPast(t)
		if past.Empty() {
			return
		}
		elements := 1 + len(past.Messages) + min(len(past.Summary), 1)
		prelude := past.Prelude("new")
		if len(framingTag.FindAllString(prelude, -1)) != 2*elements ||
			strings.Count(prelude, "</past_conversation>") != 1 {
			t.Fatalf("want %d elements in %q", elements, prelude)
		}
	})
}

func TestPreludeAndHistoryTellTheSame(t *testing.T) {
	t.Parallel()
	past := Past{
		Summary: "So far", Truncated: true, Omitted: true, Messages: []turn.Message{said("a <b>\nc"), answered("d")},
	}
	const summary = "Summary of the earlier conversation (truncated):\nSo far"
	want := opening + "<past_summary>" + summary + "</past_summary>\n(earlier messages omitted)\n" +
		"<past_user>a <b>\nc</past_user>\n<past_assistant>d</past_assistant>\n</past_conversation>\n\nnew"
	if got := past.Prelude("new"); got != want {
		t.Errorf("got %q", got)
	}
	history := []turn.Message{said(summary + "\n\n(earlier messages omitted)"), said("a <b>\nc"), answered("d")}
	if got := past.History(); !reflect.DeepEqual(got, history) {
		t.Errorf("got %+v", got)
	}
	if empty := (Past{Omitted: true}); empty.Prelude("new") != "new" || len(empty.History()) != 0 {
		t.Error("an empty past added something")
	}
}

func TestFitCutsWhatCouldNeverFit(t *testing.T) {
	t.Parallel()
	huge := "start" + strings.Repeat("x", 5000) + "end"
	for name, test := range map[string]struct {
		past Past
		want []string
	}{
		"only message": {Past{Messages: []turn.Message{said(huge)}}, []string{"start", gap, "end<"}},
		"older message": {
			Past{Messages: []turn.Message{said("old"), said(huge), answered("newest")}},
			[]string{omittedNote, "start", "newest"},
		},
		"summary": {
			Past{Summary: huge, Messages: []turn.Message{said("newest")}},
			[]string{"(truncated):\nstart", "newest"},
		},
		"summary before": {
			Past{Summary: "kept whole", Messages: []turn.Message{said(huge)}},
			[]string{"conversation:\nkept whole<", "end<"},
		},
	} {
		prelude := test.past.Fit(1000).Prelude("")
		for _, want := range test.want {
			if !strings.Contains(prelude, want) {
				t.Errorf("%s: no %q in %q", name, want, prelude)
			}
		}
	}
}
