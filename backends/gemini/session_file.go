package gemini

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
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
	lines, err := encodeRecords(records...)
	if err != nil {
		return clihome.Unprepared(err)
	}
	name := "session-" + now.Format("2006-01-02T15-04-") + s.id[:shortID] + ".jsonl"
	s.journal = &clihome.Journal{Path: filepath.Join(dir, name)}
	if err := clihome.Write(s.journal.Path, lines); err != nil {
		return err
	}
	_, err = s.journal.Gained() // These records are not part of the first turn.
	return clihome.Unprepared(err)
}

func sha256Hex(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
