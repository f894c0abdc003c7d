package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/describe"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
)

// changesFrom says how a view differs from an earlier one, in the config file's words, if an owner
// has made the change, and that has touched only some services.
func (v View) changesFrom(before View, owner string, services set.Set[string]) []string {
	sentences := describe.Changes("", before.Setup().Settings, v.Setup().Settings, "listeners")
	listener := func(l spec.Listener) string { return "listener " + l.Name }
	sentences = append(sentences, describe.Lists(before.Listeners(), v.Listeners(), listener, "name")...)
	certificate := func(c spec.CertificateStatus) string { return "certificate " + c.Name }
	sentences = append(sentences, describe.Lists(before.Certificates(), v.Certificates(), certificate, "name", "owner")...)

	names := slices.Sorted(maps.Keys(services))
	was, is := before.servicesAmong(owner, names), v.servicesAmong(owner, names)
	service := func(s spec.Service) string { return "service " + s.Name }
	sentences = append(sentences, describe.Lists(was, is, service, "name", "routes", "endpoints")...)
	sentences = append(sentences, describe.Lists(routesIn(was), routesIn(is), serviceRoute.name, matchKeys...)...)
	return append(sentences, describe.Lists(endpointsIn(was), endpointsIn(is), serviceEndpoint.name, "id")...)
}

// matchKeys are the keys that a route's name has.
var matchKeys = []string{"listener", "host", "path", "match", "methods"}

type serviceRoute struct {
	spec.Route
	service string
}

func (r serviceRoute) name() string {
	return strings.TrimSuffix(fmt.Sprintf("service %s, route %s on %s", r.service, compile.Match(r.Route), r.Listener), " on ")
}

func routesIn(services []spec.Service) (routes []serviceRoute) {
	for _, s := range services {
		for _, r := range s.Routes {
			routes = append(routes, serviceRoute{Route: r, service: s.Name})
		}
	}
	return routes
}

type serviceEndpoint struct {
	spec.Endpoint
	service string
}

func (e serviceEndpoint) name() string { return "endpoint " + e.service + "/" + e.ID }

func endpointsIn(services []spec.Service) (list []serviceEndpoint) {
	for _, s := range services {
		for _, e := range s.Endpoints {
			list = append(list, serviceEndpoint{Endpoint: e, service: s.Name})
		}
	}
	return list
}
