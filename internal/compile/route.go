package compile

import (
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/lb/spec"
)

// Routes compiles several routes, in order.
func Routes(routes []spec.Route) []route.Route {
	out := make([]route.Route, len(routes))
	for i, r := range routes {
		out[i] = Route(r)
	}
	return out
}

// Route compiles one route.
func Route(r spec.Route) route.Route {
	return route.Route{
		Listener:        r.Listener,
		Match:           Match(r),
		Split:           r.Split,
		Rules:           r.Rules,
		ResponseTimeout: r.Timeouts.Response,
	}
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
