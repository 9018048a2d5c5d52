package transcript

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// maxClaudeLine is the longest line that is read. A message with the most images that a turn may carry fits in it.
const maxClaudeLine = 32 << 20

// ReadClaude extracts the conversation from a Claude Code session file, and fits it to budget characters. If Claude has
// compacted the session, that is the latest summary, the messages that the compaction preserved, and those that came
// later. It holds one line of the file at a time.
//
// With an error, which says what was unreadable, it still returns what it could read.
func ReadClaude(file io.Reader, budget int) (Past, error) {
	dialogue := claudeDialogue{budget: budget, openCalls: map[string]bool{}}
	lines := bufio.NewReaderSize(file, 64<<10)
	var (
		line                        []byte
		readErr                     error
		unreadable, firstUnreadable int
	)
	for number := 1; readErr == nil; number++ {
		line, readErr = readLine(lines, line[:0])
		text := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		var entry claudeEntry
		if err := turn.Unmarshal(text, &entry); err == nil {
			dialogue.add(&entry)
		} else {
			unreadable++
			firstUnreadable = cmp.Or(firstUnreadable, number)
		}
	}

	past := dialogue.past()
	switch {
	case !errors.Is(readErr, io.EOF):
		readErr = fmt.Errorf("read Claude's transcript: %w", readErr)
	case !dialogue.found:
		readErr = errors.New("the file holds no Claude Code conversation")
	case unreadable > 0:
		readErr = fmt.Errorf("skipped %d torn or oversized line(s) of Claude's transcript, first line %d",
			unreadable, firstUnreadable)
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

// claudeDialogue collects a conversation as its file is read: the latest summary, and a window of the newest messages.
//
// When Claude compacts a session, it writes a boundary record, and a summary of the messages before that boundary.
type claudeDialogue struct {
	budget int
	// found says that the file had at least one message or summary.
	found   bool
	summary string
	// pendingSummary holds a summary until its boundary is read. Older versions of Claude write them in that order.
	pendingSummary string
	// openCalls holds the ids of the calls of a caller's functions whose results have not been read.
	openCalls map[string]bool

	window []claudeMessage
	// size is the cost of the messages in the window.
	size int
	// dropped says that messages left the window to keep it within the budget, and that no summary covers them.
	dropped bool

	// beforeBoundary counts the oldest messages of the window, which lie before a boundary that has no summary yet.
	beforeBoundary int
	// preserved holds the ids of the messages that such a boundary keeps. It is nil if there is no such boundary.
	preserved map[string]bool
}

type claudeMessage struct {
	message turn.Message
	uuid    string
}

func (d *claudeDialogue) add(entry *claudeEntry) {
	switch {
	case entry.Sidechain: // A sub-agent's messages are not part of the conversation.
	case entry.Type == "summary" && d.preserved != nil:
		d.summarize(entry.Summary)
	case entry.Type == "summary":
		d.pendingSummary = entry.Summary
	case entry.Type == "system" && entry.Subtype == "compact_boundary":
		d.markBoundary(entry)
	case entry.Type == "user" && entry.CompactSummary:
		d.summarize(entry.Message.Content.text())
	default:
		message := entry.message(d.openCalls)
		if message.Content != "" || len(message.ToolCalls)+len(message.ToolResults) > 0 {
			d.push(claudeMessage{message: message, uuid: entry.UUID})
		}
	}
}

// markBoundary notes where Claude compacted the session. It drops no message until there is a summary to replace it,
// since the file may have been cut off right after the boundary.
func (d *claudeDialogue) markBoundary(entry *claudeEntry) {
	d.beforeBoundary = len(d.window)
	d.preserved = map[string]bool{}
	for _, uuid := range entry.CompactMetadata.PreservedMessages.UUIDs {
		d.preserved[uuid] = true
	}
	summary := d.pendingSummary
	own := entry.Content.text()
	if summary == "" && own != "Conversation compacted" {
		summary = own
	}
	d.pendingSummary = ""
	d.summarize(summary)
}

// summarize replaces the messages before the latest boundary, other than the preserved ones, with a summary.
func (d *claudeDialogue) summarize(summary string) {
	if summary == "" {
		return
	}
	d.found = true
	d.summary = summary
	var kept []claudeMessage
	for index, item := range d.window {
		if index >= d.beforeBoundary || d.preserved[item.uuid] {
			kept = append(kept, item)
			continue
		}
		d.size -= Cost(item.message)
		d.dropped = false
	}
	d.window = kept
	d.beforeBoundary = 0
	d.preserved = nil
}

// push adds a message to the window, and drops the oldest for as long as the others alone exceed the budget.
func (d *claudeDialogue) push(item claudeMessage) {
	if Cost(item.message) > d.budget {
		item.message = turn.Message{Role: item.message.Role, Content: abridge(Text(item.message), d.budget)}
	}
	d.found = true
	d.window = append(d.window, item)
	d.size += Cost(item.message)
	for len(d.window) > 1 && d.size-Cost(d.window[0].message) > d.budget {
		d.size -= Cost(d.window[0].message)
		d.window[0] = claudeMessage{} // Lets the garbage collector free its text.
		d.window = d.window[1:]
		d.beforeBoundary = max(d.beforeBoundary-1, 0)
		d.dropped = true
	}
}

// past returns what was collected. It joins adjacent messages of one role, since Claude writes a line for every block
// of an answer.
func (d *claudeDialogue) past() Past {
	past := Past{Summary: d.summary, Omitted: d.dropped}
	for rest := d.window; len(rest) > 0; {
		role := rest[0].message.Role
		end := slices.IndexFunc(rest, func(item claudeMessage) bool { return item.message.Role != role })
		if end < 0 {
			end = len(rest)
		}
		joined := turn.Message{Role: role}
		var texts []string
		for _, item := range rest[:end] {
			if item.message.Content != "" {
				texts = append(texts, item.message.Content)
			}
			joined.ToolCalls = append(joined.ToolCalls, item.message.ToolCalls...)
			joined.ToolResults = append(joined.ToolResults, item.message.ToolResults...)
		}
		joined.Content = strings.Join(texts, "\n")
		past.Messages = append(past.Messages, joined)
		rest = rest[end:]
	}
	return past
}
