package lb

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/address"
)

// redefine follows any change to a service's definitions.
func (tx *txn) redefine(service string) {
	tx.revised = true
	tx.touched.services.Add(service)
	tx.touchRoutes(service)
	tx.reclaim(service)
	tx.touchRoutes(service)
}

// touchRoutes marks what depends on a service's definition: its routes, the
// services that those are split to, and the routes that are split to it.
func (tx *txn) touchRoutes(service string) {
	for c := range claims.All(tx, byService, service) {
		tx.touched.routes.Add(c.routeKey)
		for _, share := range c.Route.Split {
			tx.touched.services.Add(share.Service)
		}
	}
	for c := range claims.All(tx, bySplit) {
		if c.Route.reaches(service) {
			tx.touched.routes.Add(c.routeKey)
		}
	}
}

// reclaim brings a service's claims in line with the definition in force.
// A claim that stays keeps its age, and so its route.
func (tx *txn) reclaim(service string) {
	keys, wanted := tx.wantedRoutes(service)
	for _, k := range keys {
		tx.claims++
		c := &claim{routeKey: k, Service: service, Route: wanted[k], Since: tx.next, Order: tx.claims}
		if old := claims.Get(tx, k.Listener, k.Key, service); old != nil {
			c.Since = old.Since
			c.Order = old.Order
			if reflect.DeepEqual(c, old) {
				continue
			}
		}
		claims.Put(tx, c)
		tx.touched.routes.Add(k)
	}
	for _, c := range claims.List(tx, byService, service) {
		if _, ok := wanted[c.routeKey]; !ok {
			claims.Delete(tx, c)
			tx.touched.routes.Add(c.routeKey)
		}
	}
}

// wantedRoutes returns the keys that a service claims, in order, and the route for each. Routes that share a key are merged.
func (v view) wantedRoutes(service string) ([]routeKey, map[routeKey]Route) {
	listeners := v.settings().Listeners
	mode := v.service(service).mode(listeners)
	var keys []routeKey
	wanted := map[routeKey]Route{}
	for _, r := range v.routesOf(service) {
		for _, l := range r.listeners(listeners) {
			if r.fits(l, mode) != nil {
				continue
			}
			k := routeKey{Listener: l.Name, Key: r.key()}
			switch first, shared := wanted[k]; {
			case !shared:
				keys = append(keys, k)
				wanted[k] = r
			case first.Listener == "" && r.Listener != "":
				wanted[k] = r.over(first)
			default:
				wanted[k] = first.over(r)
			}
		}
	}
	return keys, wanted
}

// over merges two routes that take the same requests. The rules of both apply,
// so neither is a way around the other. Where they disagree, r wins.
func (r Route) over(other Route) Route {
	if len(r.Split) == 0 {
		r.Split = other.Split
	}
	r.Allow = address.Intersect(r.Allow, other.Allow)
	r.RedirectHTTPS = r.RedirectHTTPS || other.RedirectHTTPS
	r.StripPrefix = r.StripPrefix || other.StripPrefix
	r.RequestHeaders = overlay(r.RequestHeaders, other.RequestHeaders, strings.EqualFold)
	r.ResponseHeaders = overlay(r.ResponseHeaders, other.ResponseHeaders, strings.EqualFold)
	r.ErrorPages = overlay(r.ErrorPages, other.ErrorPages, func(a, b int) bool { return a == b })
	return r
}

// overlay returns the entries of top, and those of under whose keys are not the same as any of top's.
func overlay[K comparable](top, under map[K]string, same func(a, b K) bool) map[K]string {
	if len(under) == 0 {
		return top
	}
	both := maps.Clone(under)
	for key, value := range top {
		maps.DeleteFunc(both, func(other K, _ string) bool { return same(key, other) })
		both[key] = value
	}
	return both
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
	for c := range claims.All(v, primary, k.Listener, k.Key) {
		if first == nil || cmp.Or(cmp.Compare(c.Since, first.Since), cmp.Compare(c.Order, first.Order)) < 0 {
			first = c
		}
	}
	return first
}
