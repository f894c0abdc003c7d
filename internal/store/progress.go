package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/fault"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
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
				return fault.Errorf(spec.ErrUnreachable, "%w: %w", r.Trouble, context.Cause(ctx))
			}
			return context.Cause(ctx)
		}
	}
}

// Report returns the reconcile loop's latest.
func (s *Store) Report() reconcile.Report { return s.progress.latest() }

// Await calls done after each pass of the reconcile loop, until it returns true or an error.
func (s *Store) Await(ctx context.Context, done func(reconcile.Report) (bool, error)) error {
	return s.progress.await(ctx, done)
}

// Wait returns nil once a revision is on disk, and HAProxy is confirmed to have it.
func (s *Store) Wait(ctx context.Context, revision spec.Revision) error {
	// Whatever HAProxy makes of it, the change is stored before the caller hears anything.
	if err := s.awaitStored(ctx, revision); err != nil {
		return err
	}
	return s.progress.await(ctx, func(r reconcile.Report) (bool, error) {
		return r.IsLive(uint64(revision)), obstacle(r.Open[uint64(revision)])
	})
}

// obstacle makes what stands in a change's way match one of this package's errors.
func obstacle(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(reconcile.RefusalError)):
		return fault.Errorf(spec.ErrRejected, "%w", err)
	default:
		return fault.Errorf(spec.ErrReload, "%w", err)
	}
}

// Confirm is [Store.Wait] for a caller who would sooner hear of an outage than
// wait it out: it fails with [spec.ErrUnreachable] if HAProxy is down at the end of any ten seconds.
func (s *Store) Confirm(ctx context.Context, revision spec.Revision) error {
	for {
		spell, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := s.Wait(spell, revision)
		cancel()
		switch {
		case errors.Is(err, spec.ErrUnreachable):
			return fmt.Errorf("the change is stored, and waits for HAProxy: %w", err)
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
			return err
		case !s.Alive():
			return fault.Errorf(spec.ErrUnreachable, "the change is made, and waits for lbctl: %w", ErrStalled)
		}
	}
}

// ErrStalled is the state of a Controller that is not alive.
var ErrStalled = errors.New("its loop has stopped turning, so no change reaches HAProxy; the disk may be hanging")
