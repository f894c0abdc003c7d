package lb

import (
	"context"
)

// Sink changes one owner's rows, and nobody else's.
type Sink struct {
	c     *Controller
	owner string
	err   error
}

// Owner returns the Sink for an owner. Two writers must not share a name, or
// each will remove what the other adds. "config" and "api" are taken.
func (c *Controller) Owner(name string) Sink {
	s := Sink{c: c, owner: name}
	if err := checkName(name); err != nil {
		s.err = &FieldError{Field: "owner", Err: err}
	} else if name == apiOwner || c.reserved(name) {
		s.err = errorf(ErrNotOwner, "the owner name %q is taken: choose another", name)
	}
	return s
}

// Apply is [Controller.Apply], confined to the owner's endpoints.
func (s Sink) Apply(events ...Event) (Revision, error) {
	if s.err != nil {
		return 0, s.err
	}
	return s.c.apply(s.owner, events)
}

// Replace makes the owner's services and endpoints those of the snapshot.
// The same snapshot again, in any order, changes nothing.
func (s Sink) Replace(snapshot Snapshot) (Revision, error) {
	if s.err != nil {
		return 0, s.err
	}
	if err := validateServices(snapshot.Services, s.c.store.view().settings().Listeners); err != nil {
		return 0, err
	}
	names := s.c.lookup.resolve(context.Background(), addressesOf(snapshot.Services))
	return s.c.store.update(origin{caller: snapshot.Caller, cause: snapshot.Cause}, func(tx *txn) error {
		tx.replace(s.owner, snapshot.Services, names)
		return nil
	})
}
