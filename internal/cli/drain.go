package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

func drainCommand() *cobra.Command {
	return drainingCommand(&cobra.Command{
		Use:   "drain {SERVICE/ID | --node NODE | --address IP}",
		Short: "Take an endpoint out of rotation, and wait until nothing is in flight",
		Long: `Take an endpoint out of rotation, and wait until nothing is in flight on it.

When this returns 0, its process can be killed without failing a request. It
comes back with "add" or "start", or by itself after the service's rejoin_after.
The exit code is 3 if the deadline passed with work open, and 4 if the endpoint
was re-added first.`,
		Example: "  lbctl drain shop/shop-1 && systemctl restart shop && lbctl start shop/shop-1 --wait",
	})
}

func holdCommand() *cobra.Command {
	return drainingCommand(&cobra.Command{
		Use:   "hold {SERVICE/ID | --node NODE | --address IP}",
		Short: "Drain an endpoint, and keep it out until it is released",
		Long: `Drain an endpoint, and keep it out until it is released.

A hold lasts through restarts of the endpoint. One on a node or an address also
covers endpoints that appear there later.`,
		Example: "  lbctl hold shop/shop-1\n  lbctl hold --node host-a",
	})
}

func drainingCommand(cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(0, 1)
	t := newTarget(cmd, true)
	cmd.Flags().StringVar(&t.Timeout, "timeout", "",
		"the `duration` to wait for work in flight (default the service's drain_timeout)")
	cmd.Flags().BoolVar(&t.Cut, "cut", false, "end what is still open at the deadline")
	if cmd.Name() == "hold" {
		cmd.Flags().StringVar(&t.Cause, "reason", t.Cause, "why it is held, for whoever finds it so")
	}
	return withDaemon(cmd, func(r remote, args []string) error {
		selector, err := t.parse(args)
		if err != nil {
			return err
		}
		r.warnOfReach(t, selector)
		result, err := r.drain(t, selector)
		if err != nil {
			return err
		}
		endpoints, err := r.Endpoints(cmd.Context(), selector, 0)
		if err != nil && !errors.Is(err, lb.ErrNotFound) {
			return err
		}
		if r.json {
			err = printJSON(cmd, struct {
				drain.Result
				Endpoints []lb.EndpointStatus `json:"endpoints"`
			}{result, append([]lb.EndpointStatus{}, endpoints...)})
			return errors.Join(err, exit.OfDrain(result, t.Cut))
		}
		r.printEndpoints(t, endpoints)
		switch {
		case slices.ContainsFunc(endpoints, func(e lb.EndpointStatus) bool { return !e.RejoinAt.IsZero() }):
			printf(cmd, "To keep it out for longer, use \"lbctl hold\".\n")
		case len(endpoints) == 0 && t.Type == "hold":
			printf(cmd, "%s is held, and has no endpoint at present\n", selector)
		case len(endpoints) == 0:
			printf(cmd, "%s has been removed\n", selector)
		}
		return exit.OfDrain(result, t.Cut)
	})
}

// warnOfReach says if a selector picks nothing, or all that a service has serving.
func (r remote) warnOfReach(t *target, selector lb.Selector) {
	ctx := r.cmd.Context()
	picked, err := r.Endpoints(ctx, selector, 0)
	if len(picked) == 0 && selector.ID == "" && (err == nil || errors.Is(err, lb.ErrNotFound)) {
		r.Warn("%s matches no endpoint", selector)
	}
	picked = slices.DeleteFunc(picked, func(e lb.EndpointStatus) bool { return !isServing(e) || t.isStale(e) })
	var seen set.Set[string]
	for _, e := range picked {
		if !seen.Add(e.Service) {
			continue
		}
		all, _ := r.Endpoints(ctx, lb.Selector{Service: e.Service}, 0)
		staysIn := func(other lb.EndpointStatus) bool {
			isOther := func(p lb.EndpointStatus) bool { return p.Selector() == other.Selector() }
			return isServing(other) && !slices.ContainsFunc(picked, isOther)
		}
		if !slices.ContainsFunc(all, staysIn) {
			r.Warn("this takes the last serving endpoint of %s", e.Service)
		}
	}
}

func (r remote) drain(t *target, selector lb.Selector) (drain.Result, error) {
	return r.Drain(r.cmd.Context(), t.Event, func(progress drain.Result) {
		if !r.json && progress.Open > 0 {
			printf(r.cmd, "draining %s: %d in flight\n", selector, progress.Open)
		}
	})
}

func isServing(e lb.EndpointStatus) bool { return e.State == lb.Serving }

func isDrainingOrDrained(e lb.EndpointStatus) bool {
	return e.State == lb.Draining || e.State == lb.Drained
}
