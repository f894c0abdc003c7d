package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/input/config"
	"github.com/lbctl/lbctl/lb"
)

// A release is what a deploy brings in, and what it replaces.
type release interface {
	// start brings in the new endpoints, and returns them once they serve.
	start(ctx context.Context) ([]lb.EndpointStatus, error)
	// undo takes out whatever start has brought in.
	undo(ctx context.Context) error
	// finish takes out the old endpoints, and returns them.
	finish(ctx context.Context) ([]lb.EndpointStatus, error)
}

// A deploy has what all releases share.
type deploy struct {
	remote
	service, owner, node string
	timeout              time.Duration
	drainTimeout         string
	cut                  bool
	// before has the services as they were.
	before   []lb.ServiceStatus
	progress progress
}

func deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy SERVICE {ID=ADDRESS... | --compose}",
		Short: "Bring in new endpoints, and take out the old once the new ones serve",
		Long: `Bring in new endpoints, and take out the old once the new ones serve.

It adds the endpoints, waits until they all serve, and then drains and removes
the owner's others. If they do not serve in time, or it is interrupted first,
the new ones go and the old ones stay.

With --compose, run it in the folder of a Compose project. It starts new
containers beside the old, and then drains, stops and removes the old.`,
		Example: "  lbctl deploy shop v2-a=10.0.0.7:8080 v2-b=10.0.0.8:8080\n" +
			"  docker compose pull && lbctl deploy shop --compose",
		Args:              arguments(1, math.MaxInt),
		ValidArgsFunction: completeServices,
	}
	var d deploy
	compose := cmd.Flags().Bool("compose", false, "replace the service's containers, by Docker Compose")
	cmd.Flags().StringVar(&d.owner, "owner", "", "whose endpoints to replace (default api)")
	cmd.Flags().StringVar(&d.node, "node", "", "the machine that the new ones run on")
	cmd.Flags().DurationVar(&d.timeout, "timeout", time.Minute, "how long the new ones have to serve (as restart's --wait)")
	cmd.Flags().StringVar(&d.drainTimeout, "drain-timeout", "",
		"the `duration` of each drain (default the service's drain_timeout)")
	cmd.Flags().BoolVar(&d.cut, "cut", false, "at a drain's deadline, end what is open")
	return withDaemon(cmd, func(r remote, args []string) error {
		if err := d.validate(*compose, args[1:]); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
		defer stop()
		d.remote, d.service = r, args[0]
		rel, err := d.prepare(ctx, *compose, args[1:])
		if err != nil {
			return err
		}
		end := d.reportProgress(ctx)
		err = d.run(ctx, rel)
		end(err)
		return err
	})
}

func (d *deploy) validate(compose bool, endpoints []string) error {
	if _, err := config.ParseDuration(cmp.Or(d.drainTimeout, "1s")); err != nil {
		return usagef("--drain-timeout: %v", err)
	}
	switch {
	case compose == (len(endpoints) > 0):
		return usagef("give either endpoints as ID=ADDRESS, or --compose")
	case compose && d.owner+d.node != "":
		return usagef("--owner and --node do not go with --compose")
	case d.timeout <= 0:
		return usagef("--timeout must be more than 0")
	default:
		return nil
	}
}

func (d *deploy) prepare(ctx context.Context, compose bool, endpoints []string) (release, error) {
	status, err := d.Status(ctx, d.service)
	if err != nil {
		return nil, err
	}
	if err := checkMembersLive(status.Fleet, "deployed"); err != nil {
		return nil, err
	}
	d.before = status.Services
	if compose {
		return newComposeRelease(ctx, d, status.Sources)
	}
	return newListedRelease(d, endpoints)
}

// run goes back if the new endpoints do not serve. Once they do, it goes on to the end.
func (d *deploy) run(ctx context.Context, rel release) error {
	added, err := rel.start(ctx)
	if ctx.Err() != nil {
		err = errInterrupted
	}
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		if undoErr := rel.undo(ctx); undoErr != nil {
			return exit{code: exitFailed, error: fmt.Errorf("%w\nand the new endpoints could not be taken out: %w", err, undoErr)}
		}
		return fmt.Errorf("nothing was deployed: %w", err)
	}

	removed, err := rel.finish(ctx)
	if err == nil {
		d.say("%s is deployed: %d serving, %d removed", d.service, len(added), len(removed))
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
	return httpapi.Event{Type: string(kind), Service: e.Service, ID: e.ID, Owner: e.Owner, Cause: "lbctl deploy"}
}
