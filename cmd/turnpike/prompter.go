package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/wake"
	"github.com/turnpike/turnpike/turn"
)

// staleAnswerTime is how long after a question was taken away a line may still have been meant for it.
const staleAnswerTime = 2 * time.Second

// prompter puts a turn's pending approvals to the person at the terminal, one at a time.
type prompter struct {
	in   *invocation
	id   turn.ID
	keys *keyboard

	mutex   sync.Mutex
	pending []turn.Approval
	added   wake.Signal
	// takenAwayAt is when the question at the prompt was last settled by someone else.
	takenAwayAt time.Time
}

// startPrompter asks about whatever note is given, until stop is called.
func startPrompter(ctx context.Context, in *invocation, id turn.ID, keys *keyboard) (_ *prompter, stop func()) {
	p := &prompter{in: in, id: id, keys: keys, added: wake.NewSignal()}
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	asking.Go(func() { p.run(ctx) })
	return p, func() {
		cancel()
		asking.Wait()
	}
}

// note takes an approval's latest state.
func (p *prompter) note(approval turn.Approval) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.pending = slices.DeleteFunc(p.pending, func(other turn.Approval) bool { return other.ID == approval.ID })
	if approval.State == turn.ApprovalPending {
		p.pending = append(p.pending, approval)
		p.added.Raise()
	}
}

// clear drops the questions of an attempt that has ended.
func (p *prompter) clear() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.pending = nil
}

// first returns the oldest question, or one without an id.
func (p *prompter) first() turn.Approval {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.pending) == 0 {
		return turn.Approval{}
	}
	return p.pending[0]
}

func (p *prompter) run(ctx context.Context) {
	for ctx.Err() == nil {
		if question := p.first(); question.ID != "" {
			p.ask(ctx, question)
			continue
		}
		select {
		case <-p.added:
		case <-ctx.Done():
		}
	}
}

// ask shows a question, and sends its answer. A question that is still open afterwards is asked again.
func (p *prompter) ask(ctx context.Context, question turn.Approval) {
	defer p.keys.enter(modeLines)()
	p.keys.discard()
	p.in.sayQuestion(question, "[y/N, or a reason to deny it]")
	line, err := p.keys.readLine(ctx, func() bool { return p.first().ID == question.ID })
	switch {
	case errors.Is(err, errUnwanted) || ctx.Err() != nil:
		p.takenAwayAt = time.Now()
		return
	case err == nil && time.Since(p.takenAwayAt) < staleAnswerTime:
		p.in.sayf("That may have been meant for the call before, which no longer waits. Please answer again.")
		p.takenAwayAt = time.Time{}
		return
	case err == nil:
		p.in.endQuestion()
		_, err = p.in.link.Decide(ctx, decisionOf(p.id, question, line))
	}
	if refusal, refused := errors.AsType[*turn.Refusal](err); refused {
		p.in.sayf("The answer was not taken: %v", err)
		if refusal.Code == turn.CodeUnavailable || refusal.Code == turn.CodeTooLarge {
			return
		}
	}
	p.note(turn.Approval{ID: question.ID})
}

// decisionOf reads the line that was typed. Anything but a yes denies, and is the reason unless it is just a no.
func decisionOf(id turn.ID, question turn.Approval, line string) turn.Decision {
	decision := turn.Decision{ID: id, Approval: question.ID, Allow: new(meansYes(line))}
	if !meansYes(line) && !strings.EqualFold(line, "n") && !strings.EqualFold(line, "no") {
		decision.Reason = line
	}
	return decision
}

// sayQuestion shows a call whole, and asks whether it may run. The prompt gives its length, since the start of a long
// one may have left the screen.
func (s *screen) sayQuestion(question turn.Approval, choices string) {
	call := quoteLines(inputMargin, question.Input)
	size := count(strings.Count(call, "\n"), "line") + ", " + count(len(question.Input), "byte")
	s.prompt("[" + describeApproval(question) + "]" + call + "\nAllow this call (" + size + ")? " + choices + " ")
}
