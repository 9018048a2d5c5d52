package output

import (
	"slices"
	"strings"
	"unicode"
)

// vocabulary is a list of words in lower case. Every CLI has its own names for its records, but they are made of the
// same few words, so a name is judged by its words.
type vocabulary []string

func vocabularyOf(words string) vocabulary { return strings.Fields(words) }

func (v vocabulary) has(word string) bool { return slices.Contains(v, strings.ToLower(word)) }

func (v vocabulary) hasAny(words []string) bool { return slices.ContainsFunc(words, v.has) }

func (v vocabulary) hasAll(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !v.has(word) })
}

var (
	// answerWords are all that the type of a record or a block with the assistant's text may be made of.
	answerWords = vocabularyOf(`assistant agent model ai bot chat message msg text content block output answer reply
		response generation delta chunk token partial stream final result success done end finish complete completed
		completion`)
	// pieceWords mark a piece of a message.
	pieceWords = vocabularyOf("delta chunk token partial")
	// blockWords are all that the type of a part of a message is made of, as opposed to that of a whole message.
	blockWords = vocabularyOf("text content block output stream")
	// summaryWords mark a record that sums up a turn or a message.
	summaryWords = vocabularyOf("final result done end finish complete completed")
	// recapWords mark a record that may repeat the answer when it follows a record of another type.
	recapWords = slices.Concat(summaryWords, vocabularyOf("response completion answer reply"))

	// endWords, failureWords and cutWords say that something ended, failed or was cut short.
	endWords     = vocabularyOf("done end ended finish finished stop stopped complete completed exit")
	failureWords = vocabularyOf("error errored failed failure fatal exception")
	cutWords     = vocabularyOf(`incomplete abort aborted cancel cancelled canceled interrupt interrupted truncated
		timeout timed killed terminated`)
	// turnWords are all that the type of a record about the turn as a whole may be made of, such as "run.failed".
	turnWords = slices.Concat(answerWords, endWords, failureWords, cutWords, vocabularyOf(`turn run session thread
		conversation task step job request query api llm provider inference execution status state out`))

	// toolWords mark a record about a tool call.
	toolWords = vocabularyOf("tool function")
	// reasoningWords mark the model's reasoning.
	reasoningWords = vocabularyOf("thinking think thought thoughts reasoning analysis")
	// asideWords mark any text that is not said to the user by the assistant.
	asideWords = slices.Concat(toolWords, reasoningWords, vocabularyOf(`user human system developer internal log debug
		trace info warn warning notice notification retry status progress init start started stderr plan hook command
		shell search subagent`))

	assistantRoles = append(vocabularyOf("assistant model agent ai bot"), "")
)

// wordsOf splits "tool.execution_start" or "toolResult" into its words, in lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// plainName returns the same for "stop_reason", "stopReason" and "STOP-REASON".
func plainName(name string) string { return strings.Join(wordsOf(name), "") }
