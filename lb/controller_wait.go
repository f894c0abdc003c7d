package lb

import (
	"context"
	"fmt"
	"slices"

	"github.com/lbctl/lbctl/internal/reconcile"
)

// Wait returns nil once the change with the given revision is stored, and
// HAProxy is confirmed to have it. Revision 0 stands for HAProxy's first state.
//
// Each change is confirmed by itself: one that the socket can make does not
// wait behind an earlier one that needs a reload. Nor does a re-add wait for
// its forced reload, since the endpoint is back in rotation before it.
func (c *Controller) Wait(ctx context.Context, revision Revision) error {
	return c.store.Wait(ctx, revision)
}

// WaitServing returns nil once every endpoint that a selector picks is serving.
// It fails at once for one that is in a state which no health check can end.
// For a service that has no endpoints, it waits for the first.
func (c *Controller) WaitServing(ctx context.Context, s Selector) error {
	revision := c.store.Revision()
	var behind EndpointStatus
	var empty bool
	err := c.store.Await(ctx, func(r reconcile.Report) (bool, error) {
		all, err := c.Endpoints(s)
		empty = len(all) == 0
		if err != nil {
			return false, err
		}
		i := slices.IndexFunc(all, func(e EndpointStatus) bool { return e.State != Serving })
		if i < 0 {
			return r.Seen >= uint64(revision) && !empty, nil
		}
		behind = all[i]
		if !slices.Contains([]State{Starting, Down, Standby}, behind.State) {
			return false, fmt.Errorf("%s/%s will not serve: it is %s: %s", behind.Service, behind.ID, behind.State, behind.Reason)
		}
		return false, nil
	})
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case empty:
		return fmt.Errorf("%s has no endpoints: %w", s.Service, err)
	case behind.State != "":
		return fmt.Errorf("%s/%s is still %s: %s: %w", behind.Service, behind.ID, behind.State, behind.Reason, err)
	default:
		return err
	}
}
