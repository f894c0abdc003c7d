package lb

import "context"

// ApplyContext applies events in order: all of them or, with an error, none.
// It does not wait for HAProxy: [Controller.Wait] does. It may wait up to five
// seconds to look up host names, and changes nothing if ctx ends first.
//
// It acts as an operator: on any endpoint, whoever owns it. Only the owner can
// remove an endpoint or change its address.
//
// An endpoint that finds no slot in a backend of the user's own is stored, and waits for one.
// The revision then comes with an error that matches [ErrRejected].
func (c *Controller) ApplyContext(ctx context.Context, events ...Event) (Revision, error) {
	batch, err := c.store.LoadEvents(ctx, "", events)
	if err != nil {
		return 0, err
	}
	return c.store.Apply(batch)
}

// Reload has HAProxy reload, though nothing has changed, and returns once its new worker serves.
// That takes up a new HAProxy binary, and any change to a config of the user's own.
// It also has ACME try again for the hosts that have failed, as soon as the authority's limits allow.
func (c *Controller) Reload(ctx context.Context) error { return c.store.Reload(ctx) }
