package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/turn"
)

type conversationsCommand struct {
	Prefix      string `placeholder:"TEXT" help:"Only conversations whose name starts with this."`
	AllAccounts bool   `help:"List every account's conversations. Operator only."`
	Limit       uint32 `default:"50" placeholder:"50" help:"The most conversations to list; 0 lists all."`
}

func (c conversationsCommand) Run(in *invocation) error {
	ctx, err := in.openToRead()
	if errors.Is(err, app.ErrNoStore) {
		in.sayf("No conversations: %v.", err)
		return nil
	} else if err != nil {
		return err
	}
	query := turn.ConversationQuery{Prefix: c.Prefix, Limit: pageSize(c.Limit)}
	if c.AllAccounts {
		query.Account = turn.EveryAccount
	}
	heading := []string{"ACCOUNT", "TURNS", "IDLE", "CONVERSATION"}
	rows := func(found turn.Conversation) [][]string {
		return [][]string{{found.Account, strconv.Itoa(found.Turns), span(time.Since(found.LastActiveAt)), found.Name}}
	}
	return printListing(in, "conversations", in.link.AllConversations(ctx, query), c.Limit, heading, rows)
}
