package lb

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	clone "github.com/huandu/go-clone/generic"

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

// ApplyContext is [Controller.ApplyContext], confined to the owner's endpoints.
func (s Sink) ApplyContext(ctx context.Context, events ...Event) (Revision, error) {
	if err := s.check(); err != nil {
		return 0, err
	}
	done, err := s.feed.takeTurn(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	a, err := s.c.actorFor(ctx, s.owner, events)
	if err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.applyEvents(a, events)
	}
	return s.c.applyAs(a, events)
}

// ReplaceContext makes the owner's services, endpoints, certificates and listeners those of the
// snapshot. The same snapshot again, in any order, changes nothing. It may wait up to
// five seconds to look up new host names, and fails if ctx ends first.
//
// A bad service, route, endpoint or certificate is rejected alone, and its last good version
// stays. The rest is applied, and the revision comes with an error that matches
// [ErrRejected]. With any other error, nothing has changed.
func (s Sink) ReplaceContext(ctx context.Context, snapshot Snapshot) (Revision, error) {
	done, err := s.feed.takeTurn(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	loaded, err := s.load(ctx, snapshot)
	if err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.replace(loaded)
	}
	revision, err := s.c.replace(s.owner, false, loaded, nil)
	if revision != 0 {
		s.c.rivalries.observe(s.owner, snapshot)
	}
	return revision, err
}

// ReplaceEndpointsContext is [Sink.ReplaceContext] for the endpoints of one service,
// and leaves the owner's other rows alone. Its cost is in proportion to that service.
func (s Sink) ReplaceEndpointsContext(ctx context.Context, service string, endpoints []Endpoint) (Revision, error) {
	var f faults
	f.add("service", valid.Name(service))
	if err := errors.Join(s.check(), f.err()); err != nil {
		return 0, err
	}
	done, err := s.feed.takeTurn(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	reported := Service{Name: service, Endpoints: endpoints}
	names, err := s.c.lookup.All(ctx, s.c.store.view().newAddresses(s.owner, []Service{reported}))
	if err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.replaceEndpoints(reported, names)
	}
	return s.c.replaceEndpoints(s.owner, false, reported, names, nil)
}

// Wait is [Controller.Wait].
func (s Sink) Wait(ctx context.Context, revision Revision) error { return s.c.Wait(ctx, revision) }

// Endpoints is [Controller.Endpoints], and so also picks those of other owners.
func (s Sink) Endpoints(selector Selector) ([]EndpointStatus, error) { return s.c.Endpoints(selector) }

// ConfigListeners returns the listeners of the [Config], and none that a snapshot has brought.
func (s Sink) ConfigListeners() []Listener {
	return clone.Clone(s.c.store.view().settings().asked().Listeners)
}

// Rejected returns the problems that say what is not in force in the owner's
// listeners and services: a fault, a route that another has, or what HAProxy refused.
func (s Sink) Rejected() []Problem {
	v := s.c.store.view()
	list := append(s.c.problems.rejectedOf(s.owner), v.settings().idleListeners(s.owner)...)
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

// Services returns the owner's, with their endpoints, as they are stored. They include any secret that it gave.
func (s Sink) Services() []Service {
	v := s.c.store.view()
	byName := map[string]*Service{}
	for d := range definitions.All(v, byOwner, s.owner) {
		byName[d.Service.Name] = clone.Clone(cmp.Or(d.Refused, &d.Service))
	}
	for e := range endpoints.All(v, primary) {
		if e.Owner != s.owner || e.Removed {
			continue
		}
		service := cmp.Or(byName[e.Service], &Service{Name: e.Service})
		service.Endpoints = append(service.Endpoints, e.asReported())
		byName[e.Service] = service
	}
	services := make([]Service, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		services = append(services, *byName[name])
	}
	return services
}
