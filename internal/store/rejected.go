package store

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/restrict"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
)

// SettingsProblems returns the problems of the listeners, the certificates and the fleet.
func (v View) SettingsProblems() (list []spec.Problem) {
	if s := v.Setup(); s.Refused != nil {
		list = append(list,
			Problemf(spec.ProblemReloadFailed, "config", "the last good listeners and snippets stay in force: %s", s.Reason),
			Problemf(spec.ProblemRejected, "config", "its new listeners or snippets cannot be loaded: %s", s.Reason))
	}
	if gap := v.fleet().Gap; gap != "" {
		list = append(list, Problemf(spec.ProblemRejected, "fleet",
			"this member lacks a shared change: %s; make room, and restart it", gap))
	}
	list = append(list, v.Setup().idleListeners("")...)
	list = append(list, v.Setup().closedListeners()...)
	list = append(list, v.invalidCertificates()...)
	return append(list, v.FailingACME()...)
}

func (v View) invalidCertificates() (list []spec.Problem) {
	now := time.Now()
	for _, c := range v.outOfDate(now) {
		list = append(list, Problemf(spec.ProblemCertificateInvalid, "certificate "+c.Name,
			"from %s: it %v, and is served only where no valid one fits", c.Owner, c.CheckDates(now)))
	}
	slices.SortFunc(list, func(a, b spec.Problem) int { return cmp.Compare(a.Subject+" "+a.Message, b.Subject+" "+b.Message) })
	return slices.Compact(list) // several listeners may have one file
}

// Rejected returns a problem for each thing that HAProxy refused, or that is overruled, in a service.
func (v View) Rejected(service string) (list []spec.Problem) {
	for d := range definitions.All(v, byRefusal, service) {
		list = append(list, Problemf(spec.ProblemRejected, service, "from %s: %s", d.Owner, d.Reason))
	}
	for _, message := range v.overruled(service) {
		list = append(list, Problemf(spec.ProblemRejected, service, "%s", message))
	}
	return append(list, v.idleRoutes(service)...)
}

// idleRoutes describes the routes of a service that are not in force.
func (v View) idleRoutes(service string) (list []spec.Problem) {
	say := func(r spec.Route, reason spec.Reason, format string, args ...any) {
		p := Problemf(spec.ProblemRejected, service, format, args...)
		if r.ID != "" {
			p.Route, p.Reason = r.ID, reason
		}
		list = append(list, p)
	}
	s := v.Service(service)
	listeners := v.Setup().askedListeners()
	for _, r := range s.Routes {
		if err := validate.Route(r, listeners, compile.Mode(*s, listeners)); err != nil {
			say(r, spec.ReasonNoListener, "a route is left out: %v", err)
		}
	}
	for c := range claims.All(v, byService, service) {
		holder := claims.First(v, byAge, c.Listener, c.Key).Service
		if holder != service && (!c.Route.Created.IsZero() || !v.hasYielded(service, holder)) {
			say(c.Route, spec.ReasonConflict, "its route %s%s on %s belongs to the service %s, which claimed it first",
				c.Route.Host, cmp.Or(c.Route.Path, "/"), c.Listener, holder)
		}
	}
	return list
}

// overruled describes what owners have asked of a service that is not in force.
func (v View) overruled(service string) (messages []string) {
	winner := v.Definition(service)
	if winner == nil {
		return nil
	}
	if winner.Service.IsExisting() {
		messages = v.existingFaults(service)
	}
	say := func(format string, args ...any) { messages = append(messages, fmt.Sprintf(format, args...)) }
	for d := range definitions.All(v, primary, service) {
		const differs = "%s defines it differently from %s, whose definition is in force"
		switch {
		case d.Barred != "":
			say("the endpoints of %s get no traffic: %s", d.Owner, d.Barred)
		case d.Void || !d.DiffersFrom(winner):
		case restrict.HasGuards(&d.Service):
			say(differs+", with the restrictions of both", d.Owner, winner.Owner)
		default:
			say(differs, d.Owner, winner.Owner)
		}
	}

	table := v.Routing()
	for _, r := range winner.Service.Routes {
		for _, share := range r.Split {
			if !table.CanShare(service, share.Service) {
				say("a route is split to %s, which does not exist or has another protocol; the others get its share",
					share.Service)
			}
		}
	}
	all := v.RulesReaching(service)
	for _, r := range all {
		if a := r.ForwardAuth; a != nil && a.Service != "" && !table.CanShare(service, a.Service) {
			say("forward_auth asks %s, which does not exist or is not HTTP, so those requests get 503", a.Service)
		}
	}
	return slices.Concat(messages, v.loginFaults(all), v.ruleSetFaults(winner.Enforced()))
}

// RejectedOf returns the problems that say what is not in force of an owner's listeners and services.
func (s *Store) RejectedOf(owner string) []spec.Problem {
	v := s.View()
	list := append(s.problems.rejectedOf(owner), v.Setup().idleListeners(owner)...)
	for _, name := range v.Suspects() {
		if definitions.Get(v, name, owner) != nil {
			list = append(list, v.Rejected(name)...)
		}
	}
	return list
}
