package route

import (
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/render"
)

// A guard is what a listener's guard knows of one host. With neither a whole nor any routes, it passes the host over.
type guard struct {
	// whole is set if one face serves for every request to the host.
	whole *option
	// site has the routes as they are read, if they differ in their restrictions or leave requests to wider hosts.
	site
	isRestricted, hasOddPaths bool
}

// newGuard takes a host's routes, and whether a host of the listener that stands for several names has restrictions.
// If so, every host needs an entry, to keep its requests from those of the wider ones.
func newGuard(root ID, s site, restrictsWidely bool) (g guard) {
	all := s.all()
	for i, c := range all {
		all[i] = c.asGuarded()
	}
	g.isRestricted = slices.ContainsFunc(all, func(c candidate) bool { return c.class != "" })
	top, hasTop := s.plain["/"]
	isUniform := hasTop && !slices.ContainsFunc(all, func(c candidate) bool { return c.class != top.class })
	switch {
	case !restrictsWidely && (isUniform || !g.isRestricted), len(all) == 0:
		return guard{}
	case isUniform && root.IsWide():
		return guard{whole: &option{candidate: top}}
	case isUniform: // each of its requests has those restrictions already
		return guard{whole: &option{}}
	}
	for i, c := range all {
		all[i] = c.asRead()
		g.hasOddPaths = g.hasOddPaths || all[i].path != c.path || c.pattern.Capitals
		if m := c.Route.Match; m.Exact && c.class != "" && !strings.HasSuffix(m.Path, "/") { // many servers ignore a slash there
			c.Route.Match.Path += "/"
			all = append(all, c.asRead())
		}
	}
	g.site = newSite(all)
	return g
}

// asGuarded returns the candidate as closed, if its route blocks requests. A disguise must not get them past that.
func (c candidate) asGuarded() candidate {
	if c.Route.Blocks() {
		c.restrictions = []*rules.Layer{closed(c.Route.Match.String())}
		c.class = classOf(c.restrictions)
	}
	return c
}

// asRead returns the candidate as it takes the readings of paths.
func (c candidate) asRead() candidate {
	if m := c.Route.Match; !m.Regex {
		m.Path = rules.Fold(m.Path)
		c.path = render.Match{Path: m.Path, Exact: m.Exact}.Key()
		c.rank = c.rankAs(m)
	}
	if c.pattern.Capitals {
		c.pattern.Text = "(?i:" + c.pattern.Text + ")"
	}
	c.pattern.Prefix = strings.ToLower(c.pattern.Prefix)
	c.isRead = true
	return c
}

// face returns the restrictions for a request that could be taken for one of an option's. Those of the plain routes around
// it apply too, since a server that reads only a part of a disguise would find one of those. The root is no such route:
// a request that gets past that has come by a route of the same host that is open.
func (g guard) face(o option) (s rules.Set, isAround bool) {
	o.candidate = o.asGuarded()
	s.Layers = slices.Concat(o.restrictions, o.inherited)
	own := len(s.Layers)
	path := o.asRead().path
	for end := len("/") + 1; end < len(path); end++ {
		if around := g.plain[path[:end]]; around.class != o.class {
			s.Layers = append(s.Layers, around.restrictions...)
		}
	}
	return s, len(s.Layers) > own && len(o.inherited) == 0 && len(restrictionsOf(o.own)) == 0 && !o.Route.Blocks()
}

func (g guard) compileFace(o option) (value string, parts []rules.Part) {
	s, isAround := g.face(o)
	return s.CompileFace(o.Service, isAround)
}

// entries returns the guard's entries for a host.
func (g guard) entries(host string, outcomeOf outcome) map[string]string {
	switch {
	case g.whole != nil:
		return map[string]string{rules.GuardHost(host): outcomeOf(*g.whole)}
	case g.plain == nil:
		return nil
	}
	entries := rules.GuardMarks(host, g.isRestricted, g.hasOddPaths)
	host = rules.GuardHost(host)
	maps.Copy(entries, g.patterns(host, outcomeOf))
	for _, c := range g.all() {
		if entries[host+c.path] == "" {
			entries[host+c.path] = g.entry(host, c.path, outcomeOf)
		}
	}
	return entries
}

// restrictsMore reports whether another route of a candidate's service has restrictions that it lacks.
func (g guard) restrictsMore(c candidate) bool {
	return slices.ContainsFunc(g.all(), func(other candidate) bool {
		return other.Service == c.Service && other.class != "" && other.class != c.class
	})
}
