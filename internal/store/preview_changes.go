package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/describe"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/secret"
	"github.com/lbctl/lbctl/lb/spec"
)

// changesFrom says how a view differs from an earlier one, in the config file's words, if an owner
// has made the change.
func (v View) changesFrom(before View, owner string, c reconcile.Change) []string {
	sentences := describe.Changes("", before.Setup().Settings, v.Setup().Settings, "listeners", "rule_sets")
	sentences = append(sentences, v.ruleSetChanges(before)...)
	listener := func(l spec.Listener) string { return "listener " + l.Name }
	sentences = append(sentences, describe.Lists(before.Listeners(), v.Listeners(), listener, "name")...)
	if c.Certificates {
		certificate := func(c spec.CertificateStatus) string { return "certificate " + c.Name }
		sentences = append(sentences, describe.Lists(before.Certificates(), v.Certificates(), certificate, "name", "owner")...)
	}

	names := slices.Sorted(maps.Keys(c.Services.Union(c.Servers)))
	was, is := before.servicesAmong(owner, names), v.servicesAmong(owner, names)
	service := func(s spec.Service) string { return "service " + s.Name }
	sentences = append(sentences, describe.Lists(was, is, service, "name", "routes", "endpoints")...)
	sentences = append(sentences, describe.Lists(routesIn(was), routesIn(is), serviceRoute.name, matchKeys...)...)
	return append(sentences, describe.Lists(endpointsIn(was), endpointsIn(is), serviceEndpoint.name, "id")...)
}

// ruleSetChanges says how each set changes, and which services that reaches.
func (v View) ruleSetChanges(before View) (sentences []string) {
	was, is := before.Setup().RuleSets, v.Setup().RuleSets
	names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		subject := "rule set " + name
		changes := describe.Lists(setIn(was, name), setIn(is, name), func(spec.Rules) string { return subject })
		if len(changes) == 0 {
			continue
		}
		sentences = append(sentences, changes...)
		isUnaffected := func(service string) bool { return !slices.Contains(v.setsReaching(service), name) }
		if users := slices.DeleteFunc(v.serviceNames(), isUnaffected); len(users) > 0 {
			sentences = append(sentences, subject+" applies to "+prose.Few(slices.Values(users)))
		}
	}
	return sentences
}

// setIn returns a list of one set, or of none.
func setIn(sets map[string]spec.Rules, name string) []spec.Rules {
	if r, exists := sets[name]; exists {
		return []spec.Rules{r}
	}
	return nil
}

// matchKeys are the keys that a route's name has.
var matchKeys = []string{"listener", "host", "path", "match", "methods"}

type serviceRoute struct {
	spec.Route
	service string
}

func (r serviceRoute) name() string {
	match := secret.Redact(compile.Match(r.Route).String())
	return strings.TrimSuffix(fmt.Sprintf("service %s, route %s on %s", r.service, match, r.Listener), " on ")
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
