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
	// Restricted is whether the route or its service has restrictions, or the route blocks requests.
	Restricted bool `json:"restricted,omitempty"`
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
	present := claims.List(tx, byService, service)
	defer tx.followRestrictions(present)()

	// An earlier release gave special routes other keys, so a claim is known by its route.
	earlier := map[route.ID]*Claim{}
	for _, c := range present {
		id := c.ID
		if id.IsSpecial() {
			id.Key = compile.Match(c.Route).Key()
		}
		earlier[id] = c
	}
	var wanted set.Set[route.ID]
	for _, c := range tx.wantedClaims(service) {
		wanted.Add(c.ID)
		tx.claims++
		c.Since = tx.next
		c.Order = tx.claims
		old := earlier[c.ID]
		if old != nil {
			c.Since = old.Since
			c.Order = old.Order
		}
		if !reflect.DeepEqual(c, old) {
			claims.Put(tx, c)
			tx.touched.Routes.Add(c.ID)
		}
	}
	for _, c := range present {
		if !wanted.Has(c.ID) {
			claims.Delete(tx, c)
			tx.touched.Routes.Add(c.ID)
		}
	}
	tx.noteSuspects(service)
}

// followRestrictions takes a service's claims before they change. The function that it returns touches the routes
// that the guard bears on no more, or bears on now: those of a host whose last restriction has gone, and
// all those of a listener on which the first restriction on a wide host has come, or the last has gone.
func (tx *txn) followRestrictions(before []*Claim) func() {
	source := routeSource{tx.View}
	restrictedWidely := map[string]bool{}
	for _, l := range tx.Setup().LoadedListeners() {
		restrictedWidely[l.Name] = source.RestrictsWidely(l.Name)
	}
	touchAll := func(fields ...string) {
		for c := range claims.From(tx, fields...) {
			tx.touched.Routes.Add(c.ID)
		}
	}
	return func() {
		var sites set.Set[route.ID]
		for _, c := range before {
			if c.Restricted && sites.Add(c.Site()) && !source.IsIntricate(c.Listener, c.Host()) {
				touchAll(c.Listener, c.Site().Key)
			}
		}
		for listener, did := range restrictedWidely {
			if source.RestrictsWidely(listener) != did {
				touchAll(listener, "")
			}
		}
	}
}

// wantedClaims returns the claims that a service's routes make, in order. Routes that want one entry are merged.
func (v View) wantedClaims(service string) []*Claim {
	listeners := v.Setup().LoadedListeners()
	routes := v.routesOf(service)
	d := v.Definition(service)
	restricts := d != nil && v.WithSets(d.Enforced().Rules).Restricts()
	var wanted []*Claim
	for _, p := range route.Place(compile.Routes(routes), listeners, compile.Mode(*v.Service(service), listeners)) {
		merged := routes[p.Routes[0]]
		for _, i := range p.Routes[1:] {
			merged = restrict.MergeRoutes(merged, routes[i])
		}
		if shift := v.Override(service).Shift; shift != nil && len(merged.Split) == 0 {
			merged.Split = compile.Split(*shift, service)
		}
		c := &Claim{ID: p.ID, Service: service, Route: merged}
		c.Restricted = restricts || v.isRestricted(c)
		wanted = append(wanted, c)
	}
	return wanted
}

// isRestricted reports whether a claim's own route keeps any request from the endpoints.
func (v View) isRestricted(c *Claim) bool {
	if c.Route.Respond == nil && len(c.Route.Use) == 0 && len(v.Setup().RuleSets) == 0 {
		return c.Route.Restricts()
	}
	r := v.routedClaim(c).Route
	return r.Sets.Under(r.Rules).Restricts() || r.Blocks()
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
	return s.view.routedClaim(c), true
}

func (s routeSource) HoldersOn(listener, host string) (list []route.Claim) {
	for c := range claims.From(s.view, listener, host+"/") {
		if len(list) == 0 || list[len(list)-1].ID != c.ID {
			holder, _ := s.Holder(c.ID)
			list = append(list, holder)
		}
	}
	return list
}

func (s routeSource) IsIntricate(listener, host string) bool {
	return claims.First(s.view, bySite, listener, host) != nil
}

func (s routeSource) RestrictsWidely(listener string) bool {
	return claims.First(s.view, byWideRestriction, listener) != nil
}

func (s routeSource) ClaimsBy(service string) (list []route.Claim) {
	for c := range claims.All(s.view, byService, service) {
		list = append(list, s.view.routedClaim(c))
	}
	return list
}

func (s routeSource) ClaimsSplitTo(service string) (list []route.Claim) {
	for c := range claims.All(s.view, byShare, service) {
		list = append(list, s.view.routedClaim(c))
	}
	return list
}

func (s routeSource) Service(name string) (route.Service, bool) {
	d := s.view.Definition(name)
	if d == nil || d.Service.IsExisting() {
		return route.Service{}, false
	}
	service := s.view.routed(d.Enforced())
	service.Maintenance = s.view.Override(name).Maintenance
	return service, true
}

// compile leaves out the rule sets.
func (c *Claim) compile() route.Claim {
	return route.Claim{ID: c.ID, Service: c.Service, Route: compile.Route(c.Route), Age: c.Age()}
}

// Age sorts first for the oldest. That of a dated route does not depend on when it came.
func (c *Claim) Age() string {
	if created := c.Route.Created; !created.IsZero() {
		return fmt.Sprintf("dated %016x", created.UnixNano())
	}
	return fmt.Sprintf("%016x", uint64(c.Since))
}
