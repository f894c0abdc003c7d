package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/cli/exit"
	"github.com/lbctl/lbctl/internal/daemon/httpapi"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/lb"
)

// Listed deploys endpoints that are given as "ID=ADDRESS".
func Listed(ctx context.Context, client *httpapi.Client, o Options, service string, pairs []string) error {
	d := &deploy{Client: client, Options: o, service: service}
	return d.execute(ctx, func(context.Context) (release, error) { return parseListedRelease(d, pairs) })
}

// A listedRelease is endpoints that are given by their addresses.
type listedRelease struct {
	*deploy
	// wanted has the endpoints that are given, and fresh the new ones among them. The owner's other endpoints are old.
	// Those that a deploy left untried, when it was killed, are still new.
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
			return nil, exit.Usagef("%q must be ID=ADDRESS, such as v2=10.0.0.7:8080", pair)
		}
		endpoints = append(endpoints, lb.Endpoint{ID: id, Address: address, Node: d.Node})
	}
	return newListedRelease(d, cmp.Or(d.Owner, "api"), endpoints)
}

func newListedRelease(d *deploy, owner string, endpoints []lb.Endpoint) (*listedRelease, error) {
	r := &listedRelease{deploy: d}
	r.old = d.before.EndpointsWhere(func(e lb.EndpointStatus) bool { return e.Owner == owner })
	r.present = slices.Clone(r.old)
	for _, given := range endpoints {
		hasID := func(e lb.EndpointStatus) bool { return e.ID == given.ID }
		e := lb.EndpointStatus{
			Service: d.service, ID: given.ID, Owner: owner, Address: given.Address, Node: given.Node, Weight: given.Weight,
		}
		switch i := slices.IndexFunc(r.old, hasID); {
		case slices.ContainsFunc(r.wanted, hasID):
			return nil, exit.Usagef("the id %s is given twice", e.ID)
		case i < 0:
			r.fresh = append(r.fresh, e)
		case r.old[i].Address != e.Address:
			return nil, exit.Usagef("%s/%s is at %s, and would be gone before its replacement served: give that a new id",
				d.service, e.ID, r.old[i].Address)
		default:
			r.old = slices.Delete(r.old, i, i+1)
			if d.isUntried(e) {
				r.fresh = append(r.fresh, e)
			}
		}
		r.wanted = append(r.wanted, e)
	}
	return r, nil
}

func (d *deploy) isUntried(e lb.EndpointStatus) bool { return slices.Contains(d.kept.Untried, e.ID) }

func (r *listedRelease) services() []string { return []string{r.service} }

func (r *listedRelease) bringsNew() bool { return len(r.fresh) > 0 }

func (r *listedRelease) replaced() (replica.Release, bool) {
	old := r.releaseOf(r.present)
	return old, len(old.Endpoints) > 0 && len(r.fresh)+len(r.old) > 0
}

// releaseOf leaves out the endpoints that a rollback could not wait for, the backups and the untried. They have one owner.
func (d *deploy) releaseOf(endpoints []lb.EndpointStatus) (r replica.Release) {
	for _, e := range endpoints {
		if e.State != lb.Stopped && e.State != lb.Held && !e.Backup && !d.isUntried(e) {
			r.Owner = e.Owner
			r.Endpoints = append(r.Endpoints, lb.Endpoint{ID: e.ID, Address: e.Address, Node: e.Node, Weight: e.Weight})
		}
	}
	return r
}

// noteUntried stores which endpoints are new, for the next deploy or rollback if this one is killed.
func (r *listedRelease) noteUntried(ctx context.Context) error {
	if len(r.trial.steps) == 0 {
		return nil
	}
	kept := r.kept
	kept.Untried = slices.Clone(kept.Untried)
	for _, e := range r.fresh {
		if !r.isUntried(e) {
			kept.Untried = append(kept.Untried, e.ID)
		}
	}
	return r.KeepReleases(ctx, kept)
}

func (r *listedRelease) start(ctx context.Context) ([]lb.EndpointStatus, error) {
	deadline := time.Now().Add(r.Timeout)
	if err := r.noteUntried(ctx); err != nil {
		return nil, err
	}
	var events []httpapi.Event
	var selectors []lb.Selector
	for _, e := range r.wanted {
		ev := r.event(lb.Add, e)
		ev.Address, ev.Node = e.Address, e.Node
		if e.Weight != 0 {
			ev.Weight = &e.Weight
		}
		events = append(events, ev)
		selectors = append(selectors, e.Selector())
	}
	// An interrupt must not leave it unknown whether they were added.
	_, err := r.Send(context.WithoutCancel(ctx), events...)
	r.added = !errors.Is(err, lb.ErrInvalid) || errors.Is(err, lb.ErrRejected) // one that has no slot is stored all the same
	if err != nil {
		return nil, err
	}
	r.say("%s has %d new; waiting until they serve", r.service, len(r.fresh))
	return r.awaitServing(ctx, selectors, deadline)
}

func (r *listedRelease) undo(ctx context.Context, _ error) error {
	if r.added {
		if err := r.remove(ctx, r.fresh); err != nil {
			return err
		}
	}
	kept := r.kept
	kept.Untried = slices.DeleteFunc(slices.Clone(kept.Untried), func(id string) bool {
		return r.added && slices.ContainsFunc(r.fresh, func(e lb.EndpointStatus) bool { return e.ID == id })
	})
	return r.KeepReleases(ctx, kept)
}

func (r *listedRelease) finish(ctx context.Context) ([]lb.EndpointStatus, error) {
	err := errors.Join(r.drainAll(ctx, r.old), r.remove(ctx, r.old))
	for _, e := range r.before.EndpointsWhere(func(e lb.EndpointStatus) bool { return e.Service == r.service }) {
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
