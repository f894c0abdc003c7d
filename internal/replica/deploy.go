package replica

import (
	"encoding/json"
	"time"

	"github.com/lbctl/lbctl/lb/spec"
)

// TrialLease is how long a trial lasts after its last step, so that one whose deploy was killed ends by itself.
const TrialLease = 30 * time.Second

// A TrialStep is one step of a trial, in which a service's new endpoints get only a share of its requests.
type TrialStep struct {
	Service string      `json:"service"`
	Action  TrialAction `json:"action"`
	// Deploy tells the deploy that takes the step from any other. A service has one at a time.
	Deploy string `json:"deploy"`
	// Untried has, for [BeginTrial], the ids of the endpoints that count as new though they are there.
	Untried []string `json:"untried,omitempty"`
	// Percent is their share, and Watch is the longest that they are compared with the old. At [Whole] they are not.
	Percent int           `json:"percent,omitempty"`
	Watch   time.Duration `json:"watch,omitempty"`
	// Slow has the watch go on, though enough requests have shown no fault.
	Slow bool `json:"slow,omitempty"`
}

// Whole is the share at which a trial changes no weight, and only keeps other deploys away.
const Whole = 100

// TrialAction is what a step does.
type TrialAction string

// The actions.
const (
	BeginTrial TrialAction = "begin" // the endpoints that come from now on are new
	ShareTrial TrialAction = "share"
	RenewTrial TrialAction = "renew" // only its lease
	EndTrial   TrialAction = "end"
)

// BadRelease is the error of a watch that has found the new endpoints clearly worse than the old.
type BadRelease struct{ Evidence string }

func (b BadRelease) Error() string { return b.Evidence }

// MaxReleases is how many of a service's releases are kept.
const MaxReleases = 5

// Releases are those that a service's deploys have replaced, oldest first.
type Releases struct {
	Service string    `json:"service"`
	Past    []Release `json:"past"`
	// Untried has the ids of the endpoints that a deploy has brought in, and has neither accepted nor taken back.
	Untried []string `json:"untried,omitempty"`
}

// IsEmpty reports whether there is nothing to keep.
func (r Releases) IsEmpty() bool { return len(r.Past)+len(r.Untried) == 0 }

// A Release is either endpoints of one owner, or containers.
type Release struct {
	Replaced  time.Time       `json:"replaced"`
	Owner     string          `json:"owner,omitempty"`
	Endpoints []spec.Endpoint `json:"endpoints,omitempty"`
	// Container has the keys of a Compose service that its containers differed by. Their environment may have secrets.
	Container map[string]json.RawMessage `json:"container,omitempty"`
}
