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

	"github.com/turnpike/turnpike/backends/clihome"
)

// shortID is how much of a session's id is in its file's name.
const shortID = 8

// placeSession puts the session's file where Gemini looks. A new session gets a file too, and is loaded like any
// other, because session/new would apply the settings that it finds in the workspace.
func (s *session) placeSession(dir string) (err error) {
	resume := s.plan.Launch.Resume
	if resume == nil {
		return s.createSession(dir)
	}
	s.id = resume.ID
	fileName := func(id string) string { return `session-[0-9T-]+-` + id[:shortID] + `\.jsonl` }
	s.journal, err = clihome.Restore(*resume, dir, fileName)
	return err
}

// toolsIntroduction opens a session in which the model has tools.
const toolsIntroduction = "<environment_context>Tools run in the workspace, and take paths relative to it." +
	"</environment_context>"

// createSession writes the file of a session that has had no turn.
func (s *session) createSession(dir string) error {
	s.id = uuid.NewString()
	now := time.Now().UTC()
	records := []table{{
		"sessionId": s.id, "projectHash": sha256Hex(s.plan.WorkingDir),
		"startTime": now, "lastUpdated": now, "kind": "main",
	}}
	if s.plan.WorkingDir != s.plan.Home.Empty {
		// Gemini's own opening message quotes the workspace's GEMINI.md. A message with the same id takes its place.
		records = append(records, table{
			"id": sha256Hex("environment-context")[:32], "timestamp": now, "type": "user",
			"content": []table{{"text": toolsIntroduction}},
		})
	}
	var lines bytes.Buffer
	for _, record := range records {
		if err := json.NewEncoder(&lines).Encode(record); err != nil {
			return clihome.Unprepared(err)
		}
	}
	name := "session-" + now.Format("2006-01-02T15-04-") + s.id[:shortID] + ".jsonl"
	s.journal = &clihome.Journal{Path: filepath.Join(dir, name)}
	if err := clihome.Write(s.journal.Path, lines.Bytes()); err != nil {
		return err
	}
	_, err := s.journal.Gained() // These records are not part of the first turn.
	return clihome.Unprepared(err)
}

func sha256Hex(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// recorded is what the session's file gained in a turn.
type recorded struct {
	// lastMessage is the text of the last message.
	lastMessage string
	// ended says that the last message is an answer of the model's, and that Gemini has finished writing it.
	ended bool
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
		if err := json.Unmarshal(line, &record); err != nil {
			return recorded{refused: turn.refused}
		}
		if record.Type == "" {
			// Gemini follows each message with a record of the time, and has then finished writing.
			turn.ended = answered
			continue
		}
		answered = record.Type == "gemini" && len(record.ToolCalls) == 0
		turn.ended = false
		turn.lastMessage = ""
		var parts []struct {
			Text             string
			FunctionResponse functionResponse
		}
		if err := json.Unmarshal(record.Content, &turn.lastMessage); err != nil {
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

// visibleText removes from a message the parts that Gemini leaves out when it records one.
func visibleText(text string) string {
	return strings.TrimSpace(htmlComment.ReplaceAllString(zeroWidth.ReplaceAllString(text, ""), ""))
}
