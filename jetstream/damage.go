package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// damagePrefix begins the subjects of findings among the keys. No account can have this name.
const damagePrefix = "_damage."

// finding is the stored report of one piece of damage. It lasts for the retention, like any key.
type finding struct {
	// Text names the damage, and is the same whenever that is found again.
	Text string `json:"text"`
	// Lost, for entries of the log, is the last of them. It is cleared once the turns that they may have belonged to
	// are dealt with.
	Lost      lanes.Anchor `json:"lost,omitzero"`
	Dismissed bool         `json:"dismissed,omitempty"`

	stored message
}

// report stores and logs a finding, unless it is stored already.
func (s *Store) report(ctx context.Context, found finding) error {
	subject := s.subject(keyArea, damagePrefix+turn.Hash(found.Text + found.Lost.At.UTC().String())[:hashedNameLength])
	_, err := s.put(ctx, expecting(0, record(subject, encode(found))))
	if errors.Is(err, lanes.ErrConflict) {
		return nil
	}
	s.log.Error().Str("damage", found.Text).Msg("the store is damaged")
	return err
}

// findings reads from the leader, since a finding that was just stored must be acted on.
func (s *Store) findings(ctx context.Context) (all []finding, _ error) {
	for stored, err := range s.walk(ctx, keyArea, damagePrefix+"*", 0) {
		if err != nil {
			return nil, err
		}
		if found, err := decode[finding](stored, nil); err == nil {
			found.stored = stored
			all = append(all, found)
		}
	}
	return all, nil
}

// rewrite stores a changed finding. It returns lanes.ErrConflict if another process changed it first.
func (s *Store) rewrite(ctx context.Context, found finding) error {
	_, err := s.put(ctx, expecting(found.stored.seq, record(found.stored.subject, encode(found))))
	return err
}

// Damage describes each piece of damage that has been found and not dismissed.
func (s *Store) Damage(ctx context.Context) (texts []string, _ error) {
	all, err := s.findings(ctx)
	for _, found := range all {
		if !found.Dismissed {
			texts = append(texts, found.Text+" ("+found.stored.at.UTC().Format(time.RFC3339)+")")
		}
	}
	return texts, err
}

// DismissDamage ends the warnings about the damage found so far. Finding the same damage again does not renew them.
func (s *Store) DismissDamage(ctx context.Context) error {
	all, err := s.findings(ctx)
	for _, found := range all {
		if err == nil && !found.Dismissed {
			found.Dismissed = true
			err = s.rewrite(ctx, found)
		}
	}
	return err
}
