package transcript

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// maxClaudeLine leaves room for a message with the most images that a turn may carry.
const maxClaudeLine = 32 << 20

// ReadClaude extracts the conversation from a Claude Code session file: the latest summary, the messages that its
// boundary preserved, and the newest later ones, fitted to budget. It holds one line of the file at a time.
// With an error, which says what was unreadable, it still returns the rest.
func ReadClaude(file io.Reader, budget int) (Past, error) {
	dialogue := claudeDialogue{budget: budget}
	lines := bufio.NewReaderSize(file, 64<<10)
	var (
		line                   []byte
		readErr                error
		unreadable, firstFault int
	)
	for number := 1; readErr == nil; number++ {
		line, readErr = readLine(lines, line[:0])
		text := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		var entry claudeEntry
		if json.Unmarshal(text, &entry) == nil {
			dialogue.add(&entry)
		} else if unreadable++; unreadable == 1 {
			firstFault = number
		}
	}

	past := dialogue.past()
	switch {
	case !errors.Is(readErr, io.EOF):
		readErr = fmt.Errorf("read Claude's transcript: %w", readErr)
	case !dialogue.found:
		readErr = errors.New("the file holds no Claude Code conversation")
	case unreadable > 0:
		readErr = fmt.Errorf("skipped %d torn or oversized line(s) of Claude's transcript, first line %d", unreadable, firstFault)
	default:
		readErr = nil
	}
	return past.Fit(budget), readErr
}

// readLine appends the next line to buffer. One that is too long loses its end, and so fails to parse.
func readLine(lines *bufio.Reader, buffer []byte) ([]byte, error) {
	for {
		part, err := lines.ReadSlice('\n')
		buffer = append(buffer, part[:min(len(part), maxClaudeLine-len(buffer))]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return buffer, err
		}
	}
}

// claudeDialogue is the latest summary and a window on the newest messages.
type claudeDialogue struct {
	budget  int
	found   bool
	summary string
	// early is a summary record, which older versions write before its boundary.
	early    string
	window   []claudeSpeech
	size     int
	overflow bool
	// covered counts the oldest messages of the window that lie before the latest boundary.
	covered   int
	preserved map[string]bool
}

type claudeSpeech struct {
	turn.Message
	uuid string
}

func (d *claudeDialogue) add(entry *claudeEntry) {
	switch {
	case entry.Sidechain:
	case entry.Type == "summary" && d.preserved != nil:
		d.summarize(entry.Summary)
	case entry.Type == "summary":
		d.early = entry.Summary
	case entry.Type == "system" && entry.Subtype == "compact_boundary":
		d.markBoundary(entry)
	case entry.Type == "user" && entry.CompactSummary:
		d.summarize(entry.Message.Content.text())
	default:
		if message := entry.speech(); message.Content != "" {
			d.push(claudeSpeech{Message: message, uuid: entry.UUID})
		}
	}
}

// markBoundary drops nothing until a summary stands for it, since a torn file may end right here.
func (d *claudeDialogue) markBoundary(entry *claudeEntry) {
	d.covered, d.preserved = len(d.window), map[string]bool{}
	for _, uuid := range entry.CompactMetadata.PreservedMessages.UUIDs {
		d.preserved[uuid] = true
	}
	summary := d.early
	if own := entry.Content.text(); summary == "" && own != "Conversation compacted" {
		summary = own
	}
	d.early = ""
	d.summarize(summary)
}

func (d *claudeDialogue) summarize(summary string) {
	if summary == "" {
		return
	}
	d.found, d.summary = true, summary
	var kept []claudeSpeech
	for index, speech := range d.window {
		if index >= d.covered || d.preserved[speech.uuid] {
			kept = append(kept, speech)
			continue
		}
		d.size -= cost(speech.Message)
		d.overflow = false
	}
	d.window, d.covered, d.preserved = kept, 0, nil
}

func (d *claudeDialogue) push(speech claudeSpeech) {
	speech.Content = abridge(speech.Content, d.budget)
	d.found = true
	d.window = append(d.window, speech)
	d.size += cost(speech.Message)
	for len(d.window) > 1 && d.size-cost(d.window[0].Message) > d.budget {
		d.size -= cost(d.window[0].Message)
		d.window[0] = claudeSpeech{}
		d.window, d.covered, d.overflow = d.window[1:], max(d.covered-1, 0), true
	}
}

// past joins the lines of each answer, since Claude writes one for every block.
func (d *claudeDialogue) past() Past {
	past := Past{Summary: d.summary, Omitted: d.overflow}
	for rest := d.window; len(rest) > 0; {
		role := rest[0].Role
		end := slices.IndexFunc(rest, func(speech claudeSpeech) bool { return speech.Role != role })
		if end < 0 {
			end = len(rest)
		}
		texts := make([]string, end)
		for index := range texts {
			texts[index] = rest[index].Content
		}
		past.Messages = append(past.Messages, turn.Message{Role: role, Content: strings.Join(texts, "\n")})
		rest = rest[end:]
	}
	return past
}
