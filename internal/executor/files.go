package executor

import (
	"fmt"
	"slices"

	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

// maxPastFileBytes bounds the PDFs of earlier turns that a prompt carries again. With base64 and a message's own files,
// more would pass the size of request that the vendors take.
const maxPastFileBytes = 20 << 20

// ownMessage returns what a request says to the model.
func ownMessage(request turn.Request) turn.Message {
	return transcript.InlineFiles(turn.Message{
		Role: turn.User, Content: request.Message, ToolResults: request.ToolResults, Files: request.Files,
	})
}

func pdfsOf(messages []turn.Message) (pdfs []turn.File) {
	for _, message := range messages {
		for _, file := range message.Files {
			if file.IsPDF() {
				pdfs = append(pdfs, file)
			}
		}
	}
	return pdfs
}

// keepNewestPDFs leaves earlier messages as many of their PDFs as the backend can take, newest first. In place of any
// other, the model gets a note, and the caller is told.
func (a *attempt) keepNewestPDFs(messages []turn.Message) []turn.Message {
	room := 0
	if a.provider.traits().TakesPDF {
		room = maxPastFileBytes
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
			if !slices.Contains(a.ignored, turn.OptionFiles) {
				a.ignored = append(a.ignored, turn.OptionFiles)
			}
		}
	}
	return messages
}
