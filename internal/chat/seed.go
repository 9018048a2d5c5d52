package chat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const (
	// shownImage says where an earlier image was, in a history that cannot hold it.
	shownImage = "\n(image %d of those attached to the newest message was shown here)"
	// omittedImage lets the model say that it cannot see a picture, instead of making one up.
	omittedImage = "\n(an image was shown here, and is left out because the chat has too many)"
	// unfinishedWarning stands in for the worker's own account of an unfinished turn, which a new conversation lacks.
	unfinishedWarning = "\n(Work on this began earlier, but it ended before there was a whole answer. " +
		"Any part of the work may have taken effect, so check before repeating it.)"
)

// extend returns request with only the messages that its conversation lacks.
func (d Dialogue) extend(request turn.Request) (_ turn.Request, err error) {
	texts := make([]string, 0, len(d.fresh))
	for index, next := range d.fresh {
		// The worker repeats the text of an unfinished turn, and nothing else of it.
		if index >= d.told && next.Text != "" {
			texts = append(texts, next.Text)
		}
		for _, url := range next.Images {
			image, err := decodeImage(url)
			if err != nil {
				return request, err
			}
			request.Images = append(request.Images, image)
		}
		if request.Files, err = next.decodeFiles(request.Files); err != nil {
			return request, err
		}
		request.ToolResults = append(request.ToolResults, next.Results...)
	}
	request.System, request.Message = d.system, strings.Join(texts, paragraph)
	return request, nil
}

// seed returns request with all the messages, for a new conversation, and how many earlier images it leaves out.
//
// A history holds no images. So the earlier images are attached to the new message, ahead of its own, and a note in
// the history says where each was shown. Only the newest that fit the limits are attached; otherwise a chat that had
// gathered more could never be edited again.
func (d Dialogue) seed(request turn.Request, limits turn.Limits) (_ turn.Request, omitted int, err error) {
	if request, err = d.extend(request); err != nil {
		return request, 0, err
	}
	urls := d.pastImages()
	bytesLeft := limits.ImageBytes
	for _, image := range request.Images {
		bytesLeft -= len(image.Data)
	}
	for omitted = len(urls); omitted > 0 && len(request.Images) < limits.Images; omitted-- {
		image, err := decodeImage(urls[omitted-1])
		if err != nil {
			return request, 0, err
		}
		bytesLeft -= len(image.Data)
		if bytesLeft < 0 {
			break
		}
		request.Images = slices.Insert(request.Images, 0, image)
	}
	request.History, err = d.history(omitted)
	return request, omitted, err
}

// history returns the past, with a note for each image. The first omitted images are not attached.
func (d Dialogue) history(omitted int) (history []turn.Message, _ error) {
	position := -omitted
	for _, earlier := range d.past {
		var notes strings.Builder
		for range earlier.Images {
			position++
			if position > 0 {
				fmt.Fprintf(&notes, shownImage, position)
			} else {
				notes.WriteString(omittedImage)
			}
		}
		files, err := earlier.decodeFiles(nil)
		if err != nil {
			return nil, err
		}
		history = append(history, turn.Message{
			Role: earlier.Role, Content: earlier.Text + notes.String(),
			ToolCalls: earlier.Calls, ToolResults: earlier.Results, Files: files,
		})
	}
	return history, nil
}

// withWarnings returns the dialogue with unfinishedWarning added to the last message before each point in it. A point
// is given as the number of fresh messages before it.
func (d Dialogue) withWarnings(points []int) Dialogue {
	if len(points) == 0 {
		return d
	}
	all := slices.Concat(d.past, d.fresh)
	for _, fresh := range points {
		all[len(d.past)+fresh-1].Text += unfinishedWarning
	}
	d.past, d.fresh = all[:len(d.past)], all[len(d.past):]
	return d
}

func (d Dialogue) pastImages() (urls []string) {
	for _, earlier := range d.past {
		urls = append(urls, earlier.Images...)
	}
	return urls
}
