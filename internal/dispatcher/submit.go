package dispatcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	defaultPatience = 600 * time.Second
	previewBytes    = 200
	// nearlyFull is how close to its limit a conversation's queue gets before it is counted exactly.
	nearlyFull = 64
)

// Submit returns once the turn is stored. A request without a key gets a random one.
func (s *Service) Submit(ctx context.Context, account string, request turn.Request) (turn.Turn, error) {
	request = withKey(request)
	if err := cmp.Or(turn.CheckAccount(account), s.options.Settings.Limits.Check(request)); err != nil {
		return turn.Turn{}, err
	}
	entry, refusal := s.draft(account, &request, readCommand)
	if entry.Op == lanes.OpReset {
		if earlier, done, err := s.carriedOut(ctx, entry.Turn.ID, entry.Op, entry.Plan.Digest); err != nil || done {
			earlier.Conversation = entry.Turn.Conversation
			return earlier, err
		}
	}
	entry, _, err := s.accept(ctx, entry, &request, refusal)
	if err != nil {
		return turn.Turn{}, err
	}
	return s.present(ctx, entry)
}

func withKey(request turn.Request) turn.Request {
	if request.Key == "" {
		request.Key = rand.Text()
	}
	return request
}

// draft returns a checked request's first entry, and puts the request in the form that workers get.
// With a refusal, the entry still has its id and digest.
func (s *Service) draft(account string, request *turn.Request, readOp func(*turn.Request) (lanes.Op, error)) (lanes.Entry, error) {
	drafted := turn.Turn{
		ID: request.ID(account), Account: account, Conversation: request.ConversationName(), Metadata: request.Metadata,
		Preview: clip.Text(request.Message, previewBytes), CreatedAt: time.Now(),
	}
	plan := lanes.Plan{
		Digest: digest(*request), RetryWindow: defaultPatience, After: request.After, Seeds: len(request.History) > 0,
		Opens: request.Conversation == "", Stateless: request.Stateless, Attended: request.Attended,
	}
	refused := lanes.Entry{Turn: drafted, Plan: plan}
	if request.After != "" && request.After.Conversation() != drafted.ID.Conversation() {
		return refused, turn.Refuse(turn.CodeInvalid, "after names a turn of another conversation")
	}
	op, err := readOp(request)
	if err != nil {
		return refused, err
	}
	if op != "" {
		plan.Think = request.Think
		return lanes.Accept(drafted, plan, op, ""), nil
	}
	agent, chain, err := policy.Route(s.options.Config, account, *request)
	if err != nil {
		return refused, err
	}
	longestRun := s.options.Settings.Limits.Run
	drafted.Agent, plan.Chain = agent.ID, chain
	plan.Timeout = min(cmp.Or(time.Duration(request.TimeoutSeconds)*time.Second, agent.Timeout, longestRun), longestRun)
	if request.RetrySeconds != nil {
		plan.RetryWindow = time.Duration(*request.RetrySeconds) * time.Second
	}
	request.Images = slices.Clone(request.Images)
	for index, image := range request.Images {
		request.Images[index].MimeType = image.ContentType()
	}
	pinned := ""
	if len(agent.Workers) > 0 {
		pinned = agent.ID
	}
	return lanes.Accept(drafted, plan, "", pinned), nil
}

// readCommand returns the op that a message asks for. A "/think LEVEL" before other text sets the level for that text.
func readCommand(request *turn.Request) (lanes.Op, error) {
	request.Think = turn.Think(strings.ToLower(string(request.Think)))
	command, rest := turn.ParseCommand(request.Message)
	alone := len(request.Images) == 0 && len(request.History) == 0 && !request.Stateless
	if command == turn.CommandReset && alone {
		return lanes.OpReset, nil
	}
	if command != turn.CommandThink {
		return "", nil
	}
	word, rest := turn.FirstWord(rest)
	level, err := turn.ParseThink(cmp.Or(word, "(none given)"))
	switch {
	case err != nil && rest == "":
		return "", err
	case err == nil && rest != "":
		request.Think, request.Message = level, rest
	case err == nil && alone:
		request.Think = level
		return lanes.OpThink, nil
	}
	return "", nil
}

// accept stores a turn's first entry, and reports whether this call is the one that did. If the turn exists, it returns
// its last entry, even when a new turn would now be refused: a caller that repeats itself must learn that it was accepted.
func (s *Service) accept(ctx context.Context, entry lanes.Entry, request *turn.Request, refusal error) (_ lanes.Entry, created bool, _ error) {
	// A caller that hangs up must not leave the outcome open.
	ctx, id := context.WithoutCancel(ctx), entry.Turn.ID
	if refusal == nil {
		refusal = s.admit(ctx, entry)
	}
	// A large request is looked for first, since trying to append it stores its bulk.
	tip, tried, cargo := uint64(0), refusal != nil || isLarge(request), &lanes.Payload{Request: request}
	patience := callWait
	if isLarge(request) {
		patience = largeCallWait
	}
	last, err := persistFor(ctx, s, patience, func(ctx context.Context) (lanes.Entry, error) {
		for ; ; tried = true {
			if tried {
				last, err := s.store.Last(ctx, id)
				if !errors.Is(err, lanes.ErrAbsent) {
					return last, err
				}
				if tip = last.Tip; refusal != nil {
					return last, refusal
				}
			}
			placed, err := s.store.Append(ctx, entry, cargo, tip)
			if !errors.Is(err, lanes.ErrConflict) {
				tried = true
				return placed, err
			}
		}
	})
	if err != nil {
		return last, false, err
	}
	if err := s.checkRepeat(ctx, entry, last); err != nil {
		return last, false, err
	}
	if created = last.Turn.CreatedAt.Equal(entry.Turn.CreatedAt); !created {
		return last, false, nil
	}
	// Of two turns that raced for one place, the log's order has now picked the winner.
	err = lanes.CheckPlace(ctx, s.store, id, entry.Plan)
	if _, lost := errors.AsType[*turn.Refusal](err); lost {
		rejecting, cancel := context.WithTimeout(ctx, callWait)
		defer cancel()
		_, _ = lanes.Reject(rejecting, s.store, last, err) // Failing that, a worker makes the same check.
		return last, false, err
	}
	return last, true, nil
}

func isLarge(request *turn.Request) bool {
	const largeText = 8 << 10
	return request != nil && (len(request.Message)+len(request.System) > largeText || len(request.Images)+len(request.History) > 0)
}

// admit refuses a turn that there is no room or no place for. There is always room to forget.
func (s *Service) admit(ctx context.Context, entry lanes.Entry) error {
	if entry.Op.Erases() {
		return nil
	}
	if full := s.full.Load(); full != nil {
		return full
	}
	conversation, limit := entry.Turn.ID.Conversation(), s.options.Settings.Limits.WaitingTurns
	_, err := persist(ctx, s, func(ctx context.Context) (none struct{}, _ error) {
		if s.releaser.WaitingIn(conversation) >= limit-nearlyFull {
			if err := s.releaser.Sync(ctx); err != nil {
				return none, err
			}
			if s.releaser.WaitingIn(conversation) >= limit {
				return none, turn.Refuse(turn.CodeQueueFull, "the conversation has %d turns waiting, which is the limit (TURNPIKE_MAX_WAITING_TURNS)", limit)
			}
		}
		return none, lanes.CheckPlace(ctx, s.store, entry.Turn.ID, entry.Plan)
	})
	return err
}
