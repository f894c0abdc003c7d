package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/lbctl/lbctl/internal/input/labels"
	"github.com/lbctl/lbctl/internal/input/roster"
	"github.com/lbctl/lbctl/internal/kube/ingress"
	"github.com/lbctl/lbctl/internal/kube/plan"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/lb"
)

// joined is the plan for some Backends.
type joined struct {
	plan.Plan
	// members are the Backends in it, and problems tell of those that could not join.
	members  []member
	problems []lb.Problem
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
func join(objects map[string]Desired, find serviceFinder) joined {
	j := joined{Plan: plan.Plan{Targets: map[string][]ingress.Target{}}}
	var all []member
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		j.Certificates = append(j.Certificates, objects[key].Certificates...)
		j.Listeners = append(j.Listeners, objects[key].Listeners...)
		for _, b := range objects[key].Backends {
			all = append(all, newMember(b, find))
		}
	}
	j.Certificates = withoutRepeats(j.Certificates, func(c lb.Certificate) string { return c.Name })
	j.Listeners = withoutRepeats(j.Listeners, func(l lb.Listener) string { return l.Name })
	slices.SortStableFunc(all, func(a, b member) int { return a.created().Compare(b.created()) })

	var r roster.Roster
	byName := map[string][]member{}
	for _, m := range all {
		name := m.Service.Name
		if err := m.checkJoin(byName[name]); err != nil {
			j.problems = append(j.problems, m.problems(lb.ReasonConflict, err.Error())...)
			r.Fault(name, "", err)
			continue
		}
		byName[name] = append(byName[name], m)
		j.members = append(j.members, m)
		if m.Name != "" && !slices.Contains(j.Targets[name], m.target) {
			j.Targets[name] = append(j.Targets[name], m.target)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r.Services = append(r.Services, merge(byName[name]))
	}
	ingress.TrustReadiness(&r)
	j.Services, j.Notes = r.Services, r.Notes
	return j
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

// created returns the age of the Backend's oldest route, which is zero if any has none.
func (m member) created() time.Time {
	if len(m.Service.Routes) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(m.Service.Routes, func(a, b lb.Route) int { return a.Created.Compare(b.Created) }).Created
}

// settings returns the service without its routes, its endpoints and the rules that can stay on its routes.
func (m member) settings() lb.Service {
	s := m.Service
	if len(s.Routes) > 0 {
		s.Rules = lb.Rules{}
	}
	s.Routes, s.Endpoints = nil, nil
	return s
}

// checkJoin says why a Backend cannot join some others of its name.
func (m member) checkJoin(others []member) error {
	for _, other := range others {
		givesSettings := !roster.GivesNoSettings(m.settings()) && !roster.GivesNoSettings(other.settings())
		switch {
		case givesSettings && !reflect.DeepEqual(m.settings(), other.settings()):
			return fmt.Errorf("%s has other settings than %s: give one of them another name", m, other)
		case m.exposes(other) || other.exposes(m):
			return fmt.Errorf("%s has other pods and restrictions than %s: give one of them another name", m, other)
		}
	}
	return nil
}

// exposes reports whether m's routes would lead to another Backend's pods without the restrictions that those have.
func (m member) exposes(other member) bool {
	ours, theirs := m.Service, other.Service
	hasOtherPods := other.Name != "" && other.target != m.target || len(theirs.Endpoints) > 0
	ours.Endpoints, theirs.Endpoints = nil, nil
	hasRoutes := len(ours.Routes) > 0 && len(theirs.Routes) > 0
	return hasOtherPods && hasRoutes && restrict.HasGuards(&theirs) && !reflect.DeepEqual(ours, theirs)
}

// merge makes one service of Backends that can join. Rules that all with routes share stay
// the service's, so that they also hold for the requests that other routes split to it.
func merge(members []member) lb.Service {
	if len(members) == 1 {
		return members[0].Service
	}
	s := lb.Service{Name: members[0].Service.Name}
	var endpoints []lb.Endpoint
	var routed []lb.Service
	for _, m := range members {
		if !roster.GivesNoSettings(m.settings()) {
			s = m.settings()
		}
		if len(m.Service.Routes) > 0 {
			routed = append(routed, m.Service)
		}
		endpoints = append(endpoints, m.Service.Endpoints...)
	}

	rulesDiffer := slices.ContainsFunc(routed, func(part lb.Service) bool {
		return !reflect.DeepEqual(part.Rules, routed[0].Rules)
	})
	for _, part := range routed {
		for _, r := range part.Routes {
			if rulesDiffer {
				r.Rules = r.Merge(part.Rules)
			}
			s.Routes = append(s.Routes, r)
		}
	}
	if len(routed) > 0 && !rulesDiffer {
		s.Rules = s.Merge(routed[0].Rules)
	}
	s.Routes = withoutRepeats(s.Routes, roster.KeyOf)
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
