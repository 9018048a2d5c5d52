// Command plain-nats gets one answer with nothing but a NATS client and JSON, as a bot in any language would.
//
//	NATS_URL=nats://web:PASSWORD@localhost:4222 go run ./examples/plain-nats MODEL MESSAGE
package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
)

type turn struct {
	ID, State, Text string
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: plain-nats MODEL MESSAGE")
	}
	if err := ask(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func ask(model, message string) error {
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.CustomInboxPrefix("_INBOX_web"))
	if err != nil {
		return err
	}
	defer conn.Close()
	current, err := call(conn, "submit", map[string]string{
		"conversation": "room-7", "key": rand.Text(), "model": model, "message": message,
	})
	if err != nil {
		return err
	}
	live, err := conn.SubscribeSync("turnpike.live." + current.ID)
	if err != nil {
		return err
	}
	// Live events can be lost, so they only tell this loop when to look. The turn's state comes from get.
	for {
		if current, err = call(conn, "get", map[string]string{"id": current.ID}); err != nil {
			return err
		}
		if current.State != "queued" && current.State != "running" {
			fmt.Printf("%s: %s\n", current.State, current.Text)
			return nil
		}
		waitForDone(live)
	}
}

// waitForDone returns after the turn's last event, or when no event has come for two seconds.
func waitForDone(live *nats.Subscription) {
	for {
		msg, err := live.NextMsg(2 * time.Second)
		if err != nil {
			return
		}
		var event struct{ Type string }
		if err := json.Unmarshal(msg.Data, &event); err != nil || event.Type == "done" {
			return
		}
	}
}

func call(conn *nats.Conn, name string, fields map[string]string) (reply turn, err error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return reply, err
	}
	msg, err := conn.Request("turnpike.api.web."+name, body, 15*time.Second)
	if err != nil {
		return reply, err
	}
	if msg.Header.Get("Nats-Service-Error-Code") != "" {
		return reply, fmt.Errorf("%s was refused: %s", name, msg.Data)
	}
	return reply, json.Unmarshal(msg.Data, &reply)
}
