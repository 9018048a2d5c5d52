package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

// selection holds the flags that pick turns.
type selection struct {
	Failed       bool          `help:"Only failed turns."`
	Class        turn.Class    `placeholder:"C" help:"Only failures of this class, such as rate_limit."`
	Conversation string        `placeholder:"ID" help:"Only turns of this conversation."`
	Since        age           `placeholder:"1h" help:"Only turns this recent, such as 90m, 12h or 7d."`
	Priority     turn.Priority `placeholder:"P" help:"Only turns of this priority: normal or batch."`
	User         string        `placeholder:"NAME" help:"Only turns of this user."`
	OnModel      string        `placeholder:"P/M" help:"Only turns on this model, or on any model of this provider."`
}

// age is a duration that may be in days, as the tables print it.
type age time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *age) UnmarshalText(text []byte) error {
	given, factor := string(text), time.Duration(1)
	if days, inDays := strings.CutSuffix(given, "d"); inDays {
		given, factor = days+"h", 24
	}
	parsed, err := time.ParseDuration(given)
	*a = age(parsed * factor)
	if err != nil || *a <= 0 {
		return fmt.Errorf("%q is not a span back from now, such as 90m, 12h or 7d", text)
	}
	return nil
}

// start returns the time that lies this far back, or the zero time for no age.
func (a *age) start() time.Time {
	if *a == 0 {
		return time.Time{}
	}
	return time.Now().Add(-time.Duration(*a))
}

func (s selection) query(account string) (turn.Query, error) {
	query := turn.Query{
		Account: cmp.Or(account, turn.EveryAccount), Conversation: s.Conversation, Class: s.Class,
		Since: s.Since.start(), Priority: s.Priority, User: s.User, Model: s.OnModel,
	}
	if s.Class != "" && !slices.Contains(turn.Classes(), s.Class) {
		return query, program.Usagef("--class %q is not one of %v", s.Class, turn.Classes())
	}
	if s.Failed || s.Class != "" {
		query.State = turn.Failed
	}
	return query, nil
}

// queuedQuery is query for the turns that wait.
func (s selection) queuedQuery(account string) (turn.Query, error) {
	query, err := s.query(account)
	if err == nil && query.State != "" {
		err = program.Usagef("a queued turn has not failed, so --queued cannot go with --failed or --class")
	}
	query.State = turn.Queued
	return query, err
}

type turnsCommand struct {
	selection
	Queued bool   `help:"Only turns that wait."`
	Asking bool   `help:"Only turns that have a pending approval."`
	Limit  uint32 `default:"50" placeholder:"50" help:"The most turns to list; 0 lists all."`
}

func (c turnsCommand) Run(in *invocation) error {
	query, err := c.query(in.Account)
	if c.Queued {
		query, err = c.queuedQuery(in.Account)
	}
	if err != nil {
		return err
	}
	ctx, err := in.openToRead()
	if errors.Is(err, app.ErrNoStore) {
		in.sayf("No turns: %v.", err)
		return nil
	} else if err != nil {
		return err
	}
	query.Asking = c.Asking
	query.OmitText = !in.JSON
	query.Limit = pageSize(c.Limit)
	heading := []string{"TURN", "STATE", "AGE", "MODEL", "ATTEMPTS", "CONVERSATION", "MESSAGE OR CAUSE"}
	return printListing(in, "turns", in.link.All(ctx, query), c.Limit, heading, turnRows)
}

// turnRows returns a turn's row of the table. A failed turn that had several attempts gets a further row for each.
func turnRows(t turn.Turn) [][]string {
	const nameRunes, textRunes = 32, 160
	rows := [][]string{{
		string(t.ID), string(t.State), span(time.Since(t.CreatedAt)), cmp.Or(t.Model, "-"),
		strconv.Itoa(len(t.Attempts)), shorten(t.Conversation, nameRunes),
		shorten(cmp.Or(describeFailure(t.Error), t.Waiting, t.Preview), textRunes),
	}}
	if t.ReplayedBy != "" {
		rows = append(rows, []string{"", "", "", "", "", "", "replayed by " + string(t.ReplayedBy)})
	}
	if t.State == turn.Failed && len(t.Attempts) > 1 {
		for index, attempt := range t.Attempts {
			cause := shorten(fmt.Sprintf("%d. %s", index+1, describeAttempt(attempt)), textRunes)
			rows = append(rows, []string{"", "", "", "", "", "", cause})
		}
	}
	return rows
}
