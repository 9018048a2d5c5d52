// Command bot streams one answer through the Go client.
//
//	NATS_URL=nats://web:PASSWORD@localhost:4222 go run ./examples/bot MODEL MESSAGE
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/turn"
)

const account = "web"

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: bot MODEL MESSAGE")
	}
	if err := chat(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context, model, message string) error {
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.CustomInboxPrefix(turn.InboxPrefix(account)))
	if err != nil {
		return err
	}
	defer conn.Close()
	turnpike, err := client.New(conn, client.Options{Account: account})
	if err != nil {
		return err
	}
	_, watcher, err := turnpike.Stream(ctx, turn.Request{Conversation: "room-7", Model: model, Message: message})
	if err != nil {
		return err
	}
	defer watcher.Close()
	var printer turn.Printer
	for {
		event, err := watcher.Next(ctx)
		if err != nil {
			return err
		}
		text, voided := printer.Print(event)
		if voided {
			fmt.Println("\n(starting again)")
		}
		fmt.Print(text)
		if event.Type != turn.EventDone {
			continue
		}
		fmt.Println()
		if event.Turn.Error != nil {
			return event.Turn.Error
		}
		if event.Turn.State != turn.Succeeded {
			return errors.New("the turn is " + string(event.Turn.State))
		}
		return nil
	}
}
