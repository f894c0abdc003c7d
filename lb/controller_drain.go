package lb

import (
	"context"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/validate"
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

// Drain takes endpoints out of rotation, and blocks until their drains have
// ended. Once the outcome is [drain.Finished], their processes can be killed
// without failing a request. A drain that names an earlier run is Superseded.
//
// If ctx ends first, the drain goes on.
func (c *Controller) Drain(ctx context.Context, s Selector, options DrainOptions) (drain.Result, error) {
	if err := validate.Selector(s); err != nil {
		return drain.Result{}, err
	}
	return c.store.Drain(ctx, options.event(s), options.Progress)
}
