package route

import (
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// A Compiler gives a [Table]'s decisions the form that HAProxy's maps have.
// It works out each service's rules and each host's routes once, however many entries count on them.
type Compiler struct {
	table    Table
	services map[string]*service
	// hosts go by the ID of their root.
	hosts map[ID]*host
}

// A service has its rules ready for the routes that lead to it.
type service struct {
	Service
	// layers have its rules, after those of the sets that it uses, and all has them merged.
	layers, restrictions []*rules.Layer
	all                  spec.Rules
	// vouched is nil until it is asked for.
	vouched *[]string
}

// A host has the routes of a site, and what the guard makes of them.
type host struct {
	site
	guard guard
}

// NewCompiler returns a compiler for a table.
func NewCompiler(t Table) Compiler {
	return Compiler{table: t, services: map[string]*service{}, hosts: map[ID]*host{}}
}

func (c Compiler) service(name string) *service {
	if s := c.services[name]; s != nil {
		return s
	}
	defined, _ := c.table.Service(name)
	s := &service{Service: defined, all: defined.Sets.Under(defined.Rules)}
	s.layers = s.Sets.layersWith(rules.Layer{Rules: s.Rules, Scope: name, OfService: true, From: "service " + name})
	s.restrictions = restrictionsOf(s.layers)
	c.services[name] = s
	return s
}

// vouched returns the headers that a service believes a verifier to have set, by any route.
func (c Compiler) vouched(name string) []string {
	s := c.service(name)
	if s.vouched == nil {
		s.vouched = new([]string)
		vouch := func(own spec.Rules, sets RuleSets) {
			*s.vouched = append(*s.vouched, rules.Copied(own)...)
			for _, set := range sets {
				*s.vouched = append(*s.vouched, rules.Copied(set.Rules)...)
			}
		}
		c.table.eachRouteTo(name, func(claimant Service, r Route) {
			vouch(r.Rules, slices.Concat(r.Sets, r.ListenerSets))
			if len(r.Split) > 0 {
				vouch(claimant.Rules, claimant.Sets)
			}
		})
	}
	return *s.vouched
}

func (c Compiler) host(root ID) *host {
	if h := c.hosts[root]; h != nil {
		return h
	}
	var candidates []candidate
	for _, claim := range c.table.HoldersOn(root.Listener, root.Host()) {
		candidates = append(candidates, c.candidate(claim))
	}
	h := &host{site: newSite(candidates)}
	if len(candidates) > 0 && c.service(candidates[0].Service).Mode == render.HTTP {
		h.guard = newGuard(root, h.site, c.table.RestrictsWidely(root.Listener))
	}
	c.hosts[root] = h
	return h
}

// Route returns the value of an entry, and the rules that it counts on. The value is "" if nobody claims it.
func (c Compiler) Route(id ID) (value string, parts []rules.Part) {
	if c.table.IsIntricate(id.Listener, id.Host()) {
		h := c.host(id.Site())
		value = h.entry(id.Host(), id.path(), c.outcomes(h.guard, &parts))
	} else if claim, ok := c.table.Holder(id); ok {
		value = c.outcomes(guard{}, &parts)(option{candidate: c.candidate(claim)})
	}
	return value, parts
}

// Site returns the patterns and the guard's entries for the host of a root, and the rules that they count on.
func (c Compiler) Site(root ID) (entries map[string]string, parts []rules.Part) {
	if !c.table.IsIntricate(root.Listener, root.Host()) && !c.table.RestrictsWidely(root.Listener) {
		return nil, nil
	}
	h := c.host(root)
	entries = h.patterns(root.Host(), c.outcomes(h.guard, &parts))
	maps.Copy(entries, h.guard.entries(root.Host(), func(o option) string {
		face, more := h.guard.compileFace(o)
		parts = append(parts, more...)
		return face
	}))
	return entries, parts
}

// outcomes returns a function that gives the value for an option, and adds what that counts on to some parts.
// The value has the rules of the route and of its services together, so a restriction can move between them at once.
func (c Compiler) outcomes(g guard, parts *[]rules.Part) outcome {
	return func(o option) string {
		var values []string
		var weights []int
		for _, share := range c.table.shares(o.Claim) {
			value, more := c.rulesFor(o, share.Service, g).Compile(share.Service)
			values = append(values, value)
			weights = append(weights, share.Weight)
			*parts = append(*parts, more...)
		}
		if len(o.Route.Split) > 0 {
			*parts = append(*parts, c.readiness(o, g))
		}
		return rules.Split(values, weights)
	}
}

// readiness keeps the lines for every side of a split. So a new weight, or the end of a maintenance or a shift, takes no reload.
func (c Compiler) readiness(o option, g guard) rules.Part {
	var values []string
	for _, share := range o.Route.Split {
		if c.table.CanShare(o.Service, share.Service) {
			value, _ := c.rulesFor(o, share.Service, g).Compile(share.Service)
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return rules.Readiness(o.Listener, "")
	}
	return rules.Readiness(o.Listener, rules.Split(values, make([]int, len(values))))
}

// rulesFor returns all that is done to the requests that reach a service by an option.
func (c Compiler) rulesFor(o option, name string, g guard) rules.Set {
	s := c.own(name)
	claimant := c.service(o.Service)
	if name != o.Service { // a canary is the same app, and must not be a way around its rules
		theirs := c.own(o.Service)
		s.Layers = slices.Concat(s.Layers, theirs.Layers)
		s.Vouched = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Vouched, theirs.Vouched))))
		if theirs.Maintenance != nil {
			s.Maintenance, s.Closed = theirs.Maintenance, theirs.Closed
		}
	}
	s.Layers = slices.Concat(o.listenerLayers(), s.Layers, o.inherited, o.own)
	s.Pages = claimant.pagesOn(o.Route).Tag
	s.Route = rules.RoutePath{Prefix: o.Route.Match.Path}
	if o.Route.Match.Regex {
		s.Route = rules.RoutePath{Pattern: o.pattern.Text}
	}

	if claimant.Mode == render.HTTP && (o.class != "" || g.isRestricted) {
		s.Face, _ = g.compileFace(o)
	}
	if s.Rewrites() && c.mustReread(o, s, g) {
		s.Owner = o.Service
	}
	return s
}

