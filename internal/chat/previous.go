package chat

import (
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// previousTurn is a stored turn with its request.
type previousTurn struct {
	turn    turn.Turn
	request turn.Request
}

// behindPrevious returns messages behind the system messages and the answer of the request's Previous. That is all
// that it takes to go on in that turn's conversation. If more turns out to be needed, recall reads it.
func (r *run) behindPrevious(ctx context.Context, messages []Message) ([]Message, error) {
	answered, err := r.stored.answer(ctx, r.request.Previous)
	if err != nil {
		return nil, err
	}
	asked, err := r.service.Dispatcher.Request(r.stored.counting(ctx), r.request.Account, answered.ID)
	if err != nil {
		return nil, err
	}
	r.previous = &previousTurn{turn: answered, request: asked}
	if r.request.KeepsTools {
		r.base.Tools = asked.Tools
	}

	// Some SDKs send the answer's own items again.
	calls := turn.CallIDs(answered.ToolCalls)
	for len(messages) > 0 {
		first := messages[0]
		isCall := len(first.Calls) == 1 && first.Text == "" && slices.Contains(calls, first.Calls[0].ID)
		if !isCall && (first.Reference == nil || first.Reference.Turn != answered.ID) {
			break
		}
		messages = messages[1:]
	}
	_, system := SplitSystem(asked, *RecordOf(answered).Stored)
	opening := []Message{{Role: System, Text: system}, answerOf(answered)}
	if opening[1].isEmpty() {
		opening[1].Text = "(no answer)" // An empty message would be dropped, and the past with it.
	}
	if (Message{Role: turn.User, Text: asked.Message}).isReset() && answered.Model == "" {
		opening = slices.Insert(opening, 1, Message{Role: turn.User, Text: asked.Message})
	}
	return append(opening, messages...), nil
}

// SplitSystem returns the two parts of a stored request's system text: its Instructions, and its system messages.
func SplitSystem(asked turn.Request, stored Stored) (instructions, messages string) {
	at := max(0, min(stored.InstructionBytes, len(asked.System)))
	return asked.System[:at], strings.TrimPrefix(asked.System[at:], paragraph)
}

// chatDigest returns the digest of the messages before the turn's answer, unless those were in another scope.
func (p *previousTurn) chatDigest(scope digest) (_ digest, known bool) {
	if p == nil {
		return digest{}, false
	}
	record := RecordOf(p.turn)
	return record.Chat, record.Scope == scope
}

// hintFor returns the hint that leads to the turn, or the zero hint if its conversation is of no use to a request.
func (p *previousTurn) hintFor(dialogue Dialogue, base turn.Request) hint {
	if p == nil || p.request.Stateless || p.request.Agent != base.Agent || len(dialogue.past) != 1 {
		return hint{}
	}
	if last := dialogue.past[0]; last.Text != p.turn.Text || len(last.Calls) != len(p.turn.ToolCalls) {
		return hint{} // The request has added to the answer.
	}
	return hint{
		Turn: p.turn.ID, Answer: p.turn.ID, Conversation: p.turn.Conversation,
		Session: keptSession(p.turn), Model: p.request.Model, At: p.turn.CreatedAt,
		Portable: p.turn.Session != nil && p.turn.Session.Portable,
	}
}

// needsEarlierMessages reports whether wouldBeCut has to see the whole past of a request with a Previous.
func (r *run) needsEarlierMessages() bool {
	return r.previous != nil && (!r.previousHint.Session || r.previousHint.Model != r.base.Model)
}

// recall completes the dialogue's past with the messages that led to the answer of the request's Previous. Each turn's
// request names the turn before it, back to the one that brought a history or began the chat.
func (r *run) recall(ctx context.Context) error {
	if r.previous == nil {
		return nil
	}
	var newestFirst []Message
	for step := *r.previous; ; {
		messages := r.stored.messagesOf(step, step.turn.ID != r.previous.turn.ID)
		for _, next := range slices.Backward(messages) {
			if err := r.stored.keep(ctx, next); err != nil {
				return err
			}
			newestFirst = append(newestFirst, next)
		}
		before := cmp.Or(step.request.After, step.request.Fork)
		if before == "" {
			break
		}
		var err error
		if step, err = r.stored.read(ctx, before); err != nil {
			return err
		}
	}
	slices.Reverse(newestFirst)
	whole, err := NewDialogue(slices.Concat(newestFirst, r.dialogue.past, r.dialogue.fresh))
	if err != nil {
		return err
	}
	r.dialogue.past, r.previous = whole.past, nil
	return nil
}

func (s *storedReader) read(ctx context.Context, id turn.ID) (found previousTurn, err error) {
	if found.turn, err = s.service.Dispatcher.Get(s.counting(ctx), s.account, id); err == nil {
		found.request, err = s.service.Dispatcher.Request(s.counting(ctx), s.account, id)
	}
	if refusedWith(err, turn.CodeNotFound) {
		err = turn.Refuse(turn.CodeNotFound,
			"the earlier response %q has been forgotten or has expired; send the chat's messages instead", id)
	}
	return found, err
}

var imageNote = regexp.MustCompile(strings.Replace(regexp.QuoteMeta(shownImage), "%d", `(\d{1,6})`, 1))

// messagesOf undoes Dialogue.seed and Dialogue.extend: it returns the messages that a turn added to its chat.
func (s *storedReader) messagesOf(step previousTurn, withAnswer bool) (messages []Message) {
	asked := step.request
	images := s.imageURLs(asked.Images)
	moved := 0
	for _, earlier := range asked.History {
		next := Message{
			Role: earlier.Role, Calls: earlier.ToolCalls, Results: earlier.ToolResults,
			Files: plainFiles(earlier.Files),
		}
		next.Text = imageNote.ReplaceAllStringFunc(earlier.Content, func(note string) string {
			if imageNote.FindStringSubmatch(note)[1] != strconv.Itoa(moved+1) || moved == len(images) {
				return note
			}
			next.Images = append(next.Images, images[moved])
			moved++
			return ""
		})
		messages = append(messages, next)
	}
	switch {
	case step.turn.State == turn.Succeeded:
		messages = append(messages, Message{
			Role: turn.User, Text: asked.Message, Images: images[moved:], Files: plainFiles(asked.Files),
			Results: asked.ToolResults,
		})
		if withAnswer {
			messages = append(messages, answerOf(step.turn))
		}
	case step.turn.MayHaveActed():
		messages = append(messages, Message{Role: turn.User, Text: asked.Message + unfinishedWarning})
	}
	return messages
}

// imageURLs returns images as data URLs. Turns are read newest first, and a seed takes only the newest images that fit
// the limits, so the rest are left empty.
func (s *storedReader) imageURLs(images []turn.Image) []string {
	urls := make([]string, len(images))
	for index, image := range slices.Backward(images) {
		if s.images >= s.service.Limits.Images || s.imageBytes > s.service.Limits.ImageBytes {
			break
		}
		s.images++
		s.imageBytes += len(image.Data)
		urls[index] = "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
	}
	return urls
}

func plainFiles(files []turn.File) (plain []File) {
	for _, file := range files {
		plain = append(plain, File{Name: file.Name, Data: string(file.Data), Plain: true})
	}
	return plain
}
