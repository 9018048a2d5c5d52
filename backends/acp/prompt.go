package acp

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// Block is one part of a prompt.
type Block struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	MimeType string `json:"mimeType,omitempty"`
	Data     []byte `json:"data,omitempty"`
}

// TextBlock returns a block of text.
func TextBlock(text string) Block { return Block{Type: "text", Text: text} }

// ImageBlock returns a block with a file's bytes.
func ImageBlock(mimeType string, data []byte) Block {
	return Block{Type: "image", MimeType: mimeType, Data: data}
}

// WordJoiner keeps a message from starting like a command. It is invisible, and unlike a space it is not trimmed away.
const WordJoiner = "\u2060"

// likeCommand matches a message that some agent would take for a command of its own.
var likeCommand = lazyregexp.New(`^[\s\v\p{Z}\x{feff}]*[/$!?]`)

// blocksOf returns a prompt as blocks that reach the model as they are.
func blocksOf(prompt backends.Prompt) (blocks []Block) {
	switch {
	case likeCommand().MatchString(prompt.Text):
		blocks = append(blocks, TextBlock(WordJoiner+prompt.Text))
	case prompt.Text != "":
		blocks = append(blocks, TextBlock(prompt.Text))
	}
	for _, image := range prompt.Images {
		blocks = append(blocks, ImageBlock(image.MimeType, image.Data))
	}
	return blocks
}

// Ending is the agent's response to a prompt.
type Ending struct {
	StopReason string
	Usage      Usage
	Meta       Meta `json:"_meta"`
}

type promptParams struct {
	SessionID string  `json:"sessionId"`
	Prompt    []Block `json:"prompt,omitempty"`
}

// Prompt sends a prompt, and then is Follow.
func (c *Client) Prompt(ctx context.Context, blocks []Block, answer *Answer) (Ending, error) {
	var err error
	c.prompt, err = c.conn.Send(ctx, "session/prompt", promptParams{SessionID: c.SessionID, Prompt: blocks})
	if err != nil {
		return Ending{}, err
	}
	return c.Follow(ctx, answer)
}

// Follow feeds the answer until the prompt ends. When ctx ends, it lets the agent end the turn itself, and returns the
// context's cause. After an error of Dialect.Intercept the prompt is still open, and may be followed again.
func (c *Client) Follow(ctx context.Context, answer *Answer) (Ending, error) {
	var ending Ending
	err := c.conn.Await(ctx, c.prompt, &ending, func(message jsonrpc.Message) (any, error) {
		return answer.Feed(ctx, message, c.conn)
	})
	unanswered := answer.withdrawQuestions()
	if ctx.Err() == nil {
		c.refuse(ctx, unanswered)
		return ending, err
	}
	ended := err == nil || IsRefusal(err)
	if !ended {
		grace, cancel := jsonrpc.Grace(ctx)
		defer cancel()
		// A tool may start meanwhile. If the agent does not end the turn, closing the process will.
		ending, err = c.Cancel(grace, unanswered, func(message jsonrpc.Message) (any, error) {
			return answer.Feed(ctx, message, c.conn)
		})
		ended = err == nil || IsRefusal(err)
	}
	answer.End(ending, ended)
	return Ending{}, context.Cause(ctx)
}

// Cancel ends the open prompt, and refuses the questions, both those given and any that follow. handle sees every other
// line until the prompt's response.
func (c *Client) Cancel(ctx context.Context, questions []Question, handle jsonrpc.Handler) (Ending, error) {
	// This comes first, or the agent would go on with its next call.
	if err := c.conn.Notify(ctx, "session/cancel", promptParams{SessionID: c.SessionID}); err != nil {
		return Ending{}, err
	}
	c.refuse(ctx, questions)
	var ending Ending
	err := c.conn.Await(ctx, c.prompt, &ending, func(message jsonrpc.Message) (any, error) {
		if message.Method == methodPermission {
			return cancelled, nil
		}
		return handle(message)
	})
	return ending, err
}

func (c *Client) refuse(ctx context.Context, questions []Question) {
	for _, question := range questions {
		c.conn.Reply(ctx, question.id, cancelled)
	}
}

// Allow answers a question that Dialect.Intercept has taken.
func (c *Client) Allow(ctx context.Context, question Question) {
	c.conn.Reply(ctx, question.id, question.reply(allowOnce))
}

// IsRefusal reports whether an error is the agent's own response to a request.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*jsonrpc.Error](err)
	return refused
}
