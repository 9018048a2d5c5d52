package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

const chatHelp = `/model [P/M]      Change the model, or list the usable ones.
/new              Start blank.
/think LEVEL      Set how hard the model reasons: off, minimal, low, adaptive, medium, high, xhigh or max.
/compact [TEXT]   Summarize the session so far, on a CLI that can.
/exit             End the chat, as Ctrl-D does.
Alt-Enter breaks a line, and the up arrow brings back earlier messages.`

// handle acts on what was typed, and returns io.EOF if that ends the chat. Only the commands that concern the terminal
// are carried out here. The others are turns, as they are for every frontend.
func (c *chat) handle(ctx context.Context, message string) error {
	if c.keys != nil {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
	}
	word, rest := turn.FirstWord(strings.TrimSpace(message))
	switch word = strings.ToLower(word); {
	case word == "":
		return nil
	case (word == "/exit" || word == "/quit") && rest == "":
		return io.EOF
	case word == "/help" && rest == "":
		c.in.sayf("%s", chatHelp)
		return nil
	case word == "/model":
		return c.chooseModel(ctx, rest)
	case isCommand(message):
		return c.sendCommand(ctx, message)
	default:
		request := c.next
		request.Message = message
		return c.send(ctx, request)
	}
}

// isCommand reports whether a message is a command and nothing else, which "/think LEVEL text" is not.
func isCommand(message string) bool {
	command, rest := turn.ParseCommand(message)
	_, text := turn.FirstWord(rest)
	return command != "" && (command != turn.CommandThink || text == "")
}

func (c *chat) sendCommand(ctx context.Context, message string) error {
	if c.next.Fork != "" {
		return program.Usagef("the fork begins with its first message; send one before this command")
	}
	request := c.next
	request.Message, request.Images, request.Files = message, nil, nil // With those it would be only text.
	if err := c.send(ctx, request); err != nil {
		return err
	}
	if command, _ := turn.ParseCommand(message); command == turn.CommandThink {
		c.next.Think = "" // The level of --thinking would override the conversation's.
	}
	return nil
}

func (c *chat) chooseModel(ctx context.Context, name string) error {
	catalog, err := c.in.catalog(ctx)
	if err != nil {
		return err
	}
	if name == "" {
		current := cmp.Or(c.next.Model, catalog.Default, "not chosen")
		if c.next.Model == "" && c.next.Agent != "" {
			current = "that of the agent " + c.next.Agent
		}
		c.in.sayf("The model is %s. %s", oneLine(current), describeUsable(catalog))
		return nil
	}
	index := slices.IndexFunc(catalog.Models, func(model turn.Model) bool {
		return strings.EqualFold(model.Ref, name) || strings.EqualFold(model.Alias, name)
	})
	note := ""
	switch {
	case index >= 0 && catalog.Models[index].State != turn.ModelReady:
		note = "; its state is " + string(catalog.Models[index].State)
	case index >= 0:
	case strings.Contains(name, "/") && len(strings.Fields(name)) == 1:
		note = "; it is not listed, so the next message will show whether it runs" // A provider has more than it lists.
	default:
		return program.Usagef("%.80q is neither provider/model nor an alias. %s", name, describeUsable(catalog))
	}
	c.next.Model = name
	c.in.sayf("[model: %s%s]", oneLine(name), note)
	return nil
}
