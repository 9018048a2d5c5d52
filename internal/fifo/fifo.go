// Package fifo helps to use a slice as a queue.
package fifo

// Drop removes the first count items, and lets go of what they refer to. A queue that is left empty keeps its last
// place, so that a reader who keeps up causes no allocation.
func Drop[Item any](queue []Item, count int) []Item {
	clear(queue[:count])
	if count > 0 && count == len(queue) {
		return queue[count-1 : count-1]
	}
	return queue[count:]
}
