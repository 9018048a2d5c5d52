package scheduler

import (
	"container/heap"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// window is the set of heads that run or are about to. A lane is first in, first out, so whatever is on it can no
// longer be reordered. Heads therefore wait in lines, and get a ticket only when the window has room for them.
//
// room.go says when there is room, pick.go who gets it, and share.go how an account's limits hold.
type window struct {
	// heads are those in the window.
	heads map[turn.ID]*OpenTurn
	// lines has the heads that wait for room, by route and account.
	lines map[lanes.Route]map[string]*line
	// accounts has those with an open turn.
	accounts map[string]*accountState
	// credits has, for each resource, how many starts each account is owed. A debt is negative.
	credits map[resource]map[string]float64
}

type accountState struct {
	// open counts the account's open turns, and waiting those of them that do not run.
	open, waiting int
	// lastStart is the sequence of its latest started entry.
	lastStart uint64
}

func newWindow() window {
	return window{
		heads:    map[turn.ID]*OpenTurn{},
		lines:    map[lanes.Route]map[string]*line{},
		accounts: map[string]*accountState{},
		credits:  map[resource]map[string]float64{},
	}
}

// applyToQueue is queue.apply, and keeps the window in step with the queue. The scheduler is locked.
func (s *Scheduler) applyToQueue(event lanes.LogEvent) (before OpenTurn, wasOpen bool) {
	w, id := &s.window, event.ID.Conversation()
	account := w.accounts[event.ID.Account()]
	if account == nil {
		account = &accountState{}
		w.accounts[event.ID.Account()] = account
	}
	turns := s.queue.turnsOf(id)
	account.count(turns, -1)
	if len(turns) > 0 && (turns[0].ID == event.ID || event.Erased()) {
		w.leaveLine(turns[0])
		delete(w.heads, turns[0].ID)
	}

	before, wasOpen = s.queue.apply(event)

	turns = s.queue.turnsOf(id)
	account.count(turns, 1)
	if len(turns) > 0 && (turns[0].Kind == lanes.Started || turns[0].nominated() || turns[0].handled()) {
		w.heads[turns[0].ID] = turns[0]
	}
	if event.Kind == lanes.Started && before.Waiting() {
		account.lastStart = event.Seq
	}
	if account.open == 0 {
		delete(w.accounts, event.ID.Account())
	}
	return before, wasOpen
}

// count adds a conversation's turns to the account's, or with the sign -1 takes them away.
func (a *accountState) count(turns []*OpenTurn, sign int) {
	for _, open := range turns {
		a.open += sign
		if open.Waiting() {
			a.waiting += sign
		}
	}
}

// joinLine makes a head wait for room, unless it does so already or is in the window.
func (w *window) joinLine(head *OpenTurn) {
	if head.line != nil || w.heads[head.ID] != nil {
		return
	}
	route, account := lineRoute(head.Route), head.ID.Account()
	if w.lines[route] == nil {
		w.lines[route] = map[string]*line{}
	}
	if w.lines[route][account] == nil {
		w.lines[route][account] = &line{account: account, route: route}
	}
	head.line = w.lines[route][account]
	heap.Push(head.line.heapOf(head), head)
}

func (w *window) leaveLine(head *OpenTurn) {
	l := head.line
	if l == nil {
		return
	}
	head.line = nil
	heap.Remove(l.heapOf(head), head.lineIndex)
	if len(l.normal)+len(l.batch) == 0 {
		delete(w.lines[l.route], l.account)
	}
	if len(w.lines[l.route]) == 0 {
		delete(w.lines, l.route)
	}
}

// fillWindow moves heads from their lines into the window for as long as it has room, and issues their tickets.
func (p *pass) fillWindow() {
	s := p.scheduler
	p.issueNominated()
	if len(s.window.lines) == 0 {
		return
	}
	taken := p.measureWindow()
	for next := p.pick(taken); next != nil; next = p.pick(taken) {
		head := next.next()
		if head.Batch {
			next.yielded = 0
		}
		s.window.leaveLine(head)
		// Things may have changed while the head stood in line. If so, it joins the line again when it is due.
		if s.queue[head.ID.Conversation()].head() != head || p.skipModelIfDue(head) || !p.mayHaveTicket(head) {
			continue
		}
		s.window.heads[head.ID] = head
		head.admittedAt = p.now
		taken.add(p, head)
		if p.share(next.account).MaxRunning > 0 {
			s.startTask(head, s.nominate)
		} else {
			p.issue(head)
		}
	}
}
