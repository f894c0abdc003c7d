package cli

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/dashboard"
	"github.com/lbctl/lbctl/internal/wake"
)

// progress tells the daemon's dashboard how far a deploy is. The deploy does not depend on being heard.
type progress struct {
	step    atomic.Pointer[string]
	changed chan struct{}
}

// say prints a step, and has it reported.
func (d *deploy) say(format string, args ...any) {
	d.remote.say(format, args...)
	d.progress.step.Store(new(fmt.Sprintf(format, args...)))
	wake.Nudge(d.progress.changed)
}

// reportProgress goes on until the function that it returns is given the outcome.
func (d *deploy) reportProgress(ctx context.Context) (end func(error)) {
	d.progress.step.Store(new("it is starting the new endpoints"))
	d.progress.changed = make(chan struct{}, 1)
	tell := func(outcome dashboard.DeployOutcome, step string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dashboard.DeployBeat)
		defer cancel()
		_ = d.ReportDeploy(ctx, dashboard.Deploy{Service: d.service, Step: fmt.Sprintf("%.500s", step), Outcome: outcome})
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
		if err != nil {
			tell(dashboard.DeployFailed, err.Error())
		} else {
			tell(dashboard.DeployDone, *d.progress.step.Load())
		}
	}
}
