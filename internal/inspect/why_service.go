package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

func (q Inquiry) service(ctx context.Context, name string) spec.Explanation {
	q.readTraffic(ctx, name)
	x := draft{Subject: name, Service: name}
	s := q.look(name)
	if s.definition == nil {
		x.stop("config", "define the service, or mend its definition", "no definition of it is in force")
	} else {
		x.pass("config", "it is defined by %s", s.definition.Owner)
	}
	problems := append(q.Rejected(name), q.store.Problems().About(name)...)
	theyStopIt := len(problems) > 0 && (s.definition == nil || !q.hasOpenRoute(name))
	for _, p := range problems {
		if theyStopIt {
			x.stop("config", "mend its definition", "%s", p.Message)
		} else {
			x.pass("config", "%s", p.Message)
			x.qualify("gets traffic, but a part of its definition is not in force")
		}
	}

	if q.report.Trouble != nil {
		x.stop("haproxy", "lbctl status", "it is not confirmed to be serving")
	}

	o := q.Override(name)
	if o.Maintenance != nil {
		x.Since, x.By = o.MaintenanceSet.Since, o.MaintenanceSet.By
		x.stop("config", "lbctl maintenance "+name+" off", "it is %s", o.Maintenance)
	}
	if o.Shift != nil {
		x.pass("config", "it is shifted: %s", o.Shift)
	}

	takers := q.takersFrom(name)
	routes := q.routesTo(name)
	switch {
	case len(routes) > 0:
		x.pass("route", "%s", prose.Few(slices.Values(routes)))
	case len(takers) > 0:
		x.pass("route", "its routes lead to %s", strings.Join(takers, " and "))
	case o.Shift != nil && len(q.ClaimsOf(name)) > 0:
		x.pass("route", "it keeps all of its requests, since no service that it is shifted to exists")
	case q.isVerifier(name):
		x.pass("route", "none leads to it, and forward_auth asks it")
	case q.HasOwnConfig():
		x.pass("route", "none of ours leads to it; a frontend of your own may")
	default:
		x.stop("route", "give it routes, or the label lbctl.host or lbctl.listener", "no route leads to it")
	}

	switch states := s.states(); {
	case q.answersAll(q.Service(name)):
		x.pass("endpoints", "it needs none: its rules answer every request")
	case slices.ContainsFunc(takers, q.canServe) && (states[spec.Serving] == 0 || len(routes) == 0):
		x.pass("endpoints", "it needs none: its requests go to %s", strings.Join(takers, " and "))
	case len(takers) > 0 && (len(s.rows) == 0 || len(routes) == 0):
		x.stop("endpoints", "lbctl why "+takers[0], "its requests go to %s, where they get 503", strings.Join(takers, " and "))
	case len(s.rows) == 0:
		x.stop("endpoints", "lbctl add "+name+"/ID ADDRESS", "it has none, so its requests %s", q.fateOfUnserved(name))
	case states[spec.Serving] == 0:
		cure := "lbctl why " + s.rows[0].Name()
		x.stop("endpoints", cure, "none is serving, so its requests %s: %s", q.fateOfUnserved(name), states)
	default:
		x.pass("endpoints", "%s", states)
	}
	x.byTraffic(q.failing(s, q.asksLogin(name)), Recent(s.traffic.Series))
	return spec.Explanation(x)
}

// hasOpenRoute reports whether any route that leads to a service is not closed to every client.
func (q Inquiry) hasOpenRoute(service string) bool {
	compiler := route.NewCompiler(q.Routing())
	isClosed := func(l *rules.Layer) bool { return l.HasEmptyAllow() || restrict.IsClosed(l.Rules) }
	for _, c := range q.Routing().Leading(service) {
		if !slices.ContainsFunc(compiler.Layers(c), isClosed) {
			return true
		}
	}
	return false
}

func (q Inquiry) fateOfUnserved(service string) string {
	switch d := q.Definition(service); {
	case d != nil && q.Waits(service):
		return "wait until timeouts.unserved has passed since the last left, and then get 503"
	case d != nil && compile.Mode(d.Service, q.Setup().LoadedListeners()) == render.TCP:
		return "have their connections closed"
	default:
		return "get 503"
	}
}

// takersFrom returns the other services that a service's routes lead to, if every one of those is split to others.
func (q Inquiry) takersFrom(service string) (takers []string) {
	for _, c := range q.ClaimsOf(service) {
		before := len(takers)
		for _, share := range c.Route.Split {
			if share.Service != service && share.Weight > 0 && q.Routing().CanShare(service, share.Service) {
				takers = append(takers, share.Service)
			}
		}
		if len(takers) == before {
			return nil
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(takers)))
}

func (q Inquiry) canServe(service string) bool {
	serves := q.WithSets(q.Service(service).Rules).Answers() || q.look(service).states()[spec.Serving] > 0
	return serves && q.Override(service).Maintenance == nil
}

// isVerifier reports whether any forward_auth asks a service.
func (q Inquiry) isVerifier(service string) bool {
	asks := func(r *spec.Rules) bool { return r.ForwardAuth != nil && r.ForwardAuth.Service == service }
	for d := range q.Definitions() {
		if slices.ContainsFunc(q.RulesReaching(d.Service.Name), asks) {
			return true
		}
	}
	return false
}

// routesTo describes the routes that lead to a service.
func (q Inquiry) routesTo(service string) (routes []string) {
	for _, c := range q.Routing().Leading(service) {
		if slices.Contains(c.Route.Split, spec.Share{Service: service}) { // with no weight
			continue
		}
		if len(c.Route.Split) > 0 {
			routes = append(routes, "a share of "+c.String())
		} else {
			routes = append(routes, c.String())
		}
	}
	return routes
}

// answersAll reports whether no request can reach an endpoint.
func (q Inquiry) answersAll(s *spec.Service) bool {
	passesOn := func(r spec.Route) bool { return !q.WithSets(r.Rules).Answers() }
	return q.WithSets(s.Rules).Answers() || len(s.Routes) > 0 && !slices.ContainsFunc(s.Routes, passesOn)
}
