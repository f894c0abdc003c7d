package route

import (
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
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
	// ClaimedOn returns the IDs that anyone claims on one host of entries, and SpecialOn the holders of those that are special.
	ClaimedOn(listener, host string) []ID
	SpecialOn(listener, host string) []Claim
	// ClaimsBy returns the claims of one service.
	ClaimsBy(service string) []Claim
	// ClaimsSplitTo returns the claims that give a service a share.
	ClaimsSplitTo(service string) []Claim
	// Service reports false for one that has no definition in force.
	Service(name string) (Service, bool)
}

// Table answers questions about routing. Each costs in proportion to the routes that it is about.
type Table struct{ Source }

// target returns where a claim leads. The share of a service that cannot take it goes to the others.
func (t Table) target(c Claim) rules.Target {
	claimant, _ := t.Service(c.Service)
	var target rules.Target
	for _, share := range c.Route.Split {
		if share.Weight > 0 && t.CanShare(c.Service, share.Backend) {
			target.Shares = append(target.Shares, share)
		}
	}
	open := slices.DeleteFunc(slices.Clone(target.Shares), func(share rules.Share) bool {
		s, _ := t.Service(share.Backend)
		return s.Rules.Maintenance != nil
	})
	if len(open) > 0 {
		target.Shares = open
	}
	if len(target.Shares) == 0 {
		target.Shares = []rules.Share{{Backend: c.Service}}
	}
	_, target.Tag = claimant.pagesOn(c.Route)
	return target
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
