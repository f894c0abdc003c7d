package ingress

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/lb"
)

// twin returns the oldest path like it in its namespace that is, or is not, a canary's. It may be nil.
func (p *path) twin(isCanary bool) *path {
	i := slices.IndexFunc(p.site.paths, func(other *path) bool {
		return other.Path == p.Path && other.entry.Namespace == p.entry.Namespace && (other.entry.nginx.Canary != nil) == isCanary
	})
	if i < 0 {
		return nil
	}
	return p.site.paths[i]
}

// canaryFault says why a canary's path gets no requests, or is nil. It is never served without its main Ingress's rules.
func (p *path) canaryFault() error {
	switch {
	case p.twin(false) == nil:
		return errors.New("it is a canary, and no other Ingress of this namespace and class has that host and path")
	case p.twin(true) != p:
		return errors.New("an older canary has that host and path")
	case p.Backend.Service == nil:
		return errors.New("it leads to a resource, and only a Service can be balanced")
	case p.entry.restricts() && (p.entry.closed || !p.entry.hasRulesOf(p.twin(false).entry)):
		return errors.New("a canary can have no restrictions but those of its main Ingress")
	default:
		return nil
	}
}

func (e *entry) hasRulesOf(other *entry) bool {
	return reflect.DeepEqual(e.own.Service.Rules, other.own.Service.Rules)
}

func (d *draft) checkCanary(p *path) {
	if err := p.canaryFault(); err != nil {
		d.reject(p.entry, p.String(), err)
	}
}

// withCanary returns a path's route, which leads to the service main, and then those that its canary calls for.
func (d *draft) withCanary(p *path, w way, main string) []lb.Route {
	twin := p.twin(true)
	if twin == nil || twin.canaryFault() != nil {
		return []lb.Route{w.Route}
	}
	w.backend.Sticky = cmp.Or(twin.entry.nginx.Backend.Sticky, w.backend.Sticky)
	_, canary := d.backendFor(twin.entry, twin.entry.Namespace, *twin.Backend.Service, w.backend)
	twin.entry.Services = append(twin.entry.Services, canary)

	const scale = 10_000
	c := twin.entry.nginx.Canary
	routes := []lb.Route{w.Route}
	if share := (c.Weight*scale + c.Total - 1) / c.Total; share > 0 {
		routes[0].Split = []lb.Share{{Service: main, Weight: scale - share}, {Service: canary, Weight: share}}
	}
	divert := func(service string, headers, cookies map[string]string) {
		r := w.Route
		r.Headers = withHeaders(r.Headers, headers)
		r.Cookies = maps.Collect(maps.All(r.Cookies))
		maps.Copy(r.Cookies, cookies)
		r.Split = []lb.Share{{Service: service, Weight: 1}}
		if err := validate(r); err != nil {
			d.reject(twin.entry, twin.String(), err)
			return
		}
		routes = append(routes, r)
	}
	if c.Header != "" {
		divert(canary, map[string]string{c.Header: cmp.Or(c.Value, "always")}, nil)
	}
	if c.Header != "" && c.Value == "" {
		divert(main, map[string]string{c.Header: "never"}, nil)
	}
	if c.Cookie != "" {
		divert(canary, nil, map[string]string{c.Cookie: "always"})
		divert(main, nil, map[string]string{c.Cookie: "never"})
	}
	return routes
}

// withHeaders returns a route's conditions with some more, which win. It changes neither map.
func withHeaders(own, more map[string]string) map[string]string {
	return lb.Rules{RequestHeaders: more}.Merge(lb.Rules{RequestHeaders: own}).RequestHeaders
}
