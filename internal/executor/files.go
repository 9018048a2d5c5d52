package executor

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// maxPastFileBytes bounds the PDFs of earlier turns that a prompt carries again, together with the message's own PDFs
// and images. In base64, more would pass the size of request that the vendors take.
const maxPastFileBytes = 20 << 20

// ownMessage returns what a request says to the model.
func ownMessage(request turn.Request) turn.Message {
	return transcript.InlineFiles(turn.Message{
		Role: turn.User, Content: request.Message, ToolResults: request.ToolResults, Files: request.Files,
	})
}

func filesOf(messages []turn.Message) (files []turn.File) {
	for _, message := range messages {
		files = append(files, message.Files...)
	}
	return files
}

func pdfsOf(messages []turn.Message) []turn.File {
	return slices.DeleteFunc(filesOf(messages), func(file turn.File) bool { return !file.IsPDF() })
}

// withOlderPDFs puts ahead of a past the PDFs that it lacks, because it omits their turns or comes from a transcript.
func (a *attempt) withOlderPDFs(ctx context.Context, past transcript.Past) (transcript.Past, error) {
	if !a.state.Needs.Cover(lanes.NeedFiles) {
		return past, nil
	}
	all, err := a.unseenInLog(ctx, a.executor.settings.Limits.HistoryBytes)
	files := filesOf(all.Messages)
	if lacking := len(files) - len(filesOf(past.Messages)); lacking > 0 {
		older := turn.Message{Role: turn.User, Content: "(Files from earlier messages.)", Files: files[:lacking]}
		past.Messages = slices.Concat([]turn.Message{older}, past.Messages)
	}
	return past, err
}

// keepNewestPDFs leaves earlier messages as many of their PDFs as the backend can take, newest first. In place of any
// other, the model gets a note, and the caller is told.
func (a *attempt) keepNewestPDFs(messages []turn.Message) []turn.Message {
	room := 0
	// After an overflow, the same PDFs could overflow every new session as well.
	if a.provider.traits().TakesPDF && !a.overflowed() {
		room = maxPastFileBytes - imageBytes(a.request.Images)
		for _, own := range pdfsOf([]turn.Message{a.request.UserMessage()}) {
			room -= len(own.Data)
		}
	}
	messages = slices.Clone(messages)
	for index, message := range slices.Backward(messages) {
		messages[index].Files = nil
		for _, file := range message.Files {
			if room -= len(file.Data); room >= 0 && len(file.Data) > 0 {
				messages[index].Files = append(messages[index].Files, file)
				continue
			}
			messages[index].Content += fmt.Sprintf(
				"\n(the PDF %q was sent here, and cannot be shown to you)", file.Name)
			a.ignoreFiles()
		}
	}
	return messages
}

func (a *attempt) ignoreFiles() {
	if !slices.Contains(a.ignored, turn.OptionFiles) {
		a.ignored = append(a.ignored, turn.OptionFiles)
	}
}
