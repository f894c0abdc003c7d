package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/validate"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// This file finds the rule sets that listeners, services and routes use. A definition keeps just the
// names, so a change to a set reaches all its users in one revision. What cannot be had lets nobody in.

func unusableSets(config LoadedConfig) map[string]string {
	faults := map[string]string{}
	for name, r := range config.RuleSets {
		if err := cmp.Or(checkEnforceable(r, config.UnreadUsers, config.noLua), validate.RuleSet(r)); err != nil {
			faults[name] = err.Error()
		}
	}
	return faults
}

// ruleSet returns a set, or why a user of some mode cannot have it.
func (s *Setup) ruleSet(name string, mode render.Mode) (r spec.Rules, fault string) {
	r, exists := s.RuleSets[name]
	switch {
	case !exists:
		return r, "is not among the config's rule_sets"
	case s.unusableSets[name] != "":
		return r, "cannot be used: " + s.unusableSets[name]
	case mode == render.TCP && rules.NeedHTTP(r):
		return r, "has rules that need HTTP"
	default:
		return r, ""
	}
}

// ruleSets returns the sets with some names. A closed set stands in for one that cannot be had.
func (s *Setup) ruleSets(names []string, mode render.Mode) (sets route.RuleSets) {
	for i, name := range names {
		switch r, fault := s.ruleSet(name, mode); {
		case slices.Contains(names[i+1:], name):
		case fault != "":
			sets = append(sets, closedSet(name+" (it "+fault+")"))
		default:
			sets = append(sets, route.RuleSet{Name: name, Rules: r})
		}
	}
	return sets
}

func closedSet(name string) route.RuleSet {
	return route.RuleSet{Name: name, Rules: spec.Rules{Allow: spec.Nobody()}}
}

// routed returns what routing needs to know of a service, but for its maintenance.
func (v View) routed(s *spec.Service) route.Service {
	setup := v.Setup()
	out := compile.Service(*s, setup.LoadedListeners())
	out.Sets = setup.ruleSets(s.Use, out.Mode)
	return out
}

// routedClaim returns what routing needs to know of a claim.
func (v View) routedClaim(c *Claim) route.Claim {
	out := c.compile()
	if err := v.addRuleSets(&out); err != nil {
		out.Route.Sets = route.RuleSets{closedSet(strings.Join(v.usedBy(c), ", ") + ": " + err.Error())}
	}
	return out
}

// addRuleSets gives a claim the sets of its route and its listener. It fails if the rules cannot be enforced together.
func (v View) addRuleSets(c *route.Claim) error {
	setup := v.Setup()
	l := setup.listenerNamed(c.Listener)
	r := &c.Route
	r.ListenerSets = setup.ruleSets(l.Use, l.Mode())
	r.Sets = setup.ruleSets(r.Rules.Use, l.Mode())
	if len(setup.RuleSets) == 0 {
		return nil
	}
	s := v.Service(c.Service)
	if len(l.Use)+len(s.Use)+len(r.Rules.Use) == 0 {
		return nil
	}
	layers := slices.Concat(
		rulesOf(r.ListenerSets), rulesOf(setup.ruleSets(s.Use, l.Mode())), []spec.Rules{s.Rules},
		rulesOf(r.Sets), []spec.Rules{r.Rules},
	)
	return validate.Layers(layers, r.Match)
}

func rulesOf(sets route.RuleSets) (all []spec.Rules) {
	for _, set := range sets {
		all = append(all, set.Rules)
	}
	return all
}

func (s *Setup) listenerNamed(name string) route.Listener {
	for _, l := range s.LoadedListeners() {
		if l.Name == name {
			return l
		}
	}
	return route.Listener{}
}

// usedBy returns the names of the sets that a claim has from its listener, its service and its route.
func (v View) usedBy(c *Claim) []string {
	return slices.Concat(v.Setup().listenerNamed(c.Listener).Use, v.Service(c.Service).Use, c.Route.Use)
}

// setsReaching returns, in order, the names of the sets that any of a service's requests meet.
func (v View) setsReaching(service string) []string {
	names := slices.Clone(v.Service(service).Use)
	for c := range claims.All(v, byService, service) {
		names = append(names, c.Route.Use...)
		names = append(names, v.Setup().listenerNamed(c.Listener).Use...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RulesReaching returns all that any of a service's requests meet: its own rules, its routes', and those of the sets.
func (v View) RulesReaching(service string) []*spec.Rules {
	all := v.Service(service).AllRules()
	if sets := v.Setup().RuleSets; len(sets) > 0 {
		for _, name := range v.setsReaching(service) {
			all = append(all, new(sets[name]))
		}
	}
	return all
}

// WithSets returns some rules merged with the sets that they use. It tells which kinds of rule apply.
func (v View) WithSets(r spec.Rules) spec.Rules {
	return v.Setup().ruleSets(r.Use, render.HTTP).Under(r)
}

// ruleSetFaults says which of a service's routes are closed because of a set. A listener's sets have problems of their own.
func (v View) ruleSetFaults(s *spec.Service) (messages []string) {
	setup := v.Setup()
	messages = setup.closuresOf(s)
	if len(setup.RuleSets) == 0 {
		return messages
	}
	for c := range claims.All(v, byService, s.Name) {
		routed := c.compile()
		if err := v.addRuleSets(&routed); err != nil {
			const format = "its route %s is closed: with the rule sets %s, %v"
			messages = append(messages, fmt.Sprintf(format, routed, strings.Join(v.usedBy(c), ", "), err))
		}
	}
	return messages
}

// closuresOf has a sentence for each set that a service, or one of its routes, names and cannot have.
func (s *Setup) closuresOf(service *spec.Service) (messages []string) {
	if !slices.ContainsFunc(service.AllRules(), func(r *spec.Rules) bool { return len(r.Use) > 0 }) {
		return nil
	}
	mode := compile.Mode(*service, s.LoadedListeners())
	messages = s.closures("it", service.Use, mode)
	for _, r := range service.Routes {
		messages = append(messages, s.closures("its route "+compile.Match(r).String(), r.Use, mode)...)
	}
	return messages
}

// closures has a sentence for each of some sets that their user cannot have.
func (s *Setup) closures(user string, names []string, mode render.Mode) (messages []string) {
	for _, name := range names {
		_, fault := s.ruleSet(name, mode)
		if fault == "" {
			continue
		}
		if meant := prose.Closest(name, slices.Sorted(maps.Keys(s.RuleSets))); meant != "" && meant != name {
			fault += fmt.Sprintf(": did you mean %q?", meant)
		}
		messages = append(messages, fmt.Sprintf("%s is closed to every client, since the rule set %s %s", user, name, fault))
	}
	return messages
}

func (s *Setup) closedListeners() (list []spec.Problem) {
	for _, l := range s.LoadedListeners() {
		for _, message := range s.closures("each of its routes", l.Use, l.Mode()) {
			list = append(list, Problemf(spec.ProblemRejected, listenerSubject(l.Name), "%s", message))
		}
	}
	return list
}
