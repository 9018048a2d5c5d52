package scheduler

import (
	"cmp"
	"container/heap"

	"github.com/turnpike/turnpike/lanes"
)

// batchYield is how many of an account's normal turns may start while one of its batch turns waits to go next.
const batchYield = 9

// line holds one account's heads that wait for a place in the window, and that need the same workers.
type line struct {
	account       string
	route         lanes.Route
	normal, batch headHeap
	// yielded counts the normal turns that have started ahead of the first batch turn.
	yielded int
}

// lineRoute leaves the model out of a route. Callers choose its name freely, and must not multiply the lines with it.
func lineRoute(route lanes.Route) lanes.Route {
	route.ModelKey = ""
	route.Needs = route.Needs.Rounded()
	return route
}

func (l *line) heapOf(head *OpenTurn) *headHeap {
	if head.Batch {
		return &l.batch
	}
	return &l.normal
}

// next returns the head that goes next. A line is never empty.
func (l *line) next() *OpenTurn {
	if len(l.normal) == 0 || len(l.batch) > 0 && l.yielded >= batchYield {
		return l.batch[0]
	}
	return l.normal[0]
}

// yields reports whether the line's next head lets the normal turns of the account's other lines go first.
func (l *line) yields() bool { return len(l.normal) == 0 && l.yielded < batchYield }

// byUrgency orders lines by their next heads.
func byUrgency(a, b *line) int {
	return cmp.Or(falseFirst(a.yields(), b.yields()), byRunnable(a.next(), b.next()))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// headHeap has the head that became runnable first at index 0.
type headHeap []*OpenTurn

var _ heap.Interface = (*headHeap)(nil)

func (h *headHeap) Len() int           { return len(*h) }
func (h *headHeap) Less(i, j int) bool { return (*h)[i].runnable < (*h)[j].runnable }

func (h *headHeap) Swap(i, j int) {
	heads := *h
	heads[i], heads[j] = heads[j], heads[i]
	heads[i].lineIndex, heads[j].lineIndex = i, j
}

func (h *headHeap) Push(value any) {
	head, _ := value.(*OpenTurn)
	head.lineIndex = len(*h)
	*h = append(*h, head)
}

func (h *headHeap) Pop() any {
	last := len(*h) - 1
	head := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return head
}
