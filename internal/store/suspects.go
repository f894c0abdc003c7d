package store

import (
	"slices"

	"github.com/lbctl/lbctl/lb/spec"
)

// A suspect is a service of which [View.Rejected] may have something to say. Nobody need ask it about the others.
type suspect struct{ service string }

// Suspects returns those services, in order.
func (v View) Suspects() (names []string) {
	for s := range suspects.All(v, primary) {
		names = append(names, s.service)
	}
	return names
}

// IsSuspect reports whether a service is among them.
func (v View) IsSuspect(service string) bool { return suspects.Get(v, service) != nil }

// noteSuspects follows a change to a service's definitions and claims, or to the listeners.
func (tx *txn) noteSuspects(service string) {
	contested := false
	for _, c := range claims.List(tx, byService, service) {
		if rival := tx.rivalOf(c); rival != nil { // any further rival was noted when it came
			contested = true
			suspects.Cache(tx, &suspect{rival.Service})
		}
	}
	isSuspect := contested || tx.dependsOnOthers(service) || len(tx.Rejected(service)) > 0
	if old := suspects.Get(tx, service); isSuspect && old == nil {
		suspects.Cache(tx, &suspect{service})
	} else if !isSuspect && old != nil {
		suspects.Drop(tx, old)
	}
}

// rivalOf returns another claim on the same entry, or nil.
func (v View) rivalOf(c *Claim) *Claim {
	for other := range claims.All(v, primary, c.Listener, c.Key) {
		if other.Service != c.Service {
			return other
		}
	}
	return nil
}

// dependsOnOthers reports whether a service can come to have a fault with no change of its own.
func (v View) dependsOnOthers(service string) bool {
	s := v.Service(service)
	isSplit := func(r spec.Route) bool { return len(r.Split) > 0 }
	asksLogin := func(r *spec.Rules) bool { return r.ForwardAuth != nil }
	return s.IsExisting() || slices.ContainsFunc(s.Routes, isSplit) || slices.ContainsFunc(v.RulesReaching(service), asksLogin)
}
