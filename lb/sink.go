package lb

import (
	"context"

	clone "github.com/huandu/go-clone/generic"

	"github.com/lbctl/lbctl/internal/inspect"
	"github.com/lbctl/lbctl/internal/store"
)

// Sink changes one owner's rows, and nobody else's.
type Sink struct {
	store *store.Store
	owner string
	feed  *feed // if the owner is a source
}

// Owner returns the Sink for an owner. Two writers must not share a name, or
// each will remove what the other adds. "config", "api" and the names of
// sources are taken, and a Sink for one of them refuses every change.
func (c *Controller) Owner(name string) Sink {
	return Sink{store: c.store, owner: name}
}

func (s Sink) check() error {
	if s.feed != nil {
		return nil
	}
	return s.store.CheckOwner(s.owner)
}

// load does all that is slow to a snapshot, so that it can be stored with no I/O under a lock.
func (s Sink) load(ctx context.Context, snapshot Snapshot) (store.LoadedSnapshot, error) {
	if err := s.check(); err != nil {
		return store.LoadedSnapshot{}, err
	}
	return s.store.LoadSnapshot(ctx, s.owner, snapshot)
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
	batch, err := s.store.LoadEvents(ctx, s.owner, events)
	if err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.applyEvents(batch)
	}
	return s.store.Apply(batch)
}

// ReplaceContext makes the owner's services, endpoints, certificates and listeners those of the
// snapshot. The same snapshot again, in any order, changes nothing. It may wait up to
// five seconds to look up new host names, and fails if ctx ends first.
//
// A bad service, route, endpoint or certificate is rejected alone, and its last good version
// stays. The rest is applied, and the revision comes with an error that matches
// [ErrRejected]. With any other error, nothing has changed.
func (s Sink) ReplaceContext(ctx context.Context, snapshot Snapshot) (Revision, error) {
	return s.replace(ctx, snapshot, nil)
}

func (s Sink) replace(ctx context.Context, snapshot Snapshot, scope *store.Scope) (Revision, error) {
	done, err := s.feed.takeTurn(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	loaded, err := s.load(ctx, snapshot)
	if err != nil {
		return 0, err
	}
	loaded.Scope = scope
	if s.feed != nil {
		return s.feed.replace(loaded)
	}
	return s.store.Replace(store.Writer{Owner: s.owner}, loaded)
}

// ReplaceEndpointsContext is [Sink.ReplaceContext] for the endpoints of one service,
// and leaves the owner's other rows alone. Its cost is in proportion to that service.
func (s Sink) ReplaceEndpointsContext(ctx context.Context, service string, endpoints []Endpoint) (Revision, error) {
	if err := s.check(); err != nil {
		return 0, err
	}
	done, err := s.feed.takeTurn(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	loaded, err := s.store.LoadEndpoints(ctx, s.owner, service, endpoints)
	if err != nil {
		return 0, err
	}
	if s.feed != nil {
		return s.feed.replaceEndpoints(loaded)
	}
	return s.store.ReplaceEndpoints(store.Writer{Owner: s.owner}, loaded)
}

// Wait is [Controller.Wait].
func (s Sink) Wait(ctx context.Context, revision Revision) error { return s.store.Wait(ctx, revision) }

// Endpoints is [Controller.Endpoints], and so also picks those of other owners.
func (s Sink) Endpoints(selector Selector) ([]EndpointStatus, error) {
	return inspect.New(s.store).Endpoints(selector)
}

// ConfigListeners returns the listeners of the [Config], and none that a snapshot has brought.
func (s Sink) ConfigListeners() []Listener {
	return clone.Clone(s.store.View().ConfigListeners())
}

// Rejected returns the problems that say what is not in force in the owner's
// listeners and services: a fault, a route that another has, or what HAProxy refused.
func (s Sink) Rejected() []Problem { return s.store.RejectedOf(s.owner) }

// Fail is for a [Source] that reconnects by itself, and so does not return from
// Run. It raises source-failing until the next [Sink.ReplaceContext], and counts as an outage.
func (s Sink) Fail(err error) {
	if s.feed != nil && err != nil {
		s.feed.fail(err)
	}
}

// Services returns the owner's services, with their endpoints, as they are stored. They include any secret that it gave.
func (s Sink) Services() []Service { return s.store.View().ServicesOf(s.owner) }
