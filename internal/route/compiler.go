package route

import (
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// A Compiler gives a [Table]'s decisions the form that HAProxy's maps have.
// It works out each service's rules once, however many routes lead there.
type Compiler struct {
	table    Table
	services map[string]rules.Set
	// sites has the hosts with special claims, by the ID of their root.
	sites map[ID]site
}

// NewCompiler returns a compiler for a table.
func NewCompiler(t Table) Compiler {
	return Compiler{table: t, services: map[string]rules.Set{}, sites: map[ID]site{}}
}

// Route returns the value of an entry, and the rules that it counts on. The value is "" if nobody claims it.
func (c Compiler) Route(id ID) (value string, parts []rules.Part) {
	var tried []rules.Option
	var services []string
	for _, o := range c.table.options(id, c.site(id)) {
		outcome, more := c.outcome(o)
		parts = append(parts, more...)
		services = append(services, rules.BackendsOf(outcome)...)
		if len(o.tests) == 0 {
			value = outcome
		} else {
			tried = append(tried, rules.Option{Tests: o.tests, Value: outcome, MustDecide: o.mustDecide})
		}
	}
	if len(tried) == 0 {
		return value, parts
	}
	slices.Sort(services)
	value, choice := rules.Choose(tried, slices.Compact(services), value)
	return value, append(parts, choice)
}

// outcome returns the value for the requests that take an option.
//
// Its tag covers the rules of the route and of its services together, so
// that a restriction can move from one to the other with no moment between.
func (c Compiler) outcome(o option) (value string, parts []rules.Part) {
	target := c.table.target(o.Claim)
	ruled := target.Tag != ""
	compiled := make([]rules.Compiled, len(target.Shares))
	values := make([]string, len(target.Shares))
	for i, share := range target.Shares {
		compiled[i] = c.rulesFor(o, share.Backend).Compile()
		values[i] = share.Backend + " " + compiled[i].Value
		ruled = ruled || compiled[i].Value != rules.None
	}
	if !ruled {
		target.Tag = rules.Plain
		return target.Value(), nil
	}

	target.Tag = rules.Tag(target.Tag, values)
	for i, share := range target.Shares {
		parts = append(parts, compiled[i].Parts(rules.RouteKey(target.Tag, share.Backend))...)
	}
	return target.Value(), parts
}

// rulesFor returns all that is done to the requests that reach a service by an option.
func (c Compiler) rulesFor(o option, service string) rules.Set {
	claimant, _ := c.table.Service(o.Service)
	s := c.own(service).With(claimant.rulesOn(o.Route))
	s.Access = s.And(o.inherited)
	if service != o.Service { // a canary is the same app, with the same paths to guard
		theirs := c.own(o.Service)
		theirs.Guard.MaxBody = 0
		s = s.With(rules.Set{Guard: theirs.Guard, Vouched: theirs.Vouched})
	}

	m := o.Route.Match
	s.Route = rules.RoutePath{Prefix: m.Path}
	if m.Regex {
		s.Route = rules.RoutePath{Pattern: m.Pattern().Text}
	}
	if m.Regex || m.count() > 0 {
		s.Guard = s.Guard.And(c.site(o.ID).guard)
	}
	return s
}

// Service returns the rules for the requests that reach a service by none of our routes, or nil if it does not exist.
func (c Compiler) Service(name string) []rules.Part {
	if _, ok := c.table.Service(name); !ok {
		return nil
	}
	own := c.own(name)
	parts := own.Compile().Parts(name)
	if own.Redirect != nil || own.Answer != nil {
		parts = append(parts, rules.Answers(name))
	}
	return parts
}

// own returns the rules for all of a service's requests.
func (c Compiler) own(name string) rules.Set {
	if s, ok := c.services[name]; ok {
		return s
	}
	service, _ := c.table.Service(name)
	s := service.Rules.Set
	if service.Mode == render.HTTP {
		// A disguised path could reach what any of its routes restricts, and it believes a verifier's headers on all.
		c.table.eachRouteTo(name, func(claimant Service, r Route) {
			access := claimant.rulesOn(r).Access
			s = s.With(rules.Set{Guard: access, Vouched: access.Copied()})
		})
	}
	c.services[name] = s
	return s
}

func (c Compiler) site(id ID) site {
	root := ID{Listener: id.Listener, Key: id.Host() + "/"}
	s, ok := c.sites[root]
	if !ok {
		s = c.table.site(id.Listener, id.Host())
	}
	if len(s.special) > 0 {
		c.sites[root] = s
	}
	return s
}

// Affected returns the entries that may change along with the claims on some IDs.
// On a host with special claims that is all of them, since each entry tries those in turn.
func (t Table) Affected(claimed set.Set[ID]) (entries set.Set[ID]) {
	var done set.Set[ID]
	for id := range claimed {
		entries.Add(id.Entry())
		root := ID{Listener: id.Listener, Key: id.Host() + "/"}
		if done.Has(root) || !id.IsSpecial() && len(t.SpecialOn(id.Listener, id.Host())) == 0 {
			continue
		}
		done.Add(root)
		for _, other := range t.ClaimedOn(id.Listener, id.Host()) {
			entries.Add(other.Entry())
		}
	}
	return entries
}
