package dashboard

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"
)

// DeploysPath is where a [Deploy] is posted. It is no part of the API's promise.
const DeploysPath = "/dashboard/deploys"

// Deploy is the progress of one deploy.
type Deploy struct {
	// ID tells it from another of the same service.
	ID       string        `json:"id"`
	Service  string        `json:"service"`
	Rollback bool          `json:"rollback"`
	Step     string        `json:"step"`
	Outcome  DeployOutcome `json:"outcome"`
	// Heard and Earlier, the steps before this one, are set by the daemon.
	Heard   time.Time `json:"heard"`
	Earlier []string  `json:"earlier"`
}

// DeployOutcome is how a deploy stands.
type DeployOutcome string

// The outcomes.
const (
	DeployRunning DeployOutcome = "running"
	DeployDone    DeployOutcome = "done"
	DeployPartial DeployOutcome = "partial" // the new endpoints serve, and something is left to see to
	DeployFailed  DeployOutcome = "failed"
	DeployUnheard DeployOutcome = "unheard" // it was running, and has stopped reporting
)

const (
	// DeployBeat is how often one that runs is to report.
	DeployBeat = 2 * time.Second
	// memory is how long one is listed after its last report.
	memory = 10 * time.Minute
	most   = 10
)

// deployBoard has the last report of each deploy. The zero value is ready, and it is safe for concurrent use.
type deployBoard struct {
	mu     sync.Mutex
	latest []Deploy
}

// ServeHTTP takes a report.
func (b *deployBoard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var report Deploy
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8<<10)).Decode(&report)
	if err != nil || !slices.Contains([]DeployOutcome{DeployRunning, DeployDone, DeployPartial, DeployFailed}, report.Outcome) {
		http.Error(w, "the body must be a deploy's progress, of at most 8 KiB", http.StatusBadRequest)
		return
	}
	b.note(report)
	_ = json.NewEncoder(w).Encode(report)
}

func (b *deployBoard) note(report Deploy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	report.Heard, report.Earlier = time.Now(), nil
	if i := slices.IndexFunc(b.latest, func(old Deploy) bool { return old.ID == report.ID }); i >= 0 {
		old := b.latest[i]
		if report.Earlier = old.Earlier; old.Step != report.Step {
			report.Earlier = lastOf(append(slices.Clip(old.Earlier), old.Step))
		}
		b.latest[i] = report
		return
	}
	b.latest = slices.DeleteFunc(b.latest, func(old Deploy) bool {
		return old.Service == report.Service && old.Outcome != DeployRunning
	})
	slices.SortFunc(b.latest, func(x, y Deploy) int { return y.Heard.Compare(x.Heard) })
	b.latest = slices.Insert(b.latest[:min(len(b.latest), most-1)], 0, report)
}

// List returns the recent ones.
func (b *deployBoard) List() []Deploy {
	b.mu.Lock()
	defer b.mu.Unlock()
	list := []Deploy{}
	for _, report := range b.latest {
		age := time.Since(report.Heard)
		if report.Outcome == DeployRunning && age > 5*DeployBeat {
			report.Outcome = DeployUnheard
		}
		if age < memory {
			list = append(list, report)
		}
	}
	return list
}
