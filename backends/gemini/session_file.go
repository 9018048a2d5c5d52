package gemini

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

// shortID is how much of a session's id is in its file's name.
const shortID = 8

// placeSession puts the session's file where Gemini looks. A new session gets a file too, and is loaded like any
// other, because session/new would apply the settings that it finds in the workspace.
func (s *session) placeSession(resume *backends.Resume, dir string) (err error) {
	if resume != nil {
		s.id = resume.ID
		s.journal, err = clihome.Restore(*resume, dir, func(id string) string { return `session-[0-9T-]+-` + id[:shortID] + `\.jsonl` })
		return err
	}
	s.id = uuid.NewString()
	now := time.Now().UTC()
	records := []table{{"sessionId": s.id, "projectHash": sha256Hex(s.workingDir), "startTime": now, "lastUpdated": now, "kind": "main"}}
	if s.workingDir != s.home.Empty {
		// Under this id, the message takes the place of Gemini's own opening one, which quotes the workspace's GEMINI.md.
		records = append(records, table{
			"id": sha256Hex("environment-context")[:32], "timestamp": now, "type": "user",
			"content": []table{{"text": "<environment_context>Tools run in the workspace, and take paths relative to it.</environment_context>"}},
		})
	}
	var lines bytes.Buffer
	for _, record := range records {
		if err := json.NewEncoder(&lines).Encode(record); err != nil {
			return clihome.Unprepared(err)
		}
	}
	s.journal = &clihome.Journal{Path: filepath.Join(dir, "session-"+now.Format("2006-01-02T15-04-")+s.id[:shortID]+".jsonl")}
	if err := clihome.Write(s.journal.Path, lines.Bytes()); err != nil {
		return err
	}
	_, err = s.journal.Gained()
	return clihome.Unprepared(err)
}

func sha256Hex(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// recorded is what the session's file gained in a turn.
type recorded struct {
	// lastMessage is the model's message at the end, if ended is set.
	lastMessage string
	ended       bool
	// results holds the ids of the tool calls whose results are in it.
	results []string
	// refused lists the calls of tools that the policy hides, which Gemini answers without an update.
	refused []functionResponse
}

type functionResponse struct {
	ID, Name string
	Response struct{ Error string }
}

func readRecorded(gained []byte) (turn recorded) {
	answered := false
	for line := range bytes.Lines(gained) {
		var record struct {
			Type      string
			Content   json.RawMessage
			ToolCalls []struct{}
		}
		if json.Unmarshal(line, &record) != nil {
			return recorded{refused: turn.refused}
		}
		if record.Type == "" {
			// Gemini follows each message with a record of the time, and has then finished writing.
			turn.ended = answered
			continue
		}
		answered, turn.ended = record.Type == "gemini" && len(record.ToolCalls) == 0, false
		turn.lastMessage = ""
		var parts []struct {
			Text             string
			FunctionResponse functionResponse
		}
		if json.Unmarshal(record.Content, &turn.lastMessage) != nil {
			_ = json.Unmarshal(record.Content, &parts) // A part of another shape is neither text nor a result.
		}
		for _, part := range parts {
			turn.lastMessage += part.Text
			result := part.FunctionResponse
			if result.ID != "" {
				turn.results = append(turn.results, result.ID)
			}
			if result.Response.Error == `Tool "`+result.Name+`" not found in registry.` {
				turn.refused = append(turn.refused, result)
			}
		}
	}
	return turn
}

// endsWith reports whether the file holds a turn's end: the result of its last tool call, if any, and its last message.
// Gemini stops writing for good when the disk is full, so a file with the end has the whole turn.
func (r recorded) endsWith(lastTool, lastMessage string) bool {
	return r.ended && (lastTool == "" || slices.Contains(r.results, lastTool)) &&
		visibleText(r.lastMessage) == visibleText(lastMessage)
}

var (
	zeroWidth   = regexp.MustCompile(`[\x{200b}-\x{200f}\x{feff}]`)
	htmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)
)

// visibleText leaves out of a message what Gemini does when it records one.
func visibleText(text string) string {
	return strings.TrimSpace(htmlComment.ReplaceAllString(zeroWidth.ReplaceAllString(text, ""), ""))
}
