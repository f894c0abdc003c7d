package deploy

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A trial is how a deploy compares its new endpoints with the old. The daemon gives the shares, and does the comparing.
type trial struct {
	// steps has the shares of Options, unless there is nothing to compare.
	steps []int
	// id is the deploy's, and services has those that are on trial.
	id       string
	services []string
}

// beginTrial keeps other deploys away, until the function that it returns is called.
// If there is to be a trial, it also keeps requests from the new endpoints. That needs an old one that serves.
func (d *deploy) beginTrial(ctx context.Context, rel release) (end func(), err error) {
	d.trial = trial{steps: d.Steps, id: rand.Text(), services: rel.services()}
	begin := replica.TrialStep{Action: replica.BeginTrial, Untried: d.kept.Untried}
	isOld := func(e lb.EndpointStatus) bool { return e.State == lb.Serving && !d.isUntried(e) }
	if len(d.trial.steps) == 0 || !rel.bringsNew() || len(d.before.EndpointsWhere(isOld)) == 0 {
		d.trial.steps, begin.Percent = nil, replica.Whole
	}
	tell := func(ctx context.Context, action replica.TrialAction) error {
		return d.stepAll(ctx, replica.TrialStep{Action: action})
	}
	lasting := context.WithoutCancel(ctx)
	if err := d.stepAll(lasting, begin); err != nil {
		_ = tell(lasting, replica.EndTrial)
		return nil, err
	}

	renewing, stop := context.WithCancel(lasting)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for wake.Pause(renewing, replica.TrialLease/4) {
			_ = tell(renewing, replica.RenewTrial) // if it runs out, the next step says so
		}
	})
	return func() {
		stop()
		renewer.Wait()
		_ = tell(lasting, replica.EndTrial) // it runs out in any case
	}, nil
}

// watchTrial gives some new endpoints each share in turn, and then lets them have their own weights.
func (d *deploy) watchTrial(ctx context.Context, added []lb.EndpointStatus) error {
	if len(d.trial.steps) == 0 {
		return nil
	}
	for _, percent := range d.trial.steps {
		d.say("the new endpoints get %d%% of the requests, for at most %s", percent, d.Watch)
		step := replica.TrialStep{Action: replica.ShareTrial, Percent: percent, Watch: d.Watch, Slow: d.WatchAll}
		if err := d.stepAll(ctx, step); err != nil {
			return err
		}
	}

	var seen lb.Recent
	for _, e := range added {
		now, err := d.Endpoints(ctx, e.Selector(), time.Second) // someone may have taken it out meanwhile
		if err != nil {
			return err
		}
		if len(now) > 0 && now[0].Recent != nil {
			seen.Requests += now[0].Recent.Requests
			seen.Failures += now[0].Recent.Failures
		}
	}
	d.say("in the last minute they had %d requests, of which %d failed", seen.Requests, seen.Failures)
	return d.stepAll(ctx, replica.TrialStep{Action: replica.ShareTrial, Percent: replica.Whole})
}

// stepAll takes a step in every service that is on trial. The first to fail ends it for the others.
func (d *deploy) stepAll(ctx context.Context, step replica.TrialStep) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	_ = inParallel(d.trial.services, func(service string) error {
		its := step
		its.Service, its.Deploy = service, d.trial.id
		if err := d.StepTrial(ctx, its); err != nil {
			fail(err)
		}
		return nil
	})
	return context.Cause(ctx)
}
