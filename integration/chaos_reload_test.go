package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// chaosAccounts share the chaos test's conversations.
var chaosAccounts = []string{turn.Operator, "red", "green", "blue"}

// liveConfig is the config file of one victim, which the test changes under it.
type liveConfig struct {
	path string
	// mutex keeps the victim from being started while its file is broken, and guards the fields below.
	mutex sync.Mutex
	// processes holds every process that has run on the file, with the present one last.
	processes []*process
}

// newLiveConfig gives a victim a config file of its own, and starts it through launch, which gets the setting for that.
func (w *world) newLiveConfig(v *victim, launch func(setting string) *process) *liveConfig {
	live := &liveConfig{path: w.path(v.name + ".json5")}
	live.write(w, w.config.Text())
	v.start = func() *process {
		live.mutex.Lock()
		defer live.mutex.Unlock()
		started := launch("TURNPIKE_CONFIG=" + live.path)
		live.processes = append(live.processes, started)
		return started
	}
	return live
}

func (c *liveConfig) write(w *world, text string) {
	err := os.WriteFile(c.path+".new", []byte(text), 0o600)
	if err == nil {
		err = os.Rename(c.path+".new", c.path)
	}
	if err != nil {
		w.t.Error(err)
	}
}

// change saves a new config. With abruptly, it first has the process read half of it, and signals after each write.
func (c *liveConfig) change(w *world, text string, abruptly bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	present := c.processes[len(c.processes)-1]
	// A process that is still starting would end at a broken file, or at the signal.
	if abruptly && strings.Contains(present.stderr.String(), `ready"`) {
		c.write(w, text[:len(text)/2])
		present.signal(syscall.SIGHUP)
		time.Sleep(chaosFaultGap / 10)
		defer present.signal(syscall.SIGHUP)
	}
	c.write(w, text)
}

// keepReloading changes the accounts' shares, and the parallel backend's width and settings, until the calm.
func (w *world) keepReloading(victims []*victim, random *rand.Rand, calm *atomic.Bool) {
	// The world's own config is in use whenever a victim starts, so this changes another.
	config := testfleet.NewConfigFile(program(w.t, "stubcli"), w.stub.Folder)
	addChaosConfig(config)
	for round := 0; !calm.Load(); round++ {
		for _, account := range chaosAccounts[1:] {
			config.Set("accounts."+account+".weight", 1+random.IntN(5))
			config.Set("accounts."+account+".maxRunning", (2+random.IntN(10))**chaosScale)
		}
		config.AddStub("stub-cli", func(c *backends.Config) {
			c.Serialize, c.SideEffects = new(false), new(false)
			c.MaxConcurrent = []int{0, 8, 16}[random.IntN(3)] * *chaosScale
			c.Env = map[string]string{"ROUND": fmt.Sprint(round / 2)}
		})
		for _, v := range victims {
			if v.config != nil {
				v.config.change(w, config.Text(), random.IntN(3) == 0)
			}
		}
		time.Sleep(chaosFaultGap)
	}
}

// countLogged returns how often the victims' processes have logged a text.
func countLogged(victims []*victim, text string) (count int) {
	for _, v := range victims {
		if v.config == nil {
			continue
		}
		for _, ran := range v.config.processes {
			count += strings.Count(ran.stderr.String(), text)
		}
	}
	return count
}
