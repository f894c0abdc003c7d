package store

import (
	"context"

	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// A Batch is events that are valid, with their host names resolved.
type Batch struct {
	Events []spec.Event
	actor  actor
}

// LoadEvents validates events, readies the store for them, and resolves their host names.
// The events are confined to the owner's endpoints. With no owner they are an operator's.
func (s *Store) LoadEvents(ctx context.Context, owner string, events []spec.Event) (Batch, error) {
	var addresses []string
	for i, ev := range events {
		if err := validate.Event(ev); err != nil {
			return Batch{}, inBatch(events, i, err)
		}
		if ev.Address != "" {
			addresses = append(addresses, ev.Address)
		} else if ev.Type == spec.Start { // it may have come back at another IP address
			for e := range endpoints.All(s.View(), byHostName, ev.Service, ev.ID) {
				addresses = append(addresses, e.Address)
			}
		}
	}
	s.expect(events...)
	names, err := s.Lookup.All(ctx, addresses)
	return Batch{Events: events, actor: actor{owner: owner, names: names}}, err
}

// Apply applies all of a batch or none. If an endpoint finds no slot, the revision comes with a rejection.
func (s *Store) Apply(b Batch) (spec.Revision, error) {
	revision, err := s.update(origin{}, func(tx *txn) error { return tx.applyAll(b.actor, b.Events) })
	if err != nil {
		return 0, err
	}
	return revision, s.View().checkSlots(b.Events)
}

// Reload forces a reload, and returns once it is made. It also has ACME try again.
func (s *Store) Reload(ctx context.Context) error {
	revision, err := s.update(origin{}, func(tx *txn) error {
		tx.revised = true
		tx.touched.Reload = true
		return nil
	})
	if err != nil {
		return err
	}
	defer s.hurry.now()
	return s.Confirm(ctx, revision)
}
