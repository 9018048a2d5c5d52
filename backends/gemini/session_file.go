package gemini

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path/filepath"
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

// recorded is what the session's file tells about a turn and the protocol does not.
type recorded struct {
	// answered says that the last message is the model's. Gemini records none when it takes a reply for broken, cut
	// or blocked, though it has streamed the text and ends the turn as usual.
	answered bool
	// refused lists the calls of tools that the policy hides.
	refused []functionResponse
}

type functionResponse struct {
	ID, Name string
	Response struct{ Error string }
}

func readRecorded(gained []byte) (turn recorded) {
	for line := range bytes.Lines(gained) {
		var message struct {
			Type    string
			Content json.RawMessage
		}
		if json.Unmarshal(line, &message) != nil || message.Type != "user" && message.Type != "gemini" {
			continue
		}
		turn.answered = message.Type == "gemini"
		var parts []struct{ FunctionResponse functionResponse }
		if turn.answered || !bytes.Contains(line, []byte(`"functionResponse"`)) {
			continue
		}
		_ = json.Unmarshal(message.Content, &parts) // A part of another shape is no refusal.
		for _, part := range parts {
			if strings.HasSuffix(part.FunctionResponse.Response.Error, "not found in registry.") {
				turn.refused = append(turn.refused, part.FunctionResponse)
			}
		}
	}
	return turn
}
