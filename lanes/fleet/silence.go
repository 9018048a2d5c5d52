package fleet

import "time"

// Silence describes a worker that has stopped sending heartbeats.
type Silence struct {
	// Gone says that the worker's CLIs are known to have stopped.
	Gone bool
	// LeaseEnd is about when, by the store's clock, the worker's tickets go to others.
	LeaseEnd time.Time
}

// Silence reports whether a worker has left, or is overdue with its heartbeat. A process that has itself been cut off
// does not take that for the silence of others.
func (v *View) Silence(worker string) (_ Silence, silent bool) {
	now := time.Now()
	v.mutex.Lock()
	defer v.mutex.Unlock()
	process, known := v.processes[worker]
	lease := process.heartbeat.Lease
	overdueAfter := HeartbeatInterval(lease) * 3 / 2
	listening := now.Before(v.connectedUntil)
	if !known || !process.heartbeat.Gone && (!listening || now.Sub(process.at) <= overdueAfter) {
		return Silence{}, false
	}
	return Silence{Gone: !process.alive(now), LeaseEnd: v.clock.at(process.at.Add(lease))}, true
}

// ageOf returns how long ago a stored heartbeat was heard, by the monotonic clock, if it is the latest in the view.
func (v *View) ageOf(stored Heartbeat) (age time.Duration, heard bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	process := v.processes[stored.ID]
	return time.Since(process.at), stored.Number != 0 && process.heartbeat.Number == stored.Number
}
