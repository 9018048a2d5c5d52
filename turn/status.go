package turn

import "time"

// Status is the fleet as one dispatcher sees it.
type Status struct {
	Lanes       []LaneStatus `json:"lanes"`
	Workers     []Member     `json:"workers"`
	Dispatchers []Member     `json:"dispatchers"`
	Cooldowns   []Cooldown   `json:"cooldowns"`
	// Lost lists the workers that died in the last hour and have not come back, the latest first.
	Lost []LostWorker `json:"lost,omitempty"`
	// Accounts lists those that the config names or that have open turns, the busiest first.
	Accounts []AccountStatus `json:"accounts,omitempty"`
	// Asking counts the turns that have a pending approval.
	Asking int `json:"asking"`
	// Warnings names what an operator should look at, such as processes whose configs differ.
	Warnings []string `json:"warnings"`
}

// LaneStatus describes a provider's lane, or that of a pinned agent, which is named "@agent".
type LaneStatus struct {
	Name string `json:"name"`
	// Width is how many turns may run at once; 0 means any number.
	Width   int  `json:"width"`
	Paused  bool `json:"paused"`
	Waiting int  `json:"waiting"`
	Running int  `json:"running"`
	// WaitSeconds is how long the oldest waiting turn has waited.
	WaitSeconds float64 `json:"waitSeconds"`
	// Workers counts the workers that would take a turn from the lane.
	Workers int `json:"workers"`
	// Problem says why the oldest waiting turn cannot start, or on a provider's empty lane why none could. It is empty
	// if turns wait only for a slot, or for the lane's own pause to end.
	Problem string `json:"problem,omitempty"`
	// Unused marks the lane of a bundled provider that no config names, no worker has and no turn is on.
	Unused bool `json:"unused,omitempty"`
}

// AccountStatus is an account's present load, beside its share and its limits. A limit of 0 is none.
type AccountStatus struct {
	Name       string `json:"name"`
	Running    int    `json:"running"`
	Waiting    int    `json:"waiting"`
	Weight     int    `json:"weight"`
	MaxRunning int    `json:"maxRunning,omitempty"`
	MaxWaiting int    `json:"maxWaiting,omitempty"`
	// TokensToday counts tokens of all kinds since midnight in UTC.
	TokensToday  int64 `json:"tokensToday"`
	TokensPerDay int64 `json:"tokensPerDay,omitempty"`
}

// LostWorker is a worker that ended without being stopped in good order.
type LostWorker struct {
	Name        string    `json:"name"`
	LastHeardAt time.Time `json:"lastHeardAt"`
	// Killed says that its process is known to be dead. Otherwise it has fallen silent, as when its host is cut off.
	Killed bool `json:"killed,omitempty"`
}

// Member is what a worker or dispatcher announces about itself.
type Member struct {
	// ID is new for each start.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Config is a short hash of the routing in the process's config. It is equal for processes that agree.
	Config    string    `json:"config"`
	StartedAt time.Time `json:"startedAt"`
	Slots     int       `json:"slots,omitempty"`
	Running   int       `json:"running,omitempty"`
	Draining  bool      `json:"draining,omitempty"`
	Offers    []Offer   `json:"offers,omitempty"`
	// Agents lists the pinned agents that the worker serves.
	Agents []string `json:"agents,omitempty"`
	// MissingWorkspaces lists the agents whose turns the worker leaves to others, because it lacks their workspace.
	MissingWorkspaces []string `json:"missingWorkspaces,omitempty"`
}

// Offer is the status of one backend on a worker.
type Offer struct {
	Provider   string `json:"provider"`
	CLIVersion string `json:"cliVersion,omitempty"`
	// Identity is a hash of the login or key; workers with the same one share cooldowns.
	Identity string `json:"identity,omitempty"`
	// Problem, if set, says why the worker cannot run the backend, and how to fix that.
	Problem string `json:"problem,omitempty"`
	// Checking says that the worker is still checking the backend, and that Problem reports nothing worse.
	Checking bool `json:"checking,omitempty"`
	// Absent says that Problem is no fault: the backend is bundled, and is neither installed nor configured there.
	Absent bool `json:"absent,omitempty"`
	// NoLogin says that the worker found no login for the backend. It still takes turns, since it may have missed one.
	NoLogin bool `json:"noLogin,omitempty"`
}

// Cooldown keeps one login of a provider, or one of its models, out of use for a while.
type Cooldown struct {
	Provider string `json:"provider"`
	Identity string `json:"identity"`
	// Model is empty if the cooldown covers the whole login. A model that the config does not name is given as "#" and
	// a hash, because its name is one caller's text and other accounts must not see it.
	Model string `json:"model,omitempty"`
	Class Class  `json:"class"`
	// Message is in Turnpike's own words, never the vendor's.
	Message string    `json:"message"`
	Until   time.Time `json:"until"`
}

// EndCooldowns asks to end a provider's cooldowns early, on all of its logins.
type EndCooldowns struct {
	Provider string `json:"provider"`
	// Model, if set, is a Cooldown.Model. Only that model's cooldowns end then.
	Model string `json:"model,omitempty"`
}

// Matches reports whether the cooldown is one of those to end.
func (e EndCooldowns) Matches(cooldown Cooldown) bool {
	return cooldown.Provider == e.Provider && (e.Model == "" || cooldown.Model == e.Model)
}

// EndedCooldowns answers an EndCooldowns.
type EndedCooldowns struct {
	Ended []Cooldown `json:"ended"`
}

// Catalog is what an account may ask for.
type Catalog struct {
	// Default is the model that a request without one gets, if the config names one.
	Default string   `json:"default,omitempty"`
	Models  []Model  `json:"models"`
	Agents  []string `json:"agents"`
}

// Model is one usable model.
type Model struct {
	// Ref is provider/model.
	Ref   string `json:"ref"`
	Alias string `json:"alias,omitempty"`
	// Offered says that some worker can run the model's provider now.
	Offered bool `json:"offered"`
	// State says whether a turn on the model could be answered now.
	State ModelState `json:"state,omitempty"`
}

// ModelState is how a model stands in the fleet.
type ModelState string

// The states of a model.
const (
	ModelReady       ModelState = "ready"
	ModelNoLogin     ModelState = "no-login"
	ModelCooling     ModelState = "cooling-down"
	ModelPaused      ModelState = "paused"
	ModelChecking    ModelState = "checking"
	ModelUnavailable ModelState = "unavailable"
)
