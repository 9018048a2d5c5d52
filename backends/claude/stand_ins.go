package claude

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/turnpike/turnpike/backends/claude/streamjson"
)

// standIn is a line of the portable copy that Claude has printed but not yet written. In the middle of a turn Claude
// writes its file only every 100 ms, and a run that ends at calls does not wait for that.
type standIn struct {
	streamjson.Entry
	Parent    *string `json:"parentUuid"`
	SessionID string  `json:"sessionId"`
	Timestamp string  `json:"timestamp"`
	Sidechain bool    `json:"isSidechain"`
	// Source marks a prompt, whose text is then not taken for Claude's own.
	Source string `json:"promptSource,omitempty"`
}

// await copies what the source has gained, until it has the entry with this uuid. With no uuid it does not wait, and
// the source need not exist yet.
func (p *portableCopy) await(ctx context.Context, sourcePath, copyPath, uuid string) error {
	const interval, patience = 5 * time.Millisecond, 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := p.catchUp(sourcePath, copyPath)
		if errors.Is(err, fs.ErrNotExist) && p.sourceInfo == nil {
			err = nil
		}
		if err != nil || uuid == "" || p.entries[uuid] {
			return err
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return errHole
		}
	}
}

// addStandIns appends the entries of a dialogue that come after the last one that the copy has.
func (p *portableCopy) addStandIns(copyPath, sessionID string, dialogue []streamjson.Entry) error {
	if p.entries == nil {
		p.entries, p.ahead = map[string]bool{}, map[string]bool{}
	}
	first := len(dialogue)
	for first > 0 && !p.entries[dialogue[first-1].UUID] {
		first--
	}
	target, err := os.OpenFile(copyPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	now := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	lines := json.NewEncoder(target)
	for _, entry := range dialogue[first:] {
		line := standIn{Entry: entry, SessionID: sessionID, Timestamp: now}
		if p.leaf != "" {
			line.Parent = &p.leaf
		}
		if entry.Type == "user" && !entry.IsMeta {
			line.Source = "sdk"
		}
		err = errors.Join(err, lines.Encode(line))
		p.entries[entry.UUID], p.ahead[entry.UUID], p.leaf = true, true, entry.UUID
	}
	return errors.Join(err, target.Close())
}
