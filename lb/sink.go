package lb

import (
	"context"
	"errors"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/valid"
)

// Sink changes one owner's rows, and nobody else's.
type Sink struct {
	c     *Controller
	owner string
	feed  *feed // if the owner is a source
}

// Owner returns the Sink for an owner. Two writers must not share a name, or
// each will remove what the other adds. "config", "api" and the names of
// sources are taken, and a Sink for one of them refuses every change.
func (c *Controller) Owner(name string) Sink {
	return Sink{c: c, owner: name}
}

func (s Sink) check() error {
	if err := valid.Name(s.owner); err != nil {
		return &FieldError{Field: "owner", Err: err}
	}
	if s.feed == nil && (s.owner == apiOwner || s.c.store.view().local(s.owner)) {
		return errorf(ErrNotOwner, "the owner name %q is taken, by lbctl itself or by a source: choose another", s.owner)
	}
	return nil
}

// checkSnapshot reports what refuses a snapshot whole.
func (s Sink) checkSnapshot(snapshot Snapshot) error {
	return errors.Join(s.check(), checkSize(snapshot.Services))
}

// Apply is [Controller.Apply], confined to the owner's endpoints.
func (s Sink) Apply(events ...Event) (Revision, error) {
	if err := s.check(); err != nil {
		return 0, err
	}
	return s.c.apply(s.owner, events)
}

// Replace makes the owner's services, endpoints and certificates those of the snapshot. The
// same snapshot again, in any order, changes nothing.
//
// A bad service, route, endpoint or certificate is rejected alone, and its last good version
// stays. The rest is applied, and the revision comes with an error that matches
// [ErrRejected]. With any other error, nothing has changed.
func (s Sink) Replace(snapshot Snapshot) (Revision, error) {
	if err := s.checkSnapshot(snapshot); err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.replace(snapshot)
	}
	revision, err := s.c.replace(s.owner, false, snapshot, nil)
	if revision != 0 {
		s.c.rivalries.observe(s.owner, snapshot)
	}
	return revision, err
}

// ReplaceEndpoints is Replace for the endpoints of one service, and leaves the
// owner's other rows alone. Its cost is in proportion to that service.
func (s Sink) ReplaceEndpoints(service string, endpoints []Endpoint) (Revision, error) {
	var f faults
	f.add("service", valid.Name(service))
	if err := errors.Join(s.check(), f.err()); err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.replaceEndpoints(Service{Name: service, Endpoints: endpoints})
	}
	return s.c.replaceEndpoints(s.owner, false, Service{Name: service, Endpoints: endpoints}, nil)
}

// Wait is [Controller.Wait].
func (s Sink) Wait(ctx context.Context, revision Revision) error { return s.c.Wait(ctx, revision) }

// Rejected returns the problems that say what is not in force in the owner's
// services: a fault, a route that another has, or what HAProxy refused.
func (s Sink) Rejected() []Problem {
	v := s.c.store.view()
	list := s.c.problems.rejectedOf(s.owner)
	for d := range definitions.All(v, byOwner, s.owner) {
		list = append(list, v.rejected(d.Service.Name)...)
	}
	return list
}

// Fail is for a [Source] that reconnects by itself, and so does not return from
// Run. It raises source-failing until the next Replace, and counts as an outage.
func (s Sink) Fail(err error) {
	if s.feed != nil && err != nil {
		s.feed.fail(err)
	}
}

// replacement returns the edit that applies a snapshot. It leaves the spared rows, though the snapshot lacks them.
func (c *Controller) replacement(owner string, snapshot Snapshot, keptRows set.Set[rowName]) func(*txn) []rejection {
	names := c.lookup.All(context.Background(), c.store.view().news(owner, snapshot.Services))
	parsed := c.store.view().parseCertificates(owner, snapshot.Certificates)
	return func(tx *txn) []rejection {
		return append(tx.replace(owner, snapshot.Services, names, keptRows), tx.replaceCertificates(owner, parsed, len(keptRows) > 0)...)
	}
}

func (c *Controller) replace(owner string, source bool, snapshot Snapshot, keptRows set.Set[rowName]) (Revision, error) {
	var rejections []rejection
	edit := c.replacement(owner, snapshot, keptRows)
	revision, err := c.updateAs(owner, source, origin{caller: valid.AsLabel(snapshot.Caller), cause: valid.AsLabel(snapshot.Cause)}, func(tx *txn) { rejections = edit(tx) })
	if err != nil {
		return 0, err
	}
	c.problems.note(owner, snapshot.Notes)
	return revision, c.problems.reject(owner, "", rejections)
}

func (c *Controller) replaceEndpoints(owner string, source bool, s Service, keptRows set.Set[rowName]) (Revision, error) {
	names := c.lookup.All(context.Background(), c.store.view().news(owner, []Service{s}))
	var rejections []rejection
	revision, err := c.updateAs(owner, source, origin{caller: owner}, func(tx *txn) {
		if definitions.Get(tx, s.Name, owner) == nil {
			tx.define(owner, Service{Name: s.Name})
		}
		tx.asked.Add(s.Name)
		rejections = tx.replaceEndpoints(owner, s, names, keptRows)
	})
	if err != nil {
		return 0, err
	}
	return revision, c.problems.reject(owner, s.Name+"/", rejections)
}

// updateAs refuses a writer whose name has passed to a source, or from one, since it was checked.
func (c *Controller) updateAs(owner string, source bool, by origin, edit func(*txn)) (Revision, error) {
	return c.store.update(by, func(tx *txn) error {
		if source != (sources.Get(tx, owner) != nil) {
			return errorf(ErrNotOwner, "the config has changed, and %q is no longer this writer's name", owner)
		}
		edit(tx)
		return nil
	})
}
