package process

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// willTimeout bounds the life of a guard process that is carrying out a will.
const willTimeout = 10 * time.Second

// A will is a note that a worker leaves with its guard, to be acted on if the worker is killed. The guard runs inside
// this package's init function, so while it is idle the rest of the program is never initialized and takes no memory.
// To carry out a will, it lets the initialization go on as far as the init function that calls HandleWill.
var (
	// dueWill is set in a guard process whose worker has died, once the children are dead too.
	dueWill []byte
	// willHandled says that the program calls HandleWill. Without that call, the guard would go on into main.
	willHandled bool
)

// HandleWill says what the program does with a will. Call it from an init function. In a guard process with a will to
// carry out, it calls carryOut, with the worker's environment and working folder, and exits. Elsewhere it just returns.
func HandleWill(carryOut func(will []byte) error) {
	willHandled = true
	if dueWill == nil {
		return
	}
	if err := carryOut(dueWill); err != nil {
		fmt.Fprintln(os.Stderr, guardName+":", err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// SetWill leaves a will with the guard. If this process ends without calling Close, the guard kills every child and
// descendant, and then passes the will to the function that HandleWill got. Until then the will is only in the guard's
// memory, so it may hold secrets. SetWill panics if the program does not call HandleWill.
func (g *Guard) SetWill(will []byte) {
	if !willHandled {
		panic("process: SetWill without HandleWill")
	}
	folder, _ := os.Getwd() // Without it, the guard stays in the root folder.
	surroundings := strings.Join(append([]string{folder}, os.Environ()...), "\x00")
	g.mu.Lock()
	defer g.mu.Unlock()
	g.will = message{kind: kindWill, value: int64(len(will)), body: []byte(string(will) + surroundings)}
	_ = g.link.send(g.will) // If the guard process has died, liveLink tells the next one.
}

// prepareWill makes the worker's will due, if it left one and has provably died with all its children. It is called
// when the guard process has finished.
func (g *guardProcess) prepareWill() {
	gaveUpKilling := time.Since(g.closingAt) > killTimeout
	if g.will.value == 0 || gaveUpKilling || !g.awaitWorkersDeath() {
		return
	}
	surroundings := strings.Split(string(g.will.body[g.will.value:]), "\x00")
	_ = os.Chdir(surroundings[0]) // The folder matters only to a will that names a relative path.
	os.Clearenv()
	for _, pair := range surroundings[1:] {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value) // It fails only for a name that nothing could look up.
	}
	dueWill = g.will.body[:g.will.value]
	time.AfterFunc(willTimeout, func() { syscall.Exit(1) })
}

// awaitWorkersDeath reports whether the worker has ended. The end of its socket does not prove that, since a worker
// also closes a socket that has failed. A dying process closes its files just before its children get a new parent.
func (g *guardProcess) awaitWorkersDeath() bool {
	for os.Getppid() == g.worker {
		if time.Since(g.closingAt) > killTimeout {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}
