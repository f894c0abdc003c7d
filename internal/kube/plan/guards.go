package plan

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/kube/gateway"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/spec"
)

// This file shares restrictions between the services that lead to one port of a Kubernetes Service.
//
// A service keeps a path such as //admin from getting around the restrictions of its own routes. But an Ingress,
// a Gateway's route and an annotation each make their own service for one port. So each gets the others'
// restrictions too, on routes that lead nowhere.

type port = gateway.Target

// A restriction is that of one of a service's routes.
type restriction struct {
	service string
	rules   lb.Rules
}

// shareGuards adds routes to the services. Closed has the ports that a refused rule was to restrict.
func shareGuards(services []lb.Service, targets map[string][]ingress.Target, closed []port, listeners []lb.Listener) {
	byPort := map[port][]restriction{}
	for _, p := range closed {
		byPort[p] = append(byPort[p], restriction{rules: lb.Rules{Allow: spec.Nobody()}})
	}
	for _, s := range services {
		for _, r := range s.Routes {
			if s.Protocol == lb.TCP || !r.Restricts() {
				continue
			}
			for _, p := range reachedBy(s.Name, targets, r) {
				byPort[p] = append(byPort[p], restriction{service: s.Name, rules: r.Restrictions()})
			}
		}
	}

	for i, s := range services {
		var foreign []lb.Rules
		for _, p := range reachedBy(s.Name, targets, s.Routes...) {
			for _, r := range byPort[p] {
				isSame := func(rules lb.Rules) bool { return reflect.DeepEqual(rules, r.rules) }
				if r.service != s.Name && !slices.ContainsFunc(foreign, isSame) {
					foreign = append(foreign, r.rules)
				}
			}
		}
		services[i].Routes = slices.Concat(s.Routes, routesFor(s, foreign, listeners))
	}
}

// reachedBy returns the ports that some of a service's routes lead to, also through their splits.
func reachedBy(service string, targets map[string][]ingress.Target, routes ...lb.Route) (ports []port) {
	add := func(service string) {
		for _, t := range targets[service] {
			if p := (port{Key: t.Key, Port: t.Port}); !slices.Contains(ports, p) {
				ports = append(ports, p)
			}
		}
	}
	add(service)
	for _, r := range routes {
		for _, share := range r.Split {
			add(share.Service)
		}
	}
	return ports
}

func routesFor(s lb.Service, restrictions []lb.Rules, listeners []lb.Listener) (routes []lb.Route) {
	takesHTTP := func(r lb.Route) bool {
		return r.Listener == "" || slices.ContainsFunc(listeners, func(l lb.Listener) bool {
			return l.Name == r.Listener && (l.Protocol == "" || l.Protocol == lb.HTTP || l.Protocol == lb.HTTPS)
		})
	}
	i := slices.IndexFunc(s.Routes, takesHTTP)
	if i < 0 {
		return nil
	}
	for n, rules := range restrictions {
		rules.Respond = &lb.Respond{Status: http.StatusNotFound}
		path := fmt.Sprintf("/%s/%d", s.Name, n)
		routes = append(routes, lb.Route{Listener: s.Routes[i].Listener, Host: "*.guard.invalid", Path: path, Rules: rules})
	}
	return routes
}
