package lb

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile"
)

// problems derives those that the store shows.
func (v view) problems(r reconcile.Report) []Problem {
	list := []Problem{}
	add := func(kind ProblemKind, subject, format string, args ...any) {
		list = append(list, Problem{Kind: kind, Subject: subject, Message: fmt.Sprintf(format, args...)})
	}
	if s := v.settings(); s.Refused != nil {
		add(ProblemReloadFailed, "config", "the last good listeners and snippets stay in force: %s", s.Reason)
		add(ProblemRejected, "config", "its new listeners or snippets cannot be loaded: %s", s.Reason)
	}
	if gap := v.fleet().Gap; gap != "" {
		add(ProblemRejected, "fleet", "this member lacks a shared change: %s; make room, and restart it", gap)
	}
	now := time.Now()
	type tally struct{ passing, failing int }
	nodes := map[string]tally{}
	passingAnywhere := false
	for _, name := range v.allServices() {
		s := v.look(name, r)
		states := map[State]int{}
		for _, e := range s.rows {
			state, _ := s.state(e)
			states[state]++
			if rival := s.rivals[e]; rival != nil {
				add(ProblemAddressConflict, name, "%s (owner %s) and %s (owner %s) both have the address %s, which gets one share of the traffic",
					e.ID, e.Owner, rival.ID, rival.Owner, e.Target)
			}
			if e.flapping(now) {
				add(ProblemFlapping, e.name(), "it keeps going and coming back, so its forced reloads are spaced out and its changes are not logged")
			}
			if e.Unresolved != "" {
				add(ProblemRejected, e.name(), "%s", e.Unresolved)
			}
			if s.definition == nil || !s.loaded || !e.live() || s.definition.Service.Health.Type == HealthNone {
				continue
			}
			t := nodes[e.Node]
			if e.Health == passing {
				t.passing = t.passing + 1
				passingAnywhere = true
			} else if e.Health == failing || now.Sub(e.Since) > s.definition.Service.Health.patience() {
				t.failing++
			}
			nodes[e.Node] = t
		}
		if len(s.rows) > 0 && states[Serving] == 0 && s.loaded {
			add(ProblemServiceUnserved, name, "no endpoint is serving: %s", countStates(states))
		}
		list = append(list, v.rejected(name)...)
	}
	for node, t := range nodes {
		if node != "" && t.failing > 0 && t.passing == 0 && passingAnywhere {
			add(ProblemNodeUnreachable, node, "all %d of its checked endpoints fail, while endpoints elsewhere pass", t.failing)
		}
	}
	return list
}

// patience is how long an endpoint may be starting before its check counts as failing.
func (h Health) patience() time.Duration {
	check := h.check()
	return time.Duration(check.Rise+1) * check.Interval
}

// rejected returns a problem for each thing that HAProxy refused, or that is overruled, in a service.
func (v view) rejected(service string) (list []Problem) {
	for d := range definitions.All(v, byRefusal, service) {
		list = append(list, Problem{
			Kind:    ProblemRejected,
			Subject: service,
			Message: fmt.Sprintf("from %s: %s", d.Owner, d.Reason),
		})
	}
	for _, message := range v.overruled(service) {
		list = append(list, Problem{Kind: ProblemRejected, Subject: service, Message: message})
	}
	return list
}

// overruled describes what owners have asked of a service that is not in force.
func (v view) overruled(service string) []string {
	winner := v.definition(service)
	if winner == nil {
		return nil
	}
	var messages []string
	for d := range definitions.All(v, primary, service) {
		if d != winner && !d.Bare && !d.Void && !d.Service.sameSpec(winner.Service) {
			messages = append(messages, fmt.Sprintf("%s defines it differently from %s, whose definition is in force", d.Owner, winner.Owner))
		}
	}
	listeners := v.settings().askedListeners()
	for _, r := range winner.Service.Routes {
		if err := r.validate(listeners, winner.Service.mode(listeners)); err != nil {
			messages = append(messages, "a route is left out: "+err.Error())
		}
	}
	for _, r := range winner.Service.Routes {
		for _, share := range r.Split {
			if !v.routes().CanShare(winner.Service.routing(v.settings().loadedListeners()), share.Service) {
				messages = append(messages, fmt.Sprintf("a route is split to %s, which does not exist or has another protocol; the others get its share", share.Service))
			}
		}
	}
	for c := range claims.All(v, byService, service) {
		if first, _ := v.routes().Holder(c.ID); first.Service != service {
			messages = append(messages, fmt.Sprintf("its route %s%s on %s belongs to the service %s, which claimed it first",
				c.Route.Host, cmp.Or(c.Route.Path, "/"), c.Listener, first.Service))
		}
	}
	return messages
}
