package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb"
)

// joined is the plan for some Backends.
type joined struct {
	plan.Plan
	// members are the Backends in it, and problems tell of those that could not join.
	members  []member
	problems []lb.Problem
	// splitTo holds the services that another's route is split to.
	splitTo set.Set[string]
}

// A member is a Backend whose port's number has been turned into a name.
type member struct {
	Backend
	// target has no Key if the Backend names no Service.
	target ingress.Target
	// unresolved is why the number has no name. The port is then one that the EndpointSlices can have only as a name.
	unresolved error
}

// A serviceFinder takes a "namespace/name", and returns nil if there is no such Service.
type serviceFinder func(key string) (*corev1.Service, error)

// join makes one service of the Backends of each name. The oldest comes first, so that a newcomer can take nothing from it.
func join(objects []Desired, find serviceFinder) *joined {
	j := &joined{Plan: plan.Plan{Targets: map[string][]ingress.Target{}}}
	var all []member
	for _, o := range objects {
		j.Certificates = append(j.Certificates, o.Certificates...)
		j.Listeners = append(j.Listeners, o.Listeners...)
		for _, b := range o.Backends {
			all = append(all, newMember(b, find))
		}
	}
	j.Listeners = withoutRepeats(j.Listeners, func(l lb.Listener) string { return l.Name })
	slices.SortStableFunc(all, oldestFirst)

	var r roster.Roster
	byName := map[string][]member{}
	closed := map[string][]lb.Route{}
	j.splitTo = splitTargets(all)
	for _, m := range all {
		name := m.Service.Name
		if err := m.checkJoin(byName[name], j.splitTo.Has(name)); err != nil {
			j.problems = append(j.problems, m.problems(lb.ReasonConflict, err.Error())...)
			r.Fault(name, "", err)
			closed[name] = append(closed[name], m.closedRoutes()...)
			continue
		}
		byName[name] = append(byName[name], m)
		j.members = append(j.members, m)
		if m.Name != "" && !slices.Contains(j.Targets[name], m.target) {
			j.Targets[name] = append(j.Targets[name], m.target)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s := merge(byName[name])
		s.Routes = slices.Concat(s.Routes, closed[name])
		r.Services = append(r.Services, s)
	}
	ingress.TrustReadiness(&r)
	j.Services, j.Notes = r.Services, r.Notes
	return j
}

// splitTargets returns the services that another service's route is split to.
func splitTargets(all []member) (names set.Set[string]) {
	for _, m := range all {
		for _, r := range m.Service.Routes {
			for _, share := range r.Split {
				if share.Service != m.Service.Name {
					names.Add(share.Service)
				}
			}
		}
	}
	return names
}

// withoutRepeats drops each item that is the same as an earlier one, as when two objects name one Secret.
func withoutRepeats[T any](all []T, name func(T) string) (kept []T) {
	seen := map[string][]T{}
	for _, item := range all {
		if !slices.ContainsFunc(seen[name(item)], func(earlier T) bool { return reflect.DeepEqual(earlier, item) }) {
			seen[name(item)] = append(seen[name(item)], item)
			kept = append(kept, item)
		}
	}
	return kept
}

func newMember(b Backend, find serviceFinder) member {
	m := member{Backend: b}
	if b.Name == "" {
		return m
	}
	m.target = ingress.Target{Key: b.Namespace + "/" + b.Name, Port: b.Port}
	number, notANumber := strconv.Atoi(b.Port)
	if notANumber != nil {
		return m
	}
	service, err := find(m.target.Key)
	if service == nil {
		m.unresolved = err
		return m
	}
	ports := service.Spec.Ports
	if slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Name == b.Port }) {
		return m
	}
	i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool {
		return int(p.Port) == number && cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
	})
	if i < 0 {
		m.unresolved = fmt.Errorf("the Service %s has no TCP port %d", m.target.Key, number)
		return m
	}
	m.target.Port = ports[i].Name
	return m
}

