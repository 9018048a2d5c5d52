package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// continueLatest points a request at the account's latest conversation, unless it names one, and fills in the choices
// that it leaves open from that conversation's last message.
func (in *invocation) continueLatest(ctx context.Context, request *turn.Request) (err error) {
	var last *turn.Request
	if request.Conversation != "" {
		last, err = in.lastMessage(ctx, request.Conversation)
	} else {
		last, err = in.latestMessage(ctx)
	}
	if err != nil {
		return err
	} else if last == nil {
		return errNothingToContinue
	}
	request.Conversation = last.Conversation
	request.Agent = cmp.Or(request.Agent, last.Agent)
	// Another agent has models of its own, and another model has no use for the old one's fallbacks.
	if request.Model == "" && strings.EqualFold(request.Agent, last.Agent) {
		request.Model = last.Model
		if request.Fallbacks == nil {
			request.Fallbacks = last.Fallbacks
		}
	}
	request.System = cmp.Or(request.System, last.System)
	request.Channel = cmp.Or(request.Channel, last.Channel)
	request.User = cmp.Or(request.User, last.User)
	in.sayf("[continuing %s]", oneLine(request.Conversation))
	return nil
}

// latestMessage returns the last message of the latest conversation that has one, or nil.
func (in *invocation) latestMessage(ctx context.Context) (*turn.Request, error) {
	const pageSize = 5
	for conversation, err := range in.link.AllConversations(ctx, turn.ConversationQuery{Limit: pageSize}) {
		if err != nil {
			return nil, err
		}
		if last, err := in.lastMessage(ctx, conversation.Name); err != nil || last != nil {
			return last, err
		}
	}
	return nil, nil
}

// lastMessage returns the request of a conversation's last message to a model, or nil. It passes over resets, changes
// of the thinking level and stateless turns, such as a frontend's request for a title.
func (in *invocation) lastMessage(ctx context.Context, conversation string) (*turn.Request, error) {
	const pageSize = 5
	for found, err := range in.link.All(ctx, turn.Query{Conversation: conversation, OmitText: true, Limit: pageSize}) {
		if err != nil {
			return nil, err
		} else if found.Model == "" {
			continue
		}
		request, err := in.link.Request(ctx, found.ID)
		if err != nil || !request.Stateless {
			request.Conversation, request.Agent = conversation, found.Agent
			return &request, err
		}
	}
	return nil, nil
}
