package turn_test

import (
	"fmt"

	"github.com/turnpike/turnpike/turn"
)

// The first attempt fails after some text, and the last event of the second is lost on the way.
func ExamplePrinter() {
	events := []turn.Event{
		{Type: turn.EventAttempt, Model: "claude-cli/opus"},
		{Type: turn.EventDelta, Text: "The capital of"},
		{Type: turn.EventAttempt, Model: "codex-cli/gpt-5.5"},
		{Type: turn.EventDelta, Text: "It is "},
		{Type: turn.EventDone, Turn: &turn.Turn{State: turn.Succeeded, Text: "It is Hanoi."}},
	}
	var printer turn.Printer
	for _, event := range events {
		text, voided := printer.Print(event)
		if voided {
			fmt.Println(" (starting again)")
		}
		fmt.Print(text)
	}
	// Output:
	// The capital of (starting again)
	// It is Hanoi.
}

// A turn's id depends only on the account, the conversation and the key. So a caller knows it before it submits, and
// a request that is sent twice names the same turn.
func ExampleRequest_ID() {
	request := turn.Request{Conversation: "room-7", Key: "message-1", Message: "Hello"}
	id := request.ID("web")
	fmt.Println(id)
	fmt.Println(id.Account())
	// Output:
	// web.gn5friux6u576fab5ix7.txvyqc2dxx3pizna
	// web
}

func ExampleLimits_Check() {
	limits := turn.DefaultLimits()
	limits.MessageBytes = 10
	if err := limits.Check(turn.Request{Message: "Rather more than ten bytes"}); err != nil {
		refusal := turn.AsRefusal(err)
		fmt.Println(refusal.Code, refusal.Code.Status())
		fmt.Println(refusal.Message)
	}
	// Output:
	// too_large 413
	// the request has 26 bytes of message, and the limit is 10 (TURNPIKE_MAX_MESSAGE_BYTES)
}
