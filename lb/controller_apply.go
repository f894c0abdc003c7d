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
	a, err := c.actorFor(ctx, "", events)
	if err != nil {
		return 0, err
	}
	return c.applyAs(a, events)
}

func (c *Controller) applyAs(a actor, events []Event) (Revision, error) {
	revision, err := c.store.update(origin{}, func(tx *txn) error { return tx.applyAll(a, events) })
	if err != nil {
		return 0, err
	}
	return revision, c.store.view().checkSlots(events)
}

// actorFor validates events, readies the store for them, and resolves their host names.
func (c *Controller) actorFor(ctx context.Context, owner string, events []Event) (actor, error) {
	var addresses []string
	for i, ev := range events {
		if err := ev.validate(); err != nil {
			return actor{}, inBatch(events, i, err)
		}
		if ev.Address != "" {
			addresses = append(addresses, ev.Address)
		} else if ev.Type == Start { // it may have come back at another IP address
			for e := range endpoints.All(c.store.view(), byHostName, ev.Service, ev.ID) {
				addresses = append(addresses, e.Address)
			}
		}
	}
	c.store.expect(events...)
	names, err := c.lookup.All(ctx, addresses)
	return actor{owner: owner, names: names}, err
}
