package executor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	tidyEvery = 10 * time.Minute
	// copyLife is how long an unused copy of a session is kept. The store has the original.
	copyLife = 72 * time.Hour
)

// Forget implements claimer.Executor.
func (e *executor) Forget(conversation turn.ConversationID) {
	e.pool.Drop(conversation)
	e.historyCache.drop(conversation)
	if err := os.RemoveAll(e.copiesFolder(conversation)); err != nil {
		e.log.Warn().Err(err).Str("conversation", string(conversation)).
			Msg("could not remove a conversation's files")
	}
}

// keepTidy removes the copies of sessions that were replaced, lie unused, or were forgotten while the worker was away.
func (e *executor) keepTidy() {
	for {
		folders, _ := os.ReadDir(filepath.Join(e.settings.DataDir, sessionsFolder)) // Absent until there is a copy.
		for _, folder := range folders {
			conversation := turn.ConversationID(folder.Name())
			if conversation.Check() != nil {
				continue
			}
			if err := e.tidy(conversation); err != nil {
				e.log.Debug().Err(err).Msg("tidying is put off")
				break
			}
		}
		if !retry.Sleep(e.ctx, tidyEvery) {
			return
		}
	}
}

func (e *executor) tidy(conversation turn.ConversationID) error {
	folder := e.copiesFolder(conversation)
	copies, _ := os.ReadDir(folder) // Another worker on this host may have removed it.
	state, err := e.store.Conversation(e.ctx, conversation)
	if errors.Is(err, lanes.ErrNewer) {
		return nil
	} else if err != nil {
		return err
	}
	kept := 0
	for _, file := range copies {
		bound := slices.ContainsFunc(state.Bindings, func(b lanes.Binding) bool { return copyName(b) == file.Name() })
		info, err := file.Info()
		// A fork's first turn restores a session before its conversation has any stored state.
		starting := err == nil && state.Revision == 0 && time.Since(info.ModTime()) < time.Minute
		if starting || err == nil && bound && time.Since(info.ModTime()) < copyLife {
			kept++
		} else if err := os.Remove(filepath.Join(folder, file.Name())); err != nil {
			kept++
		}
	}
	if kept == 0 && len(copies) > 0 {
		_ = os.Remove(folder) // This fails, rightly, if a turn has just put a new copy there.
	}
	return nil
}
