package store

import (
	"fmt"
	"maps"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb/spec"
)

// passOnIdleRoutes lets a service that runs take a route from one of the same owner that does not, as when
// a container is stopped and its successor has another service's name. It looks only where the update has been.
func (tx *txn) passOnIdleRoutes() {
	entries := maps.Clone(tx.touched.Routes)
	for service := range tx.startedOrStopped {
		for c := range claims.All(tx, byService, service) {
			entries.Add(c.ID)
		}
	}
	for id := range entries {
		if holder, taker := tx.takerOf(id); taker != nil {
			tx.swapAges(holder, taker)
		}
	}
}

// takerOf returns the claim that has an entry and, if its service does not run, the oldest that may take it over.
// Routes that are dated keep their order.
func (v View) takerOf(id route.ID) (holder, taker *Claim) {
	var owner string
	for c := range claims.All(v, byAge, id.Listener, id.Key) {
		if holder == nil {
			holder = c
			continue
		}
		if owner == "" {
			if !holder.Route.Created.IsZero() || v.runs(holder.Service) {
				return holder, nil
			}
			owner = v.Definition(holder.Service).Owner
		}
		if c.Route.Created.IsZero() && v.Definition(c.Service).Owner == owner && v.runs(c.Service) {
			return holder, c
		}
	}
	return holder, nil
}

func (v View) runs(service string) bool {
	for e := range endpoints.All(v, primary, service) {
		if e.runs() {
			return true
		}
	}
	return false
}

// swapAges makes taker the oldest claim on its entry. It keeps the route if the other service runs again.
func (tx *txn) swapAges(holder, taker *Claim) {
	yielded, taken := *holder, *taker
	yielded.Since = taker.Since
	yielded.Order = taker.Order
	taken.Since = holder.Since
	taken.Order = holder.Order
	claims.Put(tx, &yielded)
	claims.Put(tx, &taken)

	tx.revised = true
	tx.touched.Rules = true
	tx.touched.Routes.Add(taken.ID)
	message := fmt.Sprintf("it takes the route %s from %s, which does not run", taken.compile(), holder.Service)
	tx.record(spec.Record{Kind: spec.KindChanged, Service: taker.Service, Message: message})
}

// hasYielded reports whether it is no fault that a service lacks a route: it has endpoints
// and none of them runs, and the service that has the route is its owner's, and does run.
func (v View) hasYielded(service, holder string) bool {
	sameOwner := v.Definition(service).Owner == v.Definition(holder).Owner
	return sameOwner && len(v.Present(service)) > 0 && !v.runs(service) && v.runs(holder)
}
