package lb

import (
	"cmp"
	"reflect"
	"slices"
)

// redefine follows any change to a service's definitions.
func (tx *txn) redefine(service string) {
	tx.revised = true
	tx.touched.services.add(service)
	tx.touchRoutes(service)
	tx.reclaim(service)
	tx.touchRoutes(service)
}

// touchRoutes marks what depends on a service's definition: its routes, the
// services that those are split to, and the routes that are split to it.
func (tx *txn) touchRoutes(service string) {
	for c := range claims.all(tx.view, byService, service) {
		tx.touched.routes.add(c.routeKey)
		for _, share := range c.Route.Split {
			tx.touched.services.add(share.Service)
		}
	}
	for c := range claims.all(tx.view, bySplit) {
		if c.Route.reaches(service) {
			tx.touched.routes.add(c.routeKey)
		}
	}
}

// reclaim brings a service's claims in line with the definition in force.
// A claim that stays keeps its age, and so its route.
func (tx *txn) reclaim(service string) {
	s, listeners := tx.service(service), tx.settings().Listeners
	mode := s.mode(listeners)
	var wanted set[routeKey]
	for _, r := range tx.routesOf(service) {
		for _, l := range r.listeners(listeners) {
			k := routeKey{Listener: l.Name, Key: r.key()}
			if r.fits(l, mode) != nil || !wanted.add(k) {
				continue
			}
			tx.claims++
			c := &claim{routeKey: k, Service: service, Route: r, Since: tx.next, Order: tx.claims}
			if old := claims.get(tx.view, k.Listener, k.Key, service); old != nil {
				if c.Since, c.Order = old.Since, old.Order; reflect.DeepEqual(c, old) {
					continue
				}
			}
			claims.put(tx, c)
			tx.touched.routes.add(k)
		}
	}
	for _, c := range slices.Collect(claims.all(tx.view, byService, service)) {
		if !wanted.has(c.routeKey) {
			claims.delete(tx, c)
			tx.touched.routes.add(c.routeKey)
		}
	}
}

// routesOf returns the routes that a service claims.
//
// One edit may rename a listener and the routes on it, and HAProxy may refuse
// either half. The routes of the service's other version then stand in.
func (v view) routesOf(service string) []Route {
	d := v.definition(service)
	if d == nil {
		return nil
	}
	if other := cmp.Or(d.Refused, d.Good); other != nil && v.stranded(d) {
		return slices.Concat(d.Service.Routes, other.Routes)
	}
	return d.Service.Routes
}

// stranded reports whether a definition has a route on a listener that is not in force.
func (v view) stranded(d *definition) bool {
	return slices.ContainsFunc(d.Service.Routes, func(r Route) bool { return len(r.listeners(v.settings().Listeners)) == 0 })
}

// route returns the claim that has a route, or nil.
func (v view) route(k routeKey) *claim {
	var first *claim
	for c := range claims.all(v, primary, k.Listener, k.Key) {
		if first == nil || cmp.Or(cmp.Compare(c.Since, first.Since), cmp.Compare(c.Order, first.Order)) < 0 {
			first = c
		}
	}
	return first
}
