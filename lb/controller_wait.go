package lb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/wake"
)

// progress lets callers wait on the reconciler.
type progress struct {
	mu      sync.Mutex
	report  reconcile.Report
	ended   error
	changed wake.Signal
}

func (p *progress) publish(r reconcile.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = r
	p.changed.Broadcast()
}

// setTrouble corrects the latest report, until the next.
func (p *progress) setTrouble(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Trouble = err
}

func (p *progress) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = err
	p.report.Trouble = err
	p.changed.Broadcast()
}

func (p *progress) latest() reconcile.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report
}

// await calls done after each of the reconciler's passes, until it returns true or an error.
func (p *progress) await(ctx context.Context, done func(reconcile.Report) (bool, error)) error {
	for {
		p.mu.Lock()
		r := p.report
		ended := p.ended
		changed := p.changed.Next()
		p.mu.Unlock()
		if ok, err := done(r); ok || err != nil {
			return err
		}
		if ended != nil {
			return ended
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if r.Trouble != nil {
				return errorf(ErrUnreachable, "%w: %w", r.Trouble, context.Cause(ctx))
			}
			return context.Cause(ctx)
		}
	}
}

// Wait returns nil once the change with the given revision is stored, and
// HAProxy is confirmed to have it. Revision 0 stands for HAProxy's first state.
//
// Each change is confirmed by itself: one that the socket can make does not
// wait behind an earlier one that needs a reload. Nor does a re-add wait for
// its forced reload, since the endpoint is back in rotation before it.
func (c *Controller) Wait(ctx context.Context, revision Revision) error {
	// Whatever HAProxy makes of it, the change is stored before the caller hears anything.
	if err := c.store.awaitStored(ctx, revision); err != nil {
		return err
	}
	return c.progress.await(ctx, func(r reconcile.Report) (bool, error) {
		return r.IsLive(uint64(revision)), obstacle(r.Open[uint64(revision)])
	})
}

// obstacle makes what stands in a change's way match one of this package's errors.
func obstacle(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(reconcile.RefusalError)):
		return errorf(ErrRejected, "%w", err)
	default:
		return errorf(ErrReload, "%w", err)
	}
}

// Confirm is [Controller.Wait] for a caller who would sooner hear of an outage than
// wait it out: it fails with [ErrUnreachable] if HAProxy is down at the end of any ten seconds.
func (c *Controller) Confirm(ctx context.Context, revision Revision) error {
	for {
		spell, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := c.Wait(spell, revision)
		cancel()
		switch {
		case errors.Is(err, ErrUnreachable):
			return fmt.Errorf("the change is stored, and waits for HAProxy: %w", err)
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
			return err
		case !c.Alive():
			return errorf(ErrUnreachable, "the change is made, and waits for lbctl: %w", errStalled)
		}
	}
}

// WaitServing returns nil once every endpoint that a selector picks is serving.
// It fails at once for one that is in a state which no health check can end.
// For a service that has no endpoints, it waits for the first.
func (c *Controller) WaitServing(ctx context.Context, s Selector) error {
	_, revision := c.store.snapshot()
	var behind EndpointStatus
	var empty bool
	err := c.progress.await(ctx, func(r reconcile.Report) (bool, error) {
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
		if behind.State != Starting && behind.State != Down {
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
