package store

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// This file is about the definitions of a service that are not in force. Their owners' endpoints are in the service all the same.

// weighRivals follows a change to a service's definitions, or to the listeners.
func (tx *txn) weighRivals(service string) {
	winner := tx.Definition(service)
	if winner == nil {
		return
	}
	if enforced := tx.withRivalsRestrictions(winner); !reflect.DeepEqual(enforced, winner.restricted) {
		d := *winner
		d.restricted = enforced
		definitions.Cache(tx, &d)
	}
	for _, old := range definitions.List(tx, primary, service) {
		reason := tx.reasonToBar(old, winner)
		if reason == old.Barred {
			continue
		}
		d := *old
		d.Barred = reason
		definitions.Put(tx, &d)
		for _, row := range tx.Present(service) {
			if row.Owner == d.Owner {
				tx.put(row, new(*row))
			}
		}
	}
}

// withRivalsRestrictions returns the service in force with those of the other definitions, and of the versions
// that HAProxy has refused. It is nil if they add none, and is closed if what they add cannot be enforced.
func (tx *txn) withRivalsRestrictions(winner *Definition) *spec.Service {
	if winner.Service.IsExisting() {
		return nil
	}
	s, changed := winner.Service, false
	for d := range definitions.All(tx, primary, s.Name) {
		for _, rival := range []*spec.Service{&d.Service, d.Refused} {
			if rival != nil && rival != &winner.Service && restrict.HasGuards(rival) {
				s, changed = restrict.By(s, *rival), true
			}
		}
	}
	if !changed || SameSettings(s, winner.Service) {
		return nil
	}
	needsHTTP := func(r *spec.Rules) bool { return rules.NeedHTTP(*r) }
	if compile.Mode(s, tx.Setup().askedListeners()) == render.TCP && slices.ContainsFunc(s.AllRules(), needsHTTP) {
		s = winner.Service
		s.Allow = spec.Nobody()
	}
	return &s
}

// Enforced returns the service as it is served. The definition must be the one in force.
func (d *Definition) Enforced() *spec.Service { return cmp.Or(d.restricted, &d.Service) }

// reasonToBar says why the endpoints of a definition's owner must stay out of a service, or is empty.
func (v View) reasonToBar(d, winner *Definition) string {
	switch {
	case d.Owner == winner.Owner:
		return ""
	case winner.Service.IsExisting() && (restrict.HasGuards(&d.Service) || d.Refused != nil && restrict.HasGuards(d.Refused)):
		return d.Owner + " asks for restrictions, which a backend of your own cannot be given"
	case skipsClientCertificate(v.Setup().askedListeners(), d.Service, winner.Service):
		return fmt.Sprintf("%s asks for clients' certificates, and the definition of %s takes requests without",
			d.Owner, winner.Owner)
	case v.IsSource(d.Owner) && v.IsSource(winner.Owner) && haveOtherHosts(d.Service, winner.Service):
		return fmt.Sprintf("%s has the name for other hosts than %s has: give one of them another name", d.Owner, winner.Owner)
	default:
		return ""
	}
}

// skipsClientCertificate reports whether one definition has a route behind a client
// certificate, and the one in force has a route that is not, and that the first lacks.
func skipsClientCertificate(listeners route.Listeners, asked, inForce spec.Service) bool {
	verifies := func(r spec.Route) bool {
		return slices.ContainsFunc(listeners.For(r.Listener), func(l route.Listener) bool { return l.Verifies })
	}
	isOpen := func(r spec.Route) bool { return !r.Answers() && !verifies(r) && !restrict.HasTwinIn(r, asked.Routes) }
	return slices.ContainsFunc(asked.Routes, verifies) && slices.ContainsFunc(inForce.Routes, isOpen)
}

// haveOtherHosts reports whether two definitions are plainly of different apps: each is for some exact hosts,
// and they share none.
func haveOtherHosts(a, b spec.Service) bool {
	var hosts [2]set.Set[string]
	for i, s := range []spec.Service{a, b} {
		for _, r := range s.Routes {
			host := compile.Match(r).Host
			if host == "" || host[0] == '*' || i > 0 && hosts[0].Has(host) {
				return false
			}
			hosts[i].Add(host)
		}
	}
	return len(hosts[0]) > 0 && len(hosts[1]) > 0
}

// barOn returns why an endpoint must stay out, or "".
func (v View) barOn(e *Endpoint) string {
	if d := definitions.Get(v, e.Service, e.Owner); d != nil {
		return d.Barred
	}
	return ""
}
