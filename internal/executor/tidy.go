package executor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	tidyEvery = 10 * time.Minute
	// copyLife is how long an unused copy of a session is kept. The store has the original.
	copyLife = 72 * time.Hour
)

// Forget implements lanes.Runner.
func (r *executor) Forget(conversation turn.ConversationID) {
	r.pool.Drop(conversation)
	r.recent.drop(conversation)
	if err := os.RemoveAll(r.copiesOf(conversation)); err != nil {
		r.log.Warn().Err(err).Str("conversation", string(conversation)).Msg("could not remove a conversation's files")
	}
}

// keepTidy removes the copies of sessions that were forgotten while this worker was away, were replaced, or lie unused.
func (r *executor) keepTidy() {
	for {
		folders, _ := os.ReadDir(filepath.Join(r.settings.DataDir, sessionsFolder)) // Absent until there is a copy.
		for _, folder := range folders {
			conversation := turn.ConversationID(folder.Name())
			if conversation.Check() != nil {
				continue
			}
			if err := r.tidy(conversation); err != nil {
				r.log.Debug().Err(err).Msg("tidying is put off")
				break
			}
		}
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(tidyEvery):
		}
	}
}

func (r *executor) tidy(conversation turn.ConversationID) error {
	folder := r.copiesOf(conversation)
	copies, _ := os.ReadDir(folder) // Another worker on this host may have removed it.
	memory, err := r.store.Conversation(r.ctx, conversation)
	if errors.Is(err, lanes.ErrNewer) {
		return nil
	} else if err != nil {
		return err
	}
	kept := 0
	for _, file := range copies {
		bound := slices.ContainsFunc(memory.Bindings, func(binding lanes.Binding) bool { return copyName(binding) == file.Name() })
		info, err := file.Info()
		if err == nil && bound && time.Since(info.ModTime()) < copyLife || os.Remove(filepath.Join(folder, file.Name())) != nil {
			kept++
		}
	}
	if kept == 0 && len(copies) > 0 {
		_ = os.Remove(folder) // Not if a turn has just put a new copy there.
	}
	return nil
}
