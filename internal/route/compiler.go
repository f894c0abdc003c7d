package route

import (
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/render"
)

// A Compiler gives a [Table]'s decisions the form that HAProxy's maps have.
// It works out each service's rules once, however many routes lead there.
type Compiler struct {
	table    Table
	services map[string]rules.Set
}

// NewCompiler returns one for a table.
func NewCompiler(t Table) Compiler { return Compiler{table: t, services: map[string]rules.Set{}} }

// Route returns the value of an entry, and the rules that it counts on. The value is "" if nobody claims it.
//
// Its tag covers the rules of the route and of its services together, so
// that a restriction can move from one to the other with no moment between.
func (c Compiler) Route(id ID) (value string, parts []rules.Part) {
	decision, ok := c.table.Lookup(id)
	if !ok {
		return "", nil
	}
	target := decision.Target
	claimant, _ := c.table.Service(decision.Service)
	added := claimant.rulesOn(decision.Route)

	ruled := target.Tag != ""
	compiled := make([]rules.Compiled, len(target.Shares))
	values := make([]string, len(target.Shares))
	for i, share := range target.Shares {
		compiled[i] = with(c.own(share.Backend), added...).Compile()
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

// Service returns the rules for the requests that reach a service by none of our routes, or nil if it does not exist.
func (c Compiler) Service(name string) []rules.Part {
	if _, ok := c.table.Service(name); !ok {
		return nil
	}
	return c.own(name).Compile().Parts(name)
}

// own returns the rules for all of a service's requests.
func (c Compiler) own(name string) rules.Set {
	if s, ok := c.services[name]; ok {
		return s
	}
	service, _ := c.table.Service(name)
	s := with(rules.Set{}, service.Rules.Rules)
	if service.Mode == render.HTTP { // a disguised path could reach what any of its routes restricts
		c.table.eachRouteTo(name, func(claimant Service, r Route) {
			for _, added := range claimant.rulesOn(r) {
				s.Guard = s.Guard.Intersect(rules.NewRanges(added.Allow))
			}
		})
	}
	c.services[name] = s
	return s
}

// with adds rules to a set. All restrictions apply, and the later headers win.
func with(s rules.Set, more ...render.Rules) rules.Set {
	for _, r := range more {
		s.Allow = s.Allow.Intersect(rules.NewRanges(r.Allow))
		s.RedirectHTTPS = s.RedirectHTTPS || r.RedirectHTTPS
		s.StripPrefix += r.StripPrefix // only a route has one
		s.RequestHeaders = s.RequestHeaders.With(r.RequestHeaders)
		s.ResponseHeaders = s.ResponseHeaders.With(r.ResponseHeaders)
	}
	return s
}