// oldestFirst goes by each Backend's oldest route, and puts the Backends with no routes last.
func oldestFirst(a, b member) int {
	if !a.hasRoutes() || !b.hasRoutes() {
		return len(b.Service.Routes) - len(a.Service.Routes)
	}
	byAge := func(x, y lb.Route) int { return x.Created.Compare(y.Created) }
	return byAge(slices.MinFunc(a.Service.Routes, byAge), slices.MinFunc(b.Service.Routes, byAge))
}

func (m member) hasRoutes() bool { return len(m.Service.Routes) > 0 }

// settings returns the service without its routes, its endpoints and its rules.
func (m member) settings() lb.Service {
	s := m.Service
	s.Routes, s.Endpoints, s.Rules = nil, nil, lb.Rules{}
	return s
}

// merge makes one service of Backends that can join, which are oldest first. Rules that all with routes share stay
// the service's, so that they also hold for the requests that other routes split to it.
func merge(members []member) lb.Service {
	if len(members) == 1 {
		return members[0].Service
	}
	shared := members[0].Service.Rules
	rulesDiffer := slices.ContainsFunc(members, func(m member) bool {
		return m.hasRoutes() && !reflect.DeepEqual(m.Service.Rules, shared)
	})
	s := lb.Service{Name: members[0].Service.Name}
	var routes []lb.Route
	var endpoints []lb.Endpoint
	for _, m := range members {
		if !roster.GivesNoSettings(m.settings()) {
			s = m.settings()
		}
		for _, r := range m.Service.Routes {
			if rulesDiffer {
				r.Rules = r.Merge(m.Service.Rules)
			}
			routes = append(routes, r)
		}
		endpoints = append(endpoints, m.Service.Endpoints...)
	}
	if !rulesDiffer {
		s.Rules = shared
	}
	s.Routes = withoutRepeats(routes, roster.KeyOf)
	s.Endpoints = withoutRepeats(endpoints, func(e lb.Endpoint) string { return e.ID })
	return s
}

// String names the Backend in a message.
func (m member) String() string {
	text := "the backend on " + cmp.Or(m.target.Key, "no Service")
	if len(m.Service.Routes) > 0 {
		text += " for " + cmp.Or(m.Service.Routes[0].Host, "any host") + m.Service.Routes[0].Path
	}
	return text
}

// missing says what the Backend lacks among the EndpointSlices of its Service. The reason is empty if it lacks nothing.
func (m member) missing(list []*discoveryv1.EndpointSlice) (reason lb.Reason, message string) {
	hasPorts := func(s *discoveryv1.EndpointSlice) bool { return len(s.Ports) > 0 }
	hasIt := func(s *discoveryv1.EndpointSlice) bool { return portIn(s, m.target.Port) != "" }
	switch {
	case m.Name == "" || slices.ContainsFunc(list, hasIt):
		return "", ""
	case len(list) == 0:
		return lb.ReasonServiceNotFound, "there is no Service " + m.target.Key + ", or it has no EndpointSlice"
	case m.unresolved != nil:
		return lb.ReasonPortNotFound, m.unresolved.Error()
	case slices.ContainsFunc(list, hasPorts) && m.Port == "":
		return lb.ReasonPortNotFound, "the Service " + m.target.Key + " does not have just one TCP port: name one"
	case slices.ContainsFunc(list, hasPorts):
		return lb.ReasonPortNotFound, fmt.Sprintf("the Service %s has no TCP port named %.60q", m.target.Key, m.target.Port)
	default:
		return "", ""
	}
}

// problems returns one problem for each of the IDs of the Backend's routes, or one with no ID if it has no routes.
func (m member) problems(reason lb.Reason, message string) (list []lb.Problem) {
	var ids []string
	for _, r := range m.Service.Routes {
		ids = append(ids, r.ID)
	}
	slices.Sort(ids)
	for _, id := range labels.OrAny(slices.Compact(ids)) {
		p := lb.Problem{Kind: lb.ProblemRejected, Subject: m.Service.Name, Message: message, Route: id, Reason: reason}
		list = append(list, p)
	}
	return list
}
