package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// shouting returns the options of a fleet whose default model answers in upper case.
func shouting() testfleet.Options {
	shout := func(_ context.Context, run testfleet.Run) (backends.Result, error) {
		return backends.Result{Text: strings.ToUpper(run.Prompt.Text)}, nil
	}
	traits := backends.Traits{TakesSystem: true, TakesHistory: true}
	return testfleet.Options{
		Config:   `{agents: {defaults: {model: "shout/m"}}}`,
		Backends: []backends.Backend{testfleet.Scripted("shout", traits, shout)},
	}
}

// connect starts a fleet for an example, and returns a client of it. A real program passes its own NATS connection to
// client.New.
func connect() (api *client.Client, stop func()) {
	fleet, err := testfleet.Start(shouting())
	if err != nil {
		log.Fatal(err)
	}
	conn, err := fleet.Connect()
	if err != nil {
		log.Fatal(err)
	}
	if api, err = client.New(conn, client.Options{}); err != nil {
		log.Fatal(err)
	}
	return api, func() { _ = fleet.Close() }
}

func ExampleClient_Ask() {
	api, stop := connect()
	defer stop()

	answer, err := api.Ask(context.Background(), turn.Request{Conversation: "notes", Message: "hello"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer.State, answer.Text)
	// Output: succeeded HELLO
}

func ExampleClient_Stream() {
	api, stop := connect()
	defer stop()

	ctx := context.Background()
	_, watcher, err := api.Stream(ctx, turn.Request{Message: "hello"})
	if err != nil {
		log.Fatal(err)
	}
	defer watcher.Close()
	var printer turn.Printer
	for {
		event, err := watcher.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			log.Fatal(err)
		}
		text, voided := printer.Print(event)
		if voided {
			fmt.Println("\n(the answer starts again)")
		}
		fmt.Print(text)
	}
	// Output: HELLO
}

// With a key, a submit is safe to repeat.
func ExampleClient_Submit() {
	api, stop := connect()
	defer stop()

	ctx := context.Background()
	request := turn.Request{Conversation: "notes", Key: "message-17", Message: "hello"}
	first, err := api.Submit(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	again, err := api.Submit(ctx, request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the same turn:", again.ID == first.ID)

	request.Message = "something else"
	_, err = api.Submit(ctx, request)
	if refusal, ok := errors.AsType[*turn.Refusal](err); ok {
		fmt.Println("refused:", refusal.Code)
	}
	// Output:
	// the same turn: true
	// refused: key_reused
}

func ExampleClient_All() {
	api, stop := connect()
	defer stop()

	ctx := context.Background()
	for _, message := range []string{"one", "two"} {
		if _, err := api.Ask(ctx, turn.Request{Conversation: "notes", Message: message}); err != nil {
			log.Fatal(err)
		}
	}
	for listed, err := range api.All(ctx, turn.Query{Conversation: "notes", Forward: true}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(listed.Preview, listed.Text)
	}
	// Output:
	// one ONE
	// two TWO
}
