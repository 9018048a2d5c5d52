package driverrig

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Session stands in for the store: it keeps a conversation's session as of its last successful turn.
// A test may change its fields between turns, to see what a driver makes of a damaged session.
type Session struct {
	// Revision counts the committed turns.
	Revision uint64
	// Resume is what a new process is told, and Journal the content of the file that it is given.
	Resume  backends.Resume
	Journal []byte

	t            testing.TB
	conversation turn.ConversationID
	// system is the system prompt of the last committed turn.
	system string
}

// NewSession returns the empty session of a conversation with that name.
func NewSession(t testing.TB, name string) *Session {
	return &Session{
		t: t, conversation: turn.NewConversationID(turn.Operator, name),
		Resume: backends.Resume{File: filepath.Join(t.TempDir(), "committed")},
	}
}

// throwawaySession returns the session of a turn that stands alone. It continues resume, unless that is nil.
func throwawaySession(t testing.TB, resume *backends.Resume, setup backends.Setup) *Session {
	session := &Session{t: t, conversation: turn.NewConversationID(turn.Operator, "alone"), system: setup.System}
	if resume != nil {
		session.Revision = 1
		session.Resume = *resume
	}
	return session
}

func (s *Session) restore(setup backends.Setup) (backends.Resume, error) {
	resume := s.Resume
	resume.SystemChanged = resume.SystemChanged || s.system != setup.System
	if s.Journal == nil {
		return resume, nil
	}
	return resume, os.WriteFile(resume.File, s.Journal, 0o600)
}

// commit must be called while result.SessionFile still exists.
func (s *Session) commit(setup backends.Setup, result backends.Result) {
	s.Revision++
	s.system = setup.System
	s.Resume.ID = result.SessionID
	s.Resume.Name = filepath.Base(result.SessionFile)
	s.Resume.Carry = result.Carry
	if result.SessionFile == "" {
		return
	}
	journal, err := os.ReadFile(result.SessionFile)
	if err != nil {
		s.t.Errorf("session %q cannot be committed: %v", result.SessionID, err)
	}
	if result.SessionBytes != 0 && err == nil {
		journal = journal[:result.SessionBytes]
	}
	s.Journal = journal
}
