package turn

import "time"

// Activity is what the fleet did in the last hour, or since the dispatcher started if that is later.
type Activity struct {
	// Minutes has no gaps. The last one is the present minute, which is not over yet.
	Minutes []Minute `json:"minutes"`
}

// Minute counts what happened to the fleet's turns in the minute that starts at At.
type Minute struct {
	At time.Time `json:"at"`
	// Finished counts the turns that ended in any state, and Failed those among them that failed.
	Finished int `json:"finished"`
	Failed   int `json:"failed"`
	// Started counts the attempts that began, and WaitSeconds adds up how long they had waited for a worker.
	Started     int     `json:"started"`
	WaitSeconds float64 `json:"waitSeconds"`
}
