// Package deploy replaces a service's endpoints with new ones, through a daemon's API, and goes back if those are worse.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

// Options are what the user has asked for. They must be valid.
type Options struct {
	// Owner and Node are those of endpoints that are given by their addresses.
	Owner, Node string
	// Timeout is how long the new endpoints have to serve.
	Timeout      time.Duration
	DrainTimeout string
	Cut          bool
	// Steps has each share of the trial in percent. With none, there is no trial.
	Steps []int
	// Watch is the longest that a step lasts. With WatchAll it lasts that long, however well it goes.
	Watch    time.Duration
	WatchAll bool
	// Cause is for the daemon's history.
	Cause   string
	Console Console
}

// A Console takes what a deploy has to tell.
type Console interface {
	// Say takes a line of progress, and Warn a warning.
	Say(format string, args ...any)
	Warn(format string, args ...any)
	// Log takes the output of Compose, and of containers that fail.
	Log() io.Writer
	// Result takes the endpoints that a service has gained and lost.
	Result(serving, removed []lb.EndpointStatus) error
}

// A release is what a deploy brings in, and what it replaces.
type release interface {
	// services returns those that it has endpoints of.
	services() []string
	// bringsNew reports whether any of those is new.
	bringsNew() bool
	// start brings in the new endpoints, and returns them once they serve.
	start(ctx context.Context) ([]lb.EndpointStatus, error)
	// undo takes out whatever start has brought in, for a reason.
	undo(ctx context.Context, reason error) error
	// replaced returns the release that it takes the place of, if there is one.
	replaced() (replica.Release, bool)
	// finish takes out the old endpoints, and returns them.
	finish(ctx context.Context) ([]lb.EndpointStatus, error)
}

// A deploy has what all releases share.
type deploy struct {
	*httpapi.Client
	Options
	service string
	trial   trial
	// isRollback is whether it goes back, and usesLast whether that is to the last release that is kept.
	isRollback, usesLast bool
	// before has the service as it was, and kept the releases that it had had.
	before   httpapi.Status
	kept     replica.Releases
	progress progress
}

// execute deploys the release that a function returns, once it has the present state to go by.
func (d *deploy) execute(ctx context.Context, prepare func(context.Context) (release, error)) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if err := d.look(ctx); err != nil {
		return err
	}
	rel, err := prepare(ctx)
	if err != nil {
		return err
	}

	end := d.reportProgress(ctx)
	err = d.run(ctx, rel)
	end(err)
	return err
}

func (d *deploy) look(ctx context.Context) (err error) {
	if d.before, err = d.Status(ctx, d.service); err != nil {
		return err
	}
	if err := d.before.CheckMembersLive("deployed"); err != nil {
		return err
	}
	d.kept, err = d.Releases(ctx, d.service)
	return err
}

// run goes back if the new endpoints do not serve, or are worse. Past their trial, it goes on to the end.
func (d *deploy) run(ctx context.Context, rel release) error {
	endTrial, err := d.beginTrial(ctx, rel)
	if err != nil {
		return fmt.Errorf("nothing was deployed: %w", err)
	}
	defer endTrial()
	added, err := d.try(ctx, rel)
	if err != nil {
		return err
	}

	d.progress.serves = true
	ctx = context.WithoutCancel(ctx)
	recordErr := d.record(ctx, rel)
	removed, err := rel.finish(ctx)
	if err = errors.Join(recordErr, err); err == nil {
		outcome := map[bool]string{false: "deployed", true: "rolled back"}[d.isRollback]
		rivals := d.describeRivals(slices.Concat(added, removed))
		d.say("%s is %s: %d serving, %d removed%s", d.service, outcome, len(added), len(removed), rivals)
	}
	if err != nil {
		err = fmt.Errorf("the new endpoints serve, but: %w", err)
	}
	return errors.Join(err, d.Console.Result(added, removed))
}

// try brings in the new endpoints, and returns them once they have passed their trial. Otherwise it takes them out again.
func (d *deploy) try(ctx context.Context, rel release) ([]lb.EndpointStatus, error) {
	added, err := rel.start(ctx)
	if err == nil {
		err = d.watchTrial(ctx, added)
	}
	if ctx.Err() != nil {
		err = exit.ErrInterrupted
	}
	if err == nil {
		return added, nil
	}

	if errors.As(err, new(replica.BadRelease)) {
		err = fmt.Errorf("the new release is worse than the old, and was taken back: %w", err)
	}
	if undoErr := rel.undo(context.WithoutCancel(ctx), err); undoErr != nil {
		return nil, exit.Errorf(exit.Failed, "%w\nand the new endpoints could not be taken out: %w", err, undoErr)
	}
	return nil, fmt.Errorf("nothing was deployed: %w", err)
}

// record keeps the release that is being replaced, for a rollback. A rollback uses one up, so that the next goes further back.
func (d *deploy) record(ctx context.Context, rel release) error {
	past := d.kept.Past
	old, hasOld := rel.replaced()
	switch {
	case d.usesLast:
		past = past[:len(past)-1]
	case hasOld && !d.isRollback:
		old.Replaced = time.Now()
		past = append(past[max(len(past)-replica.MaxReleases+1, 0):], old)
	}
	if err := d.KeepReleases(ctx, replica.Releases{Service: d.service, Past: past}); err != nil {
		return fmt.Errorf("its earlier releases could not be stored: %w", err)
	}
	return nil
}

// awaitServing returns the endpoints once they serve, in a fleet on every member.
func (d *deploy) awaitServing(ctx context.Context, selectors []lb.Selector, deadline time.Time) ([]lb.EndpointStatus, error) {
	var serving []lb.EndpointStatus
	for _, s := range selectors {
		found, err := d.Endpoints(ctx, s, max(time.Until(deadline).Round(time.Millisecond), time.Second))
		if err != nil {
			return nil, err
		}
		d.say("%s is serving", s)
		serving = append(serving, found...)
	}
	// One may have failed again while another was awaited.
	for _, s := range selectors {
		if _, err := d.Endpoints(ctx, s, time.Second); err != nil {
			return nil, err
		}
	}
	return serving, nil
}

// drainAll drains endpoints side by side, and returns when all have ended.
func (d *deploy) drainAll(ctx context.Context, endpoints []lb.EndpointStatus) error {
	for _, e := range endpoints {
		d.say("%s/%s is draining", e.Service, e.ID)
	}
	return inParallel(endpoints, func(e lb.EndpointStatus) error {
		ev := d.event(lb.Drain, e)
		ev.Timeout, ev.Cut = d.DrainTimeout, d.Cut
		result, err := d.Drain(ctx, ev, func(drain.Result) {})
		if errors.Is(err, lb.ErrNotFound) {
			return nil
		}
		if err = cmp.Or(err, exit.OfDrain(result, d.Cut)); err != nil {
			return fmt.Errorf("%s/%s: %w", e.Service, e.ID, err)
		}
		return nil
	})
}

func inParallel[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = do(item) })
	}
	group.Wait()
	return errors.Join(errs...)
}

func (d *deploy) event(kind lb.EventType, e lb.EndpointStatus) httpapi.Event {
	return httpapi.Event{Type: string(kind), Service: e.Service, ID: e.ID, Owner: e.Owner, Cause: d.Cause}
}
