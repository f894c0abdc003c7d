package lb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/haproxy"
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
func (c *Controller) awaitDrains(ctx context.Context, begun []*endpoint, run string, progress func(drain.Result)) (drain.Result, error) {
	result := drain.Result{}
	shown := -1
	err := c.progress.await(ctx, func(report) (bool, error) {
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

// countDrains moves each drain on, by a count over every worker.
func (r *reconciler) countDrains(ctx context.Context) {
	if endpoints.First(r.view, byDrain) == nil || !r.due(r.nextCount) {
		return
	}
	var rows []*endpoint
	var backends []string
	youngest := time.Second
	for e := range endpoints.All(r.view, byDrain) {
		rows = append(rows, e)
		backends = append(backends, e.Service)
		youngest = min(youngest, time.Since(e.Drain.Began))
	}
	counts, err := r.haproxy.Count(ctx, slices.Compact(backends))
	r.nextCount = r.after(max(youngest/10, 5*time.Millisecond))
	if err != nil {
		return // connect reports an HAProxy that cannot be reached
	}
	moved := map[*endpoint]drain.Drain{}
	for _, e := range rows {
		name := haproxy.ServerName{Backend: e.Service, Server: e.Server}
		workers := counts[name]
		if !e.Drain.Closed { // even if no worker has the server just now, the store still wants it enabled
			workers = append(workers, drain.Worker{CanSend: true})
		}
		d := e.Drain.Observe(time.Now(), workers)
		if d.Outcome == drain.TimedOut && e.Cut && r.haproxy.Cut(ctx, name) != nil {
			continue
		}
		if d != *e.Drain {
			moved[e] = d
		}
	}
	if len(moved) > 0 {
		_, _ = r.store.update(origin{}, func(tx *txn) error {
			for _, e := range rows {
				if d, ok := moved[e]; ok {
					tx.moveDrain(e, d)
				}
			}
			return nil
		})
	}
}

// moveDrain stores what a count made of a drain, unless the drain was changed or cancelled meanwhile.
func (tx *txn) moveDrain(counted *endpoint, d drain.Drain) {
	old := endpoints.Get(tx, counted.Service, counted.ID, counted.Owner)
	if old == nil || old.Drain != counted.Drain {
		return
	}
	e := *old
	e.Drain = &d
	if d.Outcome == drain.Pending && d.Closed == old.Drain.Closed {
		endpoints.Cache(tx, &e) // only the count moved
		return
	}
	tx.put(old, &e)
	switch {
	case d.Outcome == drain.Finished:
		tx.recordDrained(&e, d.Outcome, fmt.Sprint(" after ", d.Ended.Sub(d.Began).Round(time.Millisecond)))
	case d.Outcome == drain.TimedOut && e.Cut:
		tx.recordDrained(&e, d.Outcome, fmt.Sprintf(", and %d still open were cut", d.Open))
	case d.Outcome == drain.TimedOut:
		tx.recordDrained(&e, d.Outcome, fmt.Sprintf(" with %d still open", d.Open))
	}
}
