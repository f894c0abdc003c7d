package store

import (
	"context"
	"errors"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// Drain applies a Drain or a Hold, and returns once the drains that it began have ended.
// It calls progress, which may be nil, each time that the work in flight changes.
func (s *Store) Drain(ctx context.Context, ev spec.Event, progress func(drain.Result)) (drain.Result, error) {
	if err := validate.Event(ev); err != nil {
		return drain.Result{}, err
	}
	s.expect(ev)
	var begun []*Endpoint
	revision, err := s.update(origin{}, func(tx *txn) error {
		err := tx.apply(actor{}, ev)
		begun, _ = tx.Find(ev.Selector())
		return err
	})
	if err == nil {
		err = s.Confirm(ctx, revision)
	}
	if err != nil {
		return drain.Result{}, err
	}
	return s.awaitDrains(ctx, begun, ev.Run, progress)
}

// verdictGrace is how long past its deadline a drain may go without a count.
const verdictGrace = 15 * time.Second

// awaitDrains takes the endpoints as they were when their drains were begun.
func (s *Store) awaitDrains(
	ctx context.Context, begun []*Endpoint, run string, progress func(drain.Result),
) (drain.Result, error) {
	var result drain.Result
	shown := -1
	err := s.progress.await(ctx, func(reconcile.Report) (bool, error) {
		v := s.View()
		drains := make([]drain.Drain, len(begun))
		for i, e := range begun {
			drains[i] = v.drainOf(e, run)
			if drains[i].Outcome == drain.Pending && time.Since(drains[i].Deadline) > verdictGrace {
				return false, errors.New("the drain's deadline has passed, and HAProxy has not said what is in flight")
			}
		}
		result = drain.Sum(drains...)
		if result.Outcome == drain.Pending && result.Open != shown && progress != nil {
			shown = result.Open
			progress(result)
		}
		return result.Outcome != drain.Pending, nil
	})
	if err != nil {
		return result, err
	}
	return result, s.awaitStored(ctx, s.Revision())
}

// drainOf returns what has become of the drain that an endpoint had when it was begun.
func (v View) drainOf(begun *Endpoint, run string) drain.Drain {
	now := endpoints.Get(v, begun.Service, begun.ID, begun.Owner)
	switch {
	case begun.outlived(run):
		return drain.Drain{}.Supersede(time.Now())
	case begun.Drain == nil || now == nil: // it was removed before, or has been forgotten since
		return drain.Drain{Outcome: drain.Finished}
	case now.Drain == nil || !now.Drain.Began.Equal(begun.Drain.Began):
		return begun.Drain.Supersede(time.Now())
	default:
		return *now.Drain
	}
}
