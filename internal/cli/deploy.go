package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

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
	remote
	deployFlags
	service string
	trial   trial
	// isRollback is whether it goes back, and usesLast whether that is to the last release that is kept.
	isRollback, usesLast bool
	// before has the service as it was, and kept the releases that it had had.
	before   httpapi.Status
	kept     replica.Releases
	progress progress
}

type deployFlags struct {
	owner, node  string
	timeout      time.Duration
	drainTimeout string
	cut          bool
}

func deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy {SERVICE ID=ADDRESS... | [SERVICE] --compose}",
		Short: "Bring in new endpoints, and take out the old once the new ones do as well",
		Long: `Bring in new endpoints, and take out the old once the new ones do as well.

It adds the endpoints, and waits until they all serve. It gives them a small
share of the requests, then a larger one, and compares them with the old. Then
it drains and removes the owner's others. If the new ones do not serve in time,
or are clearly worse, or it is interrupted first, they go and the old ones stay.

With --compose, run it in the folder of a Compose project. It starts new
containers beside the old, and in the end drains, stops and removes the old.
With no service it deploys each balanced one that has changed, after the jobs
that those wait for, such as a migration.`,
		Example: "  lbctl deploy shop v2-a=10.0.0.7:8080 v2-b=10.0.0.8:8080\n" +
			"  docker compose pull && lbctl deploy --compose\n" +
			"  lbctl deploy shop --compose --steps 5,25,50 --watch 10m",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: completeServices,
	}
	var d deploy
	compose := cmd.Flags().Bool("compose", false, "replace the service's containers, by Docker Compose")
	cmd.Flags().StringVar(&d.owner, "owner", "", "whose endpoints to replace (default api)")
	cmd.Flags().StringVar(&d.node, "node", "", "the machine that the new ones run on")
	d.trial.addFlags(cmd)
	d.addFlags(cmd)
	return withDaemon(cmd, func(r remote, args []string) error {
		endpoints := args[min(len(args), 1):]
		switch {
		case *compose == (len(endpoints) > 0):
			return usagef("give either a service and endpoints as ID=ADDRESS, or --compose")
		case *compose && d.owner+d.node != "":
			return usagef("--owner and --node do not go with --compose")
		}
		if err := d.trial.readFlags(cmd); err != nil {
			return err
		}
		if len(args) == 0 {
			return d.deployProject(r)
		}
		return d.execute(r, args[0], func(ctx context.Context) (release, error) {
			if *compose {
				return newComposeRelease(ctx, &d, nil)
			}
			return parseListedRelease(&d, endpoints)
		})
	})
}

// addFlags adds those that a rollback has too.
func (d *deploy) addFlags(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&d.timeout, "timeout", time.Minute, "how long the new ones have to serve (as restart's --wait)")
	cmd.Flags().StringVar(&d.drainTimeout, "drain-timeout", "",
		"the `duration` of each drain (default the service's drain_timeout)")
	cmd.Flags().BoolVar(&d.cut, "cut", false, "at a drain's deadline, end what is open")
}

func (d *deploy) checkFlags() error {
	if _, err := config.ParseDuration(cmp.Or(d.drainTimeout, "1s")); err != nil {
		return usagef("--drain-timeout: %v", err)
	}
	if d.timeout <= 0 {
		return usagef("--timeout must be more than 0")
	}
	return nil
}

// execute deploys the release that a function returns, once it has the present state to go by.
func (d *deploy) execute(r remote, service string, prepare func(context.Context) (release, error)) error {
	if err := d.checkFlags(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(r.cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	d.remote, d.service = r, service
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
	if err := checkMembersLive(d.before.Fleet, "deployed"); err != nil {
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
	if d.json {
		return errors.Join(err, printJSON(d.cmd, map[string][]lb.EndpointStatus{
			"serving": added, "removed": append([]lb.EndpointStatus{}, removed...),
		}))
	}
	if err != nil {
		return fmt.Errorf("the new endpoints serve, but: %w", err)
	}
	return nil
}

// try brings in the new endpoints, and returns them once they have passed their trial. Otherwise it takes them out again.
func (d *deploy) try(ctx context.Context, rel release) ([]lb.EndpointStatus, error) {
	added, err := rel.start(ctx)
	if err == nil {
		err = d.watchTrial(ctx, added)
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	if err == nil {
		return added, nil
	}

	if errors.As(err, new(replica.BadRelease)) {
		err = fmt.Errorf("the new release is worse than the old, and was taken back: %w", err)
	}
	if undoErr := rel.undo(context.WithoutCancel(ctx), err); undoErr != nil {
		err = fmt.Errorf("%w\nand the new endpoints could not be taken out: %w", err, undoErr)
		return nil, exit{code: exitFailed, error: err}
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
		ev.Timeout, ev.Cut = d.drainTimeout, d.cut
		result, err := d.Drain(ctx, ev, func(drain.Result) {})
		if errors.Is(err, lb.ErrNotFound) {
			return nil
		}
		if err = cmp.Or(err, drainError(result, d.cut)); err != nil {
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
	return httpapi.Event{Type: string(kind), Service: e.Service, ID: e.ID, Owner: e.Owner, Cause: d.cmd.CommandPath()}
}
