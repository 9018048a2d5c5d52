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
	// The messages share this slice, which is filled in once it is known how many of the images they have.
	images, moved := make([]string, len(asked.Images)), 0
	for _, earlier := range asked.History {
		next := Message{
			Role: earlier.Role, Calls: earlier.ToolCalls, Results: earlier.ToolResults,
			Files: plainFiles(earlier.Files),
		}
		first := moved
		next.Text = imageNote.ReplaceAllStringFunc(earlier.Content, func(note string) string {
			if imageNote.FindStringSubmatch(note)[1] != strconv.Itoa(moved+1) || moved == len(images) {
				return note
			}
			moved++
			return ""
		})
		next.Images = images[first:moved:moved]
		messages = append(messages, next)
	}
	switch {
	case step.turn.State == turn.Succeeded:
		messages = append(messages, Message{
			Role: turn.User, Text: asked.Message, Images: images[moved:], Files: plainFiles(asked.Files),
			Results: asked.ToolResults,
		})
		moved = len(images)
		if withAnswer {
			messages = append(messages, answerOf(step.turn))
		}
	case step.turn.MayHaveActed():
		messages = append(messages, Message{Role: turn.User, Text: asked.Message + unfinishedWarning})
	}
	s.fillURLs(images, asked.Images[:moved])
	return messages
}

// fillURLs writes images as data URLs. Turns are read newest first, and a seed takes only the newest images that fit
// the limits, so the rest are left empty.
func (s *storedReader) fillURLs(urls []string, images []turn.Image) {
	for index, image := range slices.Backward(images) {
		if s.images >= s.service.Limits.Images || s.imageBytes > s.service.Limits.ImageBytes {
			break
		}
		s.images++
		s.imageBytes += len(image.Data)
		urls[index] = "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
	}
}

func plainFiles(files []turn.File) (plain []File) {
	for _, file := range files {
		plain = append(plain, File{Name: file.Name, MimeType: file.MimeType, Data: string(file.Data), Plain: true})
	}
	return plain
}
