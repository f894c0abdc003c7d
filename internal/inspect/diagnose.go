package inspect

import (
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb/spec"
)

// DerivedProblems returns the problems that nobody raises, since they follow from the present state.
func (q Inquiry) DerivedProblems() []spec.Problem {
	return q.derivedFrom(q.lookAt(q.AllServices()), true)
}

// derivedFrom returns the problems of the whole balancer and of some services.
// It looks at the rest only to judge a node that fails these.
func (q Inquiry) derivedFrom(services []serviceView, areAll bool) []spec.Problem {
	list := slices.Concat(q.SettingsProblems(), q.store.OwnerConflicts())
	if v := q.report.Vacancies; rules.LacksLua(v.Lines, v.Lua) { // someone else's HAProxy, which could not be asked beforehand
		list = append(list, store.Problemf(spec.ProblemRejected, "haproxy", "%v, so those routes get 503", store.ErrNoLua))
	}
	if !q.store.Alive() {
		list = append(list, store.Problemf(spec.ProblemStalled, "lbctl", "%v", store.ErrStalled))
	}
	nodes := nodeTallies{}
	for _, s := range services {
		nodes.count(s)
		list = append(list, s.problems()...)
		if len(s.rows) == 0 && s.loaded && q.needsEndpoints(s.name) {
			list = append(list, store.Problemf(spec.ProblemServiceUnserved, s.name,
				"a route leads to it, and it has no endpoints"))
		}
		if q.IsSuspect(s.name) {
			list = append(list, q.Rejected(s.name)...)
		}
	}
	if !areAll && len(nodes.failing()) > 0 {
		nodes = nodeTallies{}
		for _, name := range q.AllServices() {
			nodes.count(q.look(name))
		}
	}
	return append(list, nodes.problems()...)
}

// needsEndpoints reports whether some request can be served by nothing but a service's endpoints.
func (q Inquiry) needsEndpoints(service string) bool {
	d := q.Definition(service)
	if d == nil || d.Service.IsExisting() || q.Override(service).Maintenance != nil || q.answersAll(q.Service(service)) {
		return false
	}
	isWhole := func(c route.Claim) bool { return len(c.Route.Split) == 0 }
	return slices.ContainsFunc(q.Routing().Leading(service), isWhole) && q.hasOpenRoute(service)
}

// patienceOf is how long an endpoint may be starting before its check counts as failing.
func patienceOf(h spec.Health) time.Duration {
	check := compile.Check(h)
	return time.Duration(check.Rise+1) * check.Interval
}

// problems returns the problems of a service's endpoints.
func (s serviceView) problems() (list []spec.Problem) {
	now := time.Now()
	for _, e := range s.rows {
		if rival := s.rivals[e]; rival != nil {
			list = append(list, store.Problemf(spec.ProblemAddressConflict, s.name,
				"%s (owner %s) and %s (owner %s) both have the address %s, which gets one share of the traffic",
				e.ID, e.Owner, rival.ID, rival.Owner, e.Destination()))
		}
		if e.Flapping(now) {
			list = append(list, store.Problemf(spec.ProblemFlapping, e.Name(),
				"it keeps going and coming back, so its forced reloads are spaced out and its changes are not logged"))
		}
		if e.Unresolved != "" {
			list = append(list, store.Problemf(spec.ProblemRejected, e.Name(), "%s", e.Unresolved))
		}
	}
	if len(s.rows) > 0 && s.loaded && !slices.ContainsFunc(s.rows, s.isServing) {
		list = append(list, store.Problemf(spec.ProblemServiceUnserved, s.name, "no endpoint is serving: %s", s.states()))
	}
	return list
}

// nodeTallies counts, for each node, the live endpoints that pass their checks and those that fail them.
// An endpoint that is ejected fails, and one that has no check passes if it has answered requests lately.
type nodeTallies map[string]struct{ passing, failing int }

func (n nodeTallies) count(s serviceView) {
	if !s.loaded || s.definition == nil || !s.isChecked() && len(s.traffic.Servers) == 0 {
		return
	}
	var patience time.Duration
	if s.isChecked() {
		patience = patienceOf(s.definition.Service.Health)
	}
	for _, e := range s.rows {
		tally := n[e.Node]
		switch {
		case !e.Live():
		case e.Ejected():
			tally.failing++
		case !s.isChecked():
			if r := Recent(s.traffic.Servers[e.Server]); r != nil && r.Requests > r.Failures {
				tally.passing++
			}
		case e.Health == store.Passing || e.Standby:
			tally.passing++
		case e.Health == store.Failing || time.Since(e.Since) > patience:
			tally.failing++
		}
		n[e.Node] = tally
	}
}

// failing returns the nodes on which checks fail, and none passes.
func (n nodeTallies) failing() (nodes []string) {
	for node, tally := range n {
		if node != "" && tally.failing > 0 && tally.passing == 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// problems blames a node only if some check passes, since otherwise the fault is likely to be this machine's.
func (n nodeTallies) problems() (list []spec.Problem) {
	anyPasses := false
	for _, tally := range n {
		anyPasses = anyPasses || tally.passing > 0
	}
	if !anyPasses {
		return nil
	}
	for _, node := range n.failing() {
		list = append(list, store.Problemf(spec.ProblemNodeUnreachable, node,
			"all %d of its endpoints fail their checks or their requests, while endpoints elsewhere pass", n[node].failing))
	}
	return list
}
