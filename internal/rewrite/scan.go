package rewrite

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// ruleScanner applies one rule to text that arrives in pieces.
//
// Package regexp cannot say whether more text might still complete a match, so this runs the compiled program itself,
// as a Pike VM: each partial match is a thread, and all threads advance one character at a time, and wait between
// pieces. The threads are kept in order of priority, which gives the same matches as regexp. Text is held back from
// where the oldest thread began.
type ruleScanner struct {
	rule *rewriteRule

	// held is the text that is held back, and base its offset. All offsets count from the start of the message.
	held []byte
	base int
	// out collects what the current write returns.
	out []byte
	// sent is the offset up to which text has gone out.
	sent int
	// at is the offset of the next character to scan, and previous the character before it.
	at       int
	previous rune

	// threads are the partial matches. spare is a buffer for the next step's.
	threads, spare []scanThread
	// visited holds, for each instruction, the number of the last step that reached it.
	visited []int
	steps   int

	// match is the best match so far, as group offsets. A thread that is still alive may yet beat it.
	match []int
	// beforeEnd is the character before the end of match.
	beforeEnd rune
	// lastEnd and lastWasEmpty describe the match that was last replaced.
	lastEnd      int
	lastWasEmpty bool
	// blankGroups are the groups of a new thread.
	blankGroups []int
}

type scanThread struct {
	pc    uint32
	start int
	// groups holds the offsets of the groups. Threads share it, so it is copied for a change.
	groups []int
}

const noRune rune = -1

func newRuleScanner(rule *rewriteRule) *ruleScanner {
	return &ruleScanner{
		rule: rule, previous: noRune, lastEnd: -1, visited: make([]int, len(rule.program.Inst)),
		blankGroups: slices.Repeat([]int{-1}, 2*(rule.from.NumSubexp()+1)),
	}
}

// write takes the next piece, and returns the text that no later piece can change.
func (s *ruleScanner) write(text string, last bool) string {
	s.held = append(s.held, text...)
	s.out = s.out[:0]
	end := s.base + len(s.held)
	for {
		if len(s.threads) == 0 {
			s.skipPlainText()
		}
		exhausted := s.at == end
		switch {
		case !exhausted:
			next, size := utf8.DecodeRune(s.held[s.at-s.base:])
			s.step(next)
			s.at += size
			s.previous = next
		case last:
			s.step(noRune)
		default:
			s.acceptIfFinal()
		}
		if s.match != nil && len(s.threads) == 0 {
			s.replace()
		} else if exhausted {
			break
		}
	}

	if len(s.threads) > 0 {
		end = s.threads[0].start
	}
	s.release(end)
	s.held = s.held[s.sent-s.base:]
	s.base = s.sent
	return string(s.out)
}

// skipPlainText moves past the characters at which no match can begin.
func (s *ruleScanner) skipPlainText() {
	for _, c := range s.held[s.at-s.base:] {
		if c >= utf8.RuneSelf || s.rule.opens[c] {
			return
		}
		s.at++
		s.previous = rune(c)
	}
}

// step offers the next character, or the end of the text, to every thread and to a new one.
func (s *ruleScanner) step(next rune) {
	// A second match where an empty one was just replaced would never let the scan move on.
	atEmptyMatch := s.lastWasEmpty && s.at == s.lastEnd
	if s.match == nil && !atEmptyMatch {
		fresh := scanThread{pc: uint32(s.rule.program.Start), start: s.at, groups: s.blankGroups}
		s.threads = append(s.threads, fresh)
	}
	current := s.threads
	s.threads, s.spare = s.spare[:0], current
	s.steps++
	for _, thread := range current {
		if s.follow(thread, next) {
			break
		}
	}
}

// follow runs a thread up to the instructions that take a character. It reports a match, which outranks all
// that has not been followed yet.
func (s *ruleScanner) follow(thread scanThread, next rune) (matched bool) {
	for s.visited[thread.pc] != s.steps {
		s.visited[thread.pc] = s.steps
		inst := &s.rule.program.Inst[thread.pc]
		thread.pc = inst.Out
		switch inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			if s.follow(thread, next) {
				return true
			}
			thread.pc = inst.Arg
		case syntax.InstEmptyWidth:
			if !inst.MatchEmptyWidth(s.previous, next) {
				return false
			}
		case syntax.InstCapture:
			thread.groups = s.capture(thread.groups, inst.Arg)
		case syntax.InstNop:
		case syntax.InstMatch:
			s.accept(thread)
			return true
		case syntax.InstFail:
			return false
		default:
			if next != noRune && inst.MatchRune(next) {
				s.threads = append(s.threads, thread)
			}
			return false
		}
	}
	return false
}

// acceptIfFinal accepts a match that ends with the text so far, if no next character could change it.
func (s *ruleScanner) acceptIfFinal() {
	if len(s.threads) == 0 {
		return
	}
	thread := s.threads[0]
	for range s.rule.program.Inst {
		inst := &s.rule.program.Inst[thread.pc]
		switch inst.Op {
		case syntax.InstMatch:
			s.accept(thread)
			s.threads = s.threads[:0]
			return
		case syntax.InstCapture:
			thread.groups = s.capture(thread.groups, inst.Arg)
		case syntax.InstNop, syntax.InstAlt, syntax.InstAltMatch:
		default:
			return
		}
		thread.pc = inst.Out
	}
}

func (s *ruleScanner) capture(groups []int, slot uint32) []int {
	groups = slices.Clone(groups)
	groups[slot] = s.at
	return groups
}

func (s *ruleScanner) accept(thread scanThread) {
	s.match = s.capture(thread.groups, 1)
	s.match[0] = thread.start
	s.beforeEnd = s.previous
}

// replace sends the match's replacement, and goes back to scan what was read beyond it.
func (s *ruleScanner) replace() {
	start, end := s.match[0], s.match[1]
	s.release(start)
	// As in regexp, an empty match right after another match is not replaced.
	if end > s.lastEnd {
		for i := range s.match {
			s.match[i] -= s.base // An unset group stays negative.
		}
		s.out = s.rule.from.Expand(s.out, []byte(s.rule.to), s.held, s.match)
	}
	s.sent = end
	s.at = end
	s.previous = s.beforeEnd
	s.match = nil
	s.lastEnd = end
	s.lastWasEmpty = start == end
}

func (s *ruleScanner) release(upTo int) {
	s.out = append(s.out, s.held[s.sent-s.base:upTo-s.base]...)
	s.sent = upTo
}
