package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// lostFor is how long a worker that has died is remembered.
const lostFor = time.Hour

// recordLastWord keeps the latest heartbeat under each worker's name, for longer than the view keeps the process.
func (v *View) recordLastWord(latest heard) {
	name := latest.heartbeat.Name
	// A worker in the process of an embedded server takes the whole fleet with it, so nobody is left to miss it.
	if latest.heartbeat.Worker && latest.heartbeat.Resident == "" && !v.lastWords[name].at.After(latest.at) {
		v.lastWords[name] = latest
	}
}

func (v *View) forgetLastWords(now time.Time) {
	maps.DeleteFunc(v.lastWords, func(_ string, latest heard) bool { return now.Sub(latest.at) > lostFor })
}

// Lost returns the workers that died or fell silent in the last hour, the latest first. It leaves out one that was
// stopped in good order, and one whose name a running worker has.
func (v *View) Lost() []turn.LostWorker {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	running := map[string]bool{}
	for _, process := range v.processes {
		if process.heartbeat.Worker && process.alive(now) {
			running[process.heartbeat.Name] = true
		}
	}
	var lost []turn.LostWorker
	for name, latest := range v.lastWords {
		drained := latest.heartbeat.Gone && latest.heartbeat.Draining
		if !running[name] && !drained && now.Sub(latest.at) <= lostFor {
			lost = append(lost, turn.LostWorker{
				Name: name, LastHeardAt: v.clock.at(latest.at), Killed: latest.heartbeat.Gone,
			})
		}
	}
	slices.SortFunc(lost, func(a, b turn.LostWorker) int {
		return cmp.Or(b.LastHeardAt.Compare(a.LastHeardAt), cmp.Compare(a.Name, b.Name))
	})
	return lost
}
