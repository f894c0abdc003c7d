package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

// A listedRelease is endpoints that are given by their addresses.
type listedRelease struct {
	*deploy
	// wanted has the endpoints that are given, and fresh the new ones among them. The owner's other endpoints are old.
	wanted, fresh, old []lb.EndpointStatus
	// present has all that the owner had.
	present []lb.EndpointStatus
	// added is whether the daemon may have taken them.
	added bool
}

func parseListedRelease(d *deploy, pairs []string) (*listedRelease, error) {
	var endpoints []lb.Endpoint
	for _, pair := range pairs {
		id, address, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("%q must be ID=ADDRESS, such as v2=10.0.0.7:8080", pair)
		}
		endpoints = append(endpoints, lb.Endpoint{ID: id, Address: address, Node: d.node})
	}
	return newListedRelease(d, cmp.Or(d.owner, "api"), endpoints)
}

func newListedRelease(d *deploy, owner string, endpoints []lb.Endpoint) (*listedRelease, error) {
	r := &listedRelease{deploy: d}
	r.old = endpointsWhere(d.before.Services, func(e lb.EndpointStatus) bool { return e.Owner == owner })
	r.present = slices.Clone(r.old)
	for _, given := range endpoints {
		hasID := func(e lb.EndpointStatus) bool { return e.ID == given.ID }
		e := lb.EndpointStatus{
			Service: d.service, ID: given.ID, Owner: owner, Address: given.Address, Node: given.Node, Weight: given.Weight,
		}
		switch i := slices.IndexFunc(r.old, hasID); {
		case slices.ContainsFunc(r.wanted, hasID):
			return nil, usagef("the id %s is given twice", e.ID)
		case i < 0:
			r.fresh = append(r.fresh, e)
		case r.old[i].Address != e.Address:
			return nil, usagef("%s/%s is at %s, and would be gone before its replacement served: give that a new id",
				d.service, e.ID, r.old[i].Address)
		default:
			r.old = slices.Delete(r.old, i, i+1)
		}
		r.wanted = append(r.wanted, e)
	}
	return r, nil
}

func (r *listedRelease) services() []string {
	if len(r.fresh) == 0 {
		return nil
	}
	return []string{r.service}
}

func (r *listedRelease) replaced() (replica.Release, bool) {
	old := replica.Release{Owner: r.wanted[0].Owner}
	for _, e := range r.present {
		if e.State != lb.Stopped {
			old.Endpoints = append(old.Endpoints, lb.Endpoint{ID: e.ID, Address: e.Address, Node: e.Node, Weight: e.Weight})
		}
	}
	return old, len(old.Endpoints) > 0 && len(r.fresh)+len(r.old) > 0
}

func (r *listedRelease) start(ctx context.Context) ([]lb.EndpointStatus, error) {
	deadline := time.Now().Add(r.timeout)
	var events []httpapi.Event
	var selectors []lb.Selector
	for _, e := range r.wanted {
		ev := r.event(lb.Add, e)
		ev.Address, ev.Node = e.Address, e.Node
		if e.Weight != 0 {
			ev.Weight = &e.Weight
		}
		events = append(events, ev)
		selectors = append(selectors, selectorOf(e))
	}
	// An interrupt must not leave it unknown whether they were added.
	_, err := r.Send(context.WithoutCancel(ctx), events...)
	r.added = !errors.Is(err, lb.ErrInvalid)
	if err != nil {
		return nil, err
	}
	r.say("%s has %d new; waiting until they serve", r.service, len(r.fresh))
	return r.awaitServing(ctx, selectors, deadline)
}

func (r *listedRelease) undo(ctx context.Context, _ error) error {
	if !r.added {
		return nil
	}
	return r.remove(ctx, r.fresh)
}

func (r *listedRelease) finish(ctx context.Context) ([]lb.EndpointStatus, error) {
	err := errors.Join(r.drainAll(ctx, r.old), r.remove(ctx, r.old))
	for _, e := range endpointsWhere(r.before.Services, func(e lb.EndpointStatus) bool { return e.Service == r.service }) {
		if e.Owner != r.wanted[0].Owner {
			r.say("%s/%s stays, since it belongs to %s", e.Service, e.ID, e.Owner)
		}
	}
	return r.old, err
}

// remove lets their requests in flight finish.
func (r *listedRelease) remove(ctx context.Context, endpoints []lb.EndpointStatus) error {
	return inParallel(endpoints, func(e lb.EndpointStatus) error {
		if _, err := r.Send(ctx, r.event(lb.Remove, e)); !errors.Is(err, lb.ErrNotFound) {
			return err
		}
		return nil
	})
}
