package lb

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
)

// A report is what the reconciler publishes after each pass. It is not changed afterwards.
type report struct {
	// ready is whether HAProxy has been confirmed to serve the first state.
	ready bool
	// seen is the last revision dealt with. It and all before it are live but
	// for those in open, whose value is what stands in their way, or nil.
	seen Revision
	open map[Revision]error
	// foreign is whether HAProxy was adopted with another config, and has yet to be reloaded.
	foreign bool
	// absent holds the services whose backend HAProxy does not have yet.
	absent set.Set[string]
	// behind holds those, and the services whose servers the socket is failing to change.
	behind  set.Set[string]
	haproxy HAProxyStatus
	// trouble is why HAProxy cannot be reached.
	trouble error
}

func (r report) isLive(revision Revision) bool {
	_, open := r.open[revision]
	return r.ready && revision <= r.seen && !open
}

func (r report) serving() bool { return r.ready && r.trouble == nil }

// progress lets callers wait on the reconciler.
type progress struct {
	mu      sync.Mutex
	report  report
	ended   error
	changed wake.Signal
}

func (p *progress) publish(r report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = r
	p.changed.Broadcast()
}

func (p *progress) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = err
	p.report.trouble = err
	p.changed.Broadcast()
}

func (p *progress) latest() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.report
}

// await calls done after each of the reconciler's passes, until it returns true or an error.
func (p *progress) await(ctx context.Context, done func(report) (bool, error)) error {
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
			if r.trouble != nil {
				return errorf(ErrUnreachable, "%w: %w", r.trouble, context.Cause(ctx))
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
	return c.progress.await(ctx, func(r report) (bool, error) {
		return r.isLive(revision), r.open[revision]
	})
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
		}
	}
}
