package lb

import (
	"context"
	"errors"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/reconcile"
)

// DrainOptions adjust [Controller.Drain]. The zero value is a plain drain.
type DrainOptions struct {
	// Hold makes it a [Hold], which lasts until it is released.
	Hold bool
	// Run, Timeout, Cut, Caller and Cause are as in [Event].
	Run           string
	Timeout       time.Duration
	Cut           bool
	Caller, Cause string
	// Progress is called when the drain is live, and each time the work in flight changes.
	Progress func(drain.Result)
}

func (o DrainOptions) event(s Selector) Event {
	ev := Event{
		Type:    Drain,
		Service: s.Service,
		ID:      s.ID,
		Owner:   s.Owner,
		Node:    s.Node,
		Address: s.Address,
		Run:     o.Run,
		Timeout: o.Timeout,
		Cut:     o.Cut,
		Caller:  o.Caller,
		Cause:   o.Cause,
	}
	if o.Hold {
		ev.Type = Hold
	}
	return ev
}

// verdictGrace is how long past its deadline a drain may go without a count.
const verdictGrace = 15 * time.Second

// Drain takes endpoints out of rotation, and blocks until their drains have
// ended. Once the outcome is [drain.Finished], their processes can be killed
// without failing a request. A drain that names an earlier run is Superseded.
//
// If ctx ends first, the drain goes on.
func (c *Controller) Drain(ctx context.Context, s Selector, options DrainOptions) (drain.Result, error) {
	ev := options.event(s)
	if err := s.validate(); err != nil {
		return drain.Result{}, err
	}
	if err := ev.validate(); err != nil {
		return drain.Result{}, err
	}
	c.store.expect(ev)
	var begun []*endpoint
	revision, err := c.store.update(origin{}, func(tx *txn) error {
		err := tx.apply(actor{}, ev)
		begun, _ = tx.find(ev.selector())
		return err
	})
	if err == nil {
		err = c.Confirm(ctx, revision)
	}
	if err != nil {
		return drain.Result{}, err
	}
	return c.awaitDrains(ctx, begun, options.Run, options.Progress)
}

// awaitDrains takes the endpoints as they were when their drains were begun.
func (c *Controller) awaitDrains(
	ctx context.Context, begun []*endpoint, run string, progress func(drain.Result),
) (drain.Result, error) {
	var result drain.Result
	shown := -1
	err := c.progress.await(ctx, func(reconcile.Report) (bool, error) {
		v := c.store.view()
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
	_, revision := c.store.snapshot()
	return result, c.store.awaitStored(ctx, revision)
}

// drainOf returns what has become of the drain that an endpoint had when it was begun.
func (v view) drainOf(begun *endpoint, run string) drain.Drain {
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
