package compile

import (
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// Routes compiles several of a service's routes, in order.
func Routes(service string, routes []spec.Route) []route.Route {
	out := make([]route.Route, len(routes))
	for i, r := range routes {
		out[i] = Route(r, service)
	}
	return out
}

// Route compiles one of a service's routes.
func Route(r spec.Route, service string) route.Route {
	out := route.Route{Listener: r.Listener, Match: Match(r)}
	scope := service
	if r.RateLimit != nil {
		scope += " " + out.Match.Key()
	}
	out.Rules = Rules(r.Rules, scope)
	for _, share := range r.Split {
		out.Split = append(out.Split, rules.Share{Backend: share.Service, Weight: share.Weight})
	}
	return out
}

// Match returns the requests that a route takes.
func Match(r spec.Route) route.Match {
	conditions := route.Conditions{Methods: r.Methods, Headers: r.Headers, Query: r.Query, Cookies: r.Cookies}
	return route.NewMatch(r.Host, r.Path, string(r.Match), conditions)
}

// KeptShare returns the percentage of requests that a shifted service keeps.
func KeptShare(s spec.Shift) int {
	percent := 100
	for _, share := range s.To {
		percent -= share.Weight
	}
	return percent
}

// Split returns the shares that a shift gives each route of a service.
func Split(s spec.Shift, service string) []spec.Share {
	return append([]spec.Share{{Service: service, Weight: KeptShare(s)}}, s.To...)
}
