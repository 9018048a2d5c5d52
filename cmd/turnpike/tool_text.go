package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/turnpike/turnpike/turn"
)

// The margins of what a tool was asked to do, and of what it gave back.
const (
	inputMargin  = "  > "
	outputMargin = "  | "
)

// quoteLines returns a tool's text as lines that follow another. Each has a margin, so that none can pass for a line of
// ours. Whatever is invisible or changes the order of the text is escaped, since the reader may approve what it shows.
func quoteLines(margin, text string) string {
	var quoted strings.Builder
	for line := range strings.Lines(text) {
		quoted.WriteString("\n" + margin)
		for _, r := range strings.TrimSuffix(line, "\n") {
			if r == '\t' || unicode.IsPrint(r) && !unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r) {
				quoted.WriteRune(r)
			} else {
				fmt.Fprintf(&quoted, `\u%04x`, r)
			}
		}
	}
	return quoted.String()
}

func describeTool(call turn.Tool) string {
	return oneLine(fmt.Sprintf("tool %s %s", call.Name, call.Status))
}

// toolTexts returns a call's input and output, as lines that follow its description.
func toolTexts(call turn.Tool) string {
	return quoteLines(inputMargin, call.Input) + quoteLines(outputMargin, strings.ReplaceAll(call.Output, "\r\n", "\n"))
}

func describeApproval(approval turn.Approval) string {
	text := fmt.Sprintf("approval %s of %s: %s", approval.ID, approval.Tool, approval.State)
	if approval.State == turn.ApprovalPending {
		text += " until " + clock(approval.ExpiresAt)
	}
	if approval.By != "" {
		text += " by " + approval.By
	}
	if approval.Reason != "" {
		text += " (" + approval.Reason + ")"
	}
	return oneLine(text)
}

func howToAnswer(id turn.ID, question turn.Approval) string {
	return fmt.Sprintf("Answer with: turnpike approve %s %s (or deny)", id, shellWord(oneLine(question.ID)))
}

// printToolUse prints what a turn's attempts ran, and what was put to a person.
func (in *invocation) printToolUse(t turn.Turn) {
	for index, attempt := range t.Attempts {
		if len(attempt.Tools) > 0 {
			in.printf("\nTools of attempt %d:", index+1)
		}
		for _, call := range attempt.Tools {
			in.printf("%s%s", describeTool(call), toolTexts(call))
		}
	}
	if len(t.Approvals) > 0 {
		in.printf("\nApprovals:")
	}
	for _, approval := range t.Approvals {
		in.printf("%s%s", describeApproval(approval), quoteLines(inputMargin, approval.Input))
		if approval.State == turn.ApprovalPending {
			in.printf("%s", howToAnswer(t.ID, approval))
		}
	}
}