// mustReread reports whether the path that an option's rewrite makes could be taken for a restricted route's.
// A request to a wide host has the routes of other hosts too, which are not known here.
func (c Compiler) mustReread(o option, s rules.Set, g guard) bool {
	return o.IsWide() || c.table.RestrictsWidely(o.Listener) || g.restrictsMore(o.candidate) || g.isRestricted && s.CanClimb()
}

// own returns the rules for all of a service's requests.
func (c Compiler) own(name string) rules.Set {
	s := c.service(name)
	vouched := slices.Compact(slices.Sorted(slices.Values(c.vouched(name))))
	return rules.Set{Layers: s.layers, Maintenance: s.Maintenance, Closed: name, Vouched: vouched}
}

// Service returns the rules for the requests that reach a service by none of our routes, or nil if it does not exist.
func (c Compiler) Service(name string) []rules.Part {
	if c.service(name).Name == "" {
		return nil
	}
	value, parts := c.own(name).Compile(name)
	parts = append(parts, rules.OwnRules(name, value))
	if c.service(name).all.Answers() {
		parts = append(parts, rules.Answers(name))
	}
	return parts
}

// Layers returns the rules of a claim that has its entry: those of its listener and services, its own,
// and any that it can inherit.
func (c Compiler) Layers(claim Claim) []*rules.Layer {
	own := c.candidate(claim)
	layers := slices.Concat(claim.listenerLayers(), c.service(claim.Service).layers, own.own)
	for _, share := range c.table.shares(claim) {
		if share.Service != claim.Service {
			layers = append(layers, c.service(share.Service).layers...)
		}
	}
	if !claim.IsSpecial() {
		return layers
	}
	for _, other := range c.host(claim.Site()).all() {
		if other.class != "" && own.overtakes(other) && own.repeatsOf(other) == "" {
			layers = append(layers, other.heritage()...)
		}
	}
	return layers
}
