package store

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// A Claim is a service's wish for a route. The earliest gets it.
type Claim struct {
	route.ID
	Service string     `json:"service"`
	Route   spec.Route `json:"route"`
	// Since and Order are when the claim was made, and its place among those of that revision.
	Since spec.Revision `json:"since"`
	Order int           `json:"order"`
}

// redefine follows any change to a service's definitions.
func (tx *txn) redefine(service string) {
	tx.revised = true
	tx.touched.Services.Add(service)
	tx.touchRoutes(service)
	tx.reclaim(service)
	tx.touchRoutes(service)
}

// touchRoutes marks what depends on a service's definition: its routes, the
// services that those are split to, and the routes that are split to it.
func (tx *txn) touchRoutes(service string) {
	for c := range claims.All(tx, byService, service) {
		tx.touched.Routes.Add(c.ID)
		for _, share := range c.Route.Split {
			tx.touched.Services.Add(share.Service)
		}
	}
	for c := range claims.All(tx, byShare, service) {
		tx.touched.Routes.Add(c.ID)
	}
}

// reclaim brings a service's claims in line with the definition in force.
// A claim that stays keeps its age, and so its route.
func (tx *txn) reclaim(service string) {
	tx.weighRivals(service)
	var wanted set.Set[route.ID]
	for _, c := range tx.wantedClaims(service) {
		wanted.Add(c.ID)
		tx.claims++
		c.Since = tx.next
		c.Order = tx.claims
		old := claims.Get(tx, c.Listener, c.Key, service)
		if old != nil {
			c.Since = old.Since
			c.Order = old.Order
		}
		if !reflect.DeepEqual(c, old) {
			claims.Put(tx, c)
			tx.touched.Routes.Add(c.ID)
		}
	}
	for _, c := range claims.List(tx, byService, service) {
		if !wanted.Has(c.ID) {
			claims.Delete(tx, c)
			tx.touched.Routes.Add(c.ID)
		}
	}
}

// wantedClaims returns the claims that a service's routes make, in order. Routes that want one entry are merged.
func (v View) wantedClaims(service string) []*Claim {
	listeners := v.Setup().LoadedListeners()
	routes := v.routesOf(service)
	var wanted []*Claim
	for _, p := range route.Place(compile.Routes(service, routes), listeners, compile.Mode(*v.Service(service), listeners)) {
		merged := routes[p.Routes[0]]
		for _, i := range p.Routes[1:] {
			merged = restrict.MergeRoutes(merged, routes[i])
		}
		if shift := v.Override(service).Shift; shift != nil && len(merged.Split) == 0 {
			merged.Split = compile.Split(*shift, service)
		}
		wanted = append(wanted, &Claim{ID: p.ID, Service: service, Route: merged})
	}
	return wanted
}

// routesOf returns the routes that a service claims.
//
// One edit may rename a listener and the routes on it, and HAProxy may refuse
// either half. The routes of the service's other version then take their place.
func (v View) routesOf(service string) []spec.Route {
	d := v.Definition(service)
	if d == nil {
		return nil
	}
	if other := cmp.Or(d.Refused, d.Good); other != nil && v.stranded(d) {
		return slices.Concat(d.Enforced().Routes, other.Routes)
	}
	return d.Enforced().Routes
}

// stranded reports whether a definition has a route on a listener that is not in force.
func (v View) stranded(d *Definition) bool {
	listeners := v.Setup().LoadedListeners()
	return slices.ContainsFunc(d.Service.Routes, func(r spec.Route) bool { return len(listeners.For(r.Listener)) == 0 })
}

// Routing returns the routing table for the view.
func (v View) Routing() route.Table { return route.Table{Source: routeSource{v}} }

// routeSource implements [route.Source].
type routeSource struct{ view View }

func (s routeSource) Holder(id route.ID) (route.Claim, bool) {
	c := claims.First(s.view, byAge, id.Listener, id.Key)
	if c == nil {
		return route.Claim{}, false
	}
	return c.compile(), true
}

func (s routeSource) ClaimedOn(listener, host string) (ids []route.ID) {
	for c := range claims.From(s.view, listener, host+"/") {
		ids = append(ids, c.ID)
	}
	return slices.Compact(ids)
}

func (s routeSource) SpecialOn(listener, host string) (list []route.Claim) {
	for c := range claims.All(s.view, bySite, listener, host) {
		if len(list) == 0 || list[len(list)-1].ID != c.ID {
			list = append(list, c.compile())
		}
	}
	return list
}

func (s routeSource) ClaimsBy(service string) (list []route.Claim) {
	for c := range claims.All(s.view, byService, service) {
		list = append(list, c.compile())
	}
	return list
}

func (s routeSource) ClaimsSplitTo(service string) (list []route.Claim) {
	for c := range claims.All(s.view, byShare, service) {
		list = append(list, c.compile())
	}
	return list
}

func (s routeSource) Service(name string) (route.Service, bool) {
	d := s.view.Definition(name)
	if d == nil || d.Service.IsExisting() {
		return route.Service{}, false
	}
	service := compile.Service(*d.Enforced(), s.view.Setup().LoadedListeners())
	service.Rules.Maintenance = compile.Maintenance(s.view.Override(name).Maintenance)
	return service, true
}

func (c *Claim) compile() route.Claim {
	return route.Claim{ID: c.ID, Service: c.Service, Route: compile.Route(c.Route, c.Service), Age: c.Age()}
}

// Age sorts first for the oldest. That of a dated route does not depend on when it came.
func (c *Claim) Age() string {
	if created := c.Route.Created; !created.IsZero() {
		return fmt.Sprintf("dated %016x", created.UnixNano())
	}
	return fmt.Sprintf("%016x", uint64(c.Since))
}
