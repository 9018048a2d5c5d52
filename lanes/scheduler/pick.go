package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/turnpike/turnpike/lanes"
)

const (
	// maxCredit bounds the starts that an account can save up while something else holds it back.
	maxCredit = 2
	// creditEpoch is how many sequences of the log pass before all credits are dropped. A scheduler that started later
	// than the others has seen fewer starts, and from then on agrees with them again.
	creditEpoch = 4096
)

// standing is an account's claim on a resource. The lowest goes first.
type standing struct {
	line *line
	// level is how many times over the account holds its weight in slots. It keeps long turns from taking every slot.
	level int
	// served is false for an account that holds nothing and has had no turn lately.
	served bool
	// lead is how far the account's starts are ahead of its share. It divides what is too small to hold in proportion,
	// such as a serial lane.
	lead      float64
	lastStart uint64
}

func (a standing) before(b standing) bool {
	order := cmp.Or(cmp.Compare(a.level, b.level), falseFirst(a.served, b.served), cmp.Compare(a.lead, b.lead),
		cmp.Compare(a.lastStart, b.lastStart))
	return order < 0 || order == 0 && byUrgency(a.line, b.line) < 0
}

// pick returns the line whose head enters the window next, or nil if there is room for none.
func (p *pass) pick(taken *occupancy) *line {
	var candidates []*line
	for route, lines := range p.scheduler.window.lines {
		if !p.hasRoom(route, taken) {
			continue
		}
		for account, l := range lines {
			if p.shareAllows(account, route) && !p.atMaxRunning(account, taken) {
				candidates = append(candidates, l)
			}
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	first := p.firstFor(candidates, taken, func(l *line) resource { return p.crew(l.route).resource })
	lane := first.route.Lane()
	if taken.onLane[lane]+1 != p.scheduler.options.Lane(lane).Width {
		return first
	}
	// The last place on a lane goes by what the accounts have of that lane, whatever they run on others.
	candidates = slices.DeleteFunc(candidates, func(l *line) bool { return l.route.Lane() != lane })
	return p.firstFor(candidates, taken, func(*line) resource { return resource{lane: lane} })
}

// firstFor returns the candidate with the best standing on the resource that it wants.
func (p *pass) firstFor(candidates []*line, taken *occupancy, wants func(*line) resource) *line {
	if len(candidates) == 1 {
		return candidates[0]
	}
	best := p.standing(candidates[0], wants(candidates[0]), taken)
	for _, l := range candidates[1:] {
		if other := p.standing(l, wants(l), taken); other.before(best) {
			best = other
		}
	}
	return best.line
}

func (p *pass) standing(l *line, wanted resource, taken *occupancy) standing {
	w := &p.scheduler.window
	held, unclaimed := 0, 0
	for _, head := range taken.byAccount[l.account] {
		if p.needs(head.Route, wanted) {
			held++
			if head.Waiting() {
				unclaimed++
			}
		}
	}
	weight := p.share(l.account).Weight
	credit, known := w.credits[wanted][l.account]
	return standing{
		line: l, level: held / weight, served: known || held > 0,
		lead: (float64(unclaimed) - credit) / float64(weight), lastStart: w.accounts[l.account].lastStart,
	}
}

func (p *pass) needs(route lanes.Route, wanted resource) bool {
	if wanted.lane != "" {
		return route.Lane() == wanted.lane
	}
	return p.crew(route).resource == wanted
}

// recordStart counts a turn's start against its account, and against the account's batch turns.
func (p *pass) recordStart(event lanes.LogEvent) {
	account := event.ID.Account()
	p.charge(account, p.crew(event.Route).resource)
	if p.scheduler.options.Lane(event.Lane()).Width > 0 {
		p.charge(account, resource{lane: event.Lane()})
	}
	for route, lines := range p.scheduler.window.lines {
		l, sameLine := lines[account], route == lineRoute(event.Route)
		switch {
		case l == nil:
		case len(l.batch) == 0 || event.Batch && sameLine:
			l.yielded = 0
		case !event.Batch && (sameLine || len(l.normal) == 0):
			l.yielded++
		}
	}
}

// charge takes one start from an account's credit, and divides it by weight among the accounts that use the resource.
// One that has nothing waiting earns only until its debt is paid, and then counts as new.
func (p *pass) charge(starter string, used resource) {
	w := &p.scheduler.window
	if w.credits[used] == nil {
		w.credits[used] = map[string]float64{}
	}
	credits := w.credits[used]
	credits[starter]--
	total := 0.0
	// The order is fixed so that every scheduler rounds alike.
	accounts := slices.Sorted(maps.Keys(credits))
	for _, account := range accounts {
		if credits[account] < maxCredit || account == starter {
			total += float64(p.share(account).Weight)
		}
	}
	highest := credits[starter]
	for _, account := range accounts {
		if credits[account] < maxCredit || account == starter {
			credits[account] += float64(p.share(account).Weight) / total
		}
		state := w.accounts[account]
		if account != starter && credits[account] >= 0 && (state == nil || state.waiting == 0) {
			delete(credits, account)
		} else {
			highest = max(highest, credits[account])
		}
	}
	// Accounts that leave take their credit along, which would in time leave all the others in debt.
	for account := range credits {
		credits[account] -= min(highest, 0)
	}
}
