package httpapi

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

const (
	dataURLForm = "data:image/png;base64,... URL"
	// omittedImage lets the model say that it cannot see a picture, instead of making one up.
	omittedImage = "\n(an image was shown here, and is left out because the chat has too many)"
	// unfinishedWarning stands in for the worker's own account of an unfinished turn, which a new conversation lacks.
	unfinishedWarning = "\n(Work on this began earlier, but it ended before there was a whole answer. " +
		"Any part of the work may have taken effect, so check before repeating it.)"
)

// extend gives request only what is new.
func (d dialogue) extend(request turn.Request) (turn.Request, error) {
	texts := make([]string, 0, len(d.fresh))
	for index, next := range d.fresh {
		// The worker repeats the text of an unfinished turn, but not its images.
		if index >= d.told {
			texts = append(texts, next.text)
		}
		for _, url := range next.images {
			image, err := readDataURL(url)
			if err != nil {
				return request, err
			}
			request.Images = append(request.Images, image)
		}
	}
	request.System, request.Message = d.system, strings.Join(texts, paragraph)
	return request, nil
}

// seed gives request every message. History is text, so its images go ahead of the new ones, and it points at them.
// Only the newest that fit the limits go, or a chat that had gathered more could never be edited again.
func (d dialogue) seed(request turn.Request, limits turn.Limits) (_ turn.Request, omitted int, err error) {
	if request, err = d.extend(request); err != nil {
		return request, 0, err
	}
	urls, room := d.pastImages(), limits.ImageBytes
	for _, image := range request.Images {
		room -= len(image.Data)
	}
	for omitted = len(urls); omitted > 0 && len(request.Images) < limits.Images; omitted-- {
		image, err := readDataURL(urls[omitted-1])
		if err != nil {
			return request, 0, err
		}
		if room -= len(image.Data); room < 0 {
			break
		}
		request.Images = slices.Insert(request.Images, 0, image)
	}
	position := -omitted
	for _, earlier := range d.past {
		var notes strings.Builder
		for range earlier.images {
			if position++; position > 0 {
				fmt.Fprintf(&notes, "\n(image %d of those attached to the newest message was shown here)", position)
			} else {
				notes.WriteString(omittedImage)
			}
		}
		request.History = append(request.History, turn.Message{Role: earlier.role, Content: earlier.text + notes.String()})
	}
	return request, omitted, nil
}

// withWarning returns the dialogue with unfinishedWarning behind the past and that many of the fresh messages.
func (d dialogue) withWarning(fresh int) dialogue {
	all := slices.Concat(d.past, d.fresh)
	all[len(d.past)+fresh-1].text += unfinishedWarning
	d.past, d.fresh = all[:len(d.past)], all[len(d.past):]
	return d
}

func (d dialogue) pastImages() (urls []string) {
	for _, earlier := range d.past {
		urls = append(urls, earlier.images...)
	}
	return urls
}

func readDataURL(url string) (turn.Image, error) {
	head, encoded, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ",")
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil || !strings.HasSuffix(head, ";base64") {
		return turn.Image{}, turn.Refuse(turn.CodeInvalid, "the image_url starting %.40q is not base64; send a %s", url, dataURLForm)
	}
	mimeType, _, _ := strings.Cut(head, ";")
	return turn.Image{MimeType: mimeType, Data: data}, nil
}
