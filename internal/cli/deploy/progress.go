package deploy

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/dashboard"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// progress tells the daemon's dashboard how far a deploy is. The deploy does not depend on being heard.
type progress struct {
	step    atomic.Pointer[string]
	changed chan struct{}
	// serves is whether the new endpoints are in for good, and hasRivals whether others serve beside them.
	serves, hasRivals bool
}

// say prints a step, and has it reported.
func (d *deploy) say(format string, args ...any) {
	d.Console.Say(format, args...)
	d.progress.step.Store(new(fmt.Sprintf(format, args...)))
	wake.Nudge(d.progress.changed)
}

// reportProgress goes on until the function that it returns is given the outcome.
func (d *deploy) reportProgress(ctx context.Context) (end func(error)) {
	d.progress.step.Store(new("it is starting the new endpoints"))
	d.progress.changed = make(chan struct{}, 1)
	report := dashboard.Deploy{ID: rand.Text(), Service: d.service, Rollback: d.isRollback}
	tell := func(outcome dashboard.DeployOutcome, step string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dashboard.DeployBeat)
		defer cancel()
		report.Step, report.Outcome = fmt.Sprintf("%.500s", step), outcome
		_ = d.ReportDeploy(ctx, report)
	}

	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			tell(dashboard.DeployRunning, *d.progress.step.Load())
			select {
			case <-stop:
				return
			case <-d.progress.changed:
			case <-time.After(dashboard.DeployBeat):
			}
		}
	}()
	return func(err error) {
		close(stop)
		<-stopped
		switch {
		case err != nil && d.progress.serves:
			tell(dashboard.DeployPartial, err.Error())
		case err != nil:
			tell(dashboard.DeployFailed, err.Error())
		case d.progress.hasRivals:
			tell(dashboard.DeployPartial, *d.progress.step.Load())
		default:
			tell(dashboard.DeployDone, *d.progress.step.Load())
		}
	}
}

// describeRivals names the endpoints that served before the deploy, and that it has neither brought nor removed.
func (d *deploy) describeRivals(touched []lb.EndpointStatus) string {
	var rivals []string
	for _, service := range d.before.Services {
		for _, e := range service.Endpoints {
			isIt := func(other lb.EndpointStatus) bool { return other.ID == e.ID && other.Owner == e.Owner }
			if e.State == lb.Serving && !slices.ContainsFunc(touched, isIt) {
				rivals = append(rivals, e.ID+" of "+e.Owner)
			}
		}
	}
	if d.progress.hasRivals = len(rivals) > 0; !d.progress.hasRivals {
		return ""
	}
	return "; still serving beside them: " + prose.Few(slices.Values(rivals))
}
