package route

import (
	"slices"

	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// Claim is a service's route on one listener.
type Claim struct {
	ID
	Service string
	Route   Route
	// Age sorts first for an older claim.
	Age string
}

// String describes the requests that it takes.
func (c Claim) String() string { return c.Route.Match.String() + " on " + c.Listener }

// Source has the claims and the services at one moment.
type Source interface {
	// Holder returns the claim that has an entry, which is the oldest on it, and false if there is none.
	Holder(ID) (Claim, bool)
	// HoldersOn returns the claims that have their entries on one host.
	HoldersOn(listener, host string) []Claim
	// IsIntricate reports whether any claim on a host is special or has restrictions.
	IsIntricate(listener, host string) bool
	// RestrictsWidely reports whether any claim with restrictions is on a host that stands for more than one name.
	RestrictsWidely(listener string) bool
	// ClaimsBy returns the claims of one service.
	ClaimsBy(service string) []Claim
	// ClaimsSplitTo returns the claims that give a service a share.
	ClaimsSplitTo(service string) []Claim
	// Service reports false for one that has no definition in force.
	Service(name string) (Service, bool)
}

// Table answers questions about routing. Each costs in proportion to the routes that it is about.
type Table struct{ Source }

// shares returns where a claim leads. The share of a service that cannot take it goes to the others.
func (t Table) shares(c Claim) (shares []spec.Share) {
	for _, share := range c.Route.Split {
		if share.Weight > 0 && t.CanShare(c.Service, share.Service) {
			shares = append(shares, share)
		}
	}
	open := slices.DeleteFunc(slices.Clone(shares), func(share spec.Share) bool {
		s, _ := t.Service(share.Service)
		return s.Maintenance != nil
	})
	switch {
	case len(open) > 0:
		return open
	case len(shares) > 0:
		return shares
	default:
		return []spec.Share{{Service: c.Service}}
	}
}

// CanShare reports whether a service's routes can be split to another: it must exist, and have the same mode.
func (t Table) CanShare(service, other string) bool {
	giver, _ := t.Service(service)
	receiver, ok := t.Service(other)
	return ok && receiver.Mode == giver.Mode
}

// Leading returns the claims that have their entries and lead to a service: its own, and then the splits that give it a share.
func (t Table) Leading(service string) []Claim {
	whole := slices.DeleteFunc(t.ClaimsBy(service), func(c Claim) bool { return len(c.Route.Split) > 0 })
	return slices.DeleteFunc(append(whole, t.ClaimsSplitTo(service)...), func(c Claim) bool {
		holder, _ := t.Holder(c.ID)
		return holder.Service != c.Service
	})
}

// eachRouteTo visits a service's own claims, and those that are split to it, whether or not they have their entries.
func (t Table) eachRouteTo(service string, visit func(claimant Service, r Route)) {
	inForce, _ := t.Service(service)
	for _, c := range t.ClaimsBy(service) {
		visit(inForce, c.Route)
	}
	for _, c := range t.ClaimsSplitTo(service) {
		if t.CanShare(c.Service, service) {
			claimant, _ := t.Service(c.Service)
			visit(claimant, c.Route)
		}
	}
}

// Affected returns the entries that may change along with the claims on some IDs, and the root of each one's site.
// On an intricate host that is all of them, since one route there bears on another.
func (t Table) Affected(claimed set.Set[ID]) (entries set.Set[ID]) {
	var done set.Set[ID]
	for id := range claimed {
		entries.Add(id.Entry())
		entries.Add(id.Site())
		if done.Has(id.Site()) || !id.IsSpecial() && !t.IsIntricate(id.Listener, id.Host()) {
			continue
		}
		done.Add(id.Site())
		for _, other := range t.HoldersOn(id.Listener, id.Host()) {
			entries.Add(other.Entry())
		}
	}
	return entries
}
