package route

import (
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// A site is the routes of one host on one listener, as they are matched or as the guard reads them.
type site struct {
	// plain goes by the path of each key, and special is in the order in which they are tried.
	plain   map[string]candidate
	special []candidate
}

// A candidate is a claim, with what is needed to weigh it against others.
type candidate struct {
	Claim
	// path is that of its entry's key, and rank sorts first for the candidate that is tried first.
	path, rank string
	pattern    rules.Pattern
	// own has the rules of its route, after those of the sets that it uses.
	own []*rules.Layer
	// restrictions are those of its service and its route. class is the same for the same ones, and is empty for none.
	restrictions []*rules.Layer
	class        string
	hasCORS      bool
	// isRead is whether it is among the guard's, and so takes readings.
	isRead bool
}

func (c Compiler) candidate(claim Claim) candidate {
	m, claimant := claim.Route.Match, c.service(claim.Service)
	own := rules.Layer{Rules: claim.Route.Rules, From: "route", ResponseTimeout: claim.Route.ResponseTimeout}
	var restrictions []*rules.Layer
	if own.Restricts() {
		own.Scope = claim.Service + " " + claim.Key
		named := own
		named.From = "route " + m.String()
		restrictions = restrictionsOf(claim.Route.Sets.layersWith(named))
	}
	all := claim.Route.Sets.Under(own.Rules)
	out := candidate{
		Claim:        claim,
		path:         claim.path(),
		rank:         claim.rankAs(m),
		pattern:      m.Pattern(),
		own:          claim.Route.Sets.layersWith(own),
		restrictions: slices.Concat(claimant.restrictions, restrictions),
		hasCORS:      all.CORS != nil || claimant.all.CORS != nil || claim.Route.ListenerSets.Under(spec.Rules{}).CORS != nil,
	}
	asksForLogin := func(l *rules.Layer) bool { return l.BasicAuth != nil || l.ForwardAuth != nil }
	if (all.RedirectHTTPS || claimant.all.RedirectHTTPS) && slices.ContainsFunc(out.restrictions, asksForLogin) {
		overHTTPS := &rules.Layer{Rules: spec.Rules{RedirectHTTPS: true}, From: "route " + m.String()}
		out.restrictions = append(out.restrictions, overHTTPS)
	}
	out.class = classOf(out.restrictions)
	return out
}

// rankAs returns the rank that a claim would have with a match.
func (c Claim) rankAs(m Match) string {
	return strings.ReplaceAll(m.rank()+"-"+c.Age+"-"+c.Key[len(c.Entry().Key):], " ", "")
}

func classOf(restrictions []*rules.Layer) string {
	if len(restrictions) == 0 {
		return ""
	}
	class, _ := rules.Set{Layers: restrictions}.Compile("")
	return class
}

// prefix begins every path that it takes.
func (c candidate) prefix() string {
	if c.Route.Match.Regex {
		return c.pattern.Prefix
	}
	return strings.TrimSuffix(strings.TrimSuffix(c.path, "?"), "/")
}

func newSite(candidates []candidate) site {
	s := site{plain: map[string]candidate{}}
	for _, c := range candidates {
		switch twin, hasTwin := s.plain[c.path]; {
		case c.IsSpecial():
			s.special = append(s.special, c)
		case hasTwin && twin.class != "": // the guard reads the two alike, so the restrictions of both hold
			twin.restrictions = slices.Concat(twin.restrictions, c.restrictions)
			twin.class = classOf(twin.restrictions)
			s.plain[c.path] = twin
		default:
			s.plain[c.path] = c
		}
	}
	slices.SortFunc(s.special, func(a, b candidate) int { return strings.Compare(a.rank, b.rank) })
	return s
}

// all returns the candidates: the plain ones in order of path, and then the special ones.
func (s site) all() (all []candidate) {
	for _, path := range slices.Sorted(maps.Keys(s.plain)) {
		all = append(all, s.plain[path])
	}
	return append(all, s.special...)
}

// holder returns the plain candidate with the longest path that begins a key's.
func (s site) holder(path string) (candidate, bool) {
	for end := len(path); end > 0; end-- {
		if c, ok := s.plain[path[:end]]; ok {
			return c, true
		}
	}
	return candidate{}, false
}

// An outcome gives the value for the requests that take an option.
type outcome func(option) string

// entry returns the value for a path among a host's keys, or "" if nobody claims it.
func (s site) entry(host, path string, outcomeOf outcome) string {
	holder, isHeld := s.holder(path)
	if holder.path != path && !slices.ContainsFunc(s.special, func(c candidate) bool { return c.path == path }) {
		return ""
	}
	choice := rules.Choice{Host: host, Depth: rules.DepthOf(holder.path), Otherwise: rules.NoRoute}
	if isHeld {
		choice.Otherwise = outcomeOf(option{candidate: holder})
	}
	trimmed := candidate{path: path}.prefix()
	couldTake := func(c candidate) bool {
		return strings.HasPrefix(path, c.path) && rules.MayOverlap(trimmed, c.prefix()) && (!isHeld || c.rank < holder.rank)
	}
	if !slices.ContainsFunc(s.special, couldTake) {
		return choice.Otherwise
	}
	return choice.Value()
}

// patterns returns the entries for a host's special candidates.
func (s site) patterns(host string, outcomeOf outcome) map[string]string {
	if len(s.special) == 0 {
		return map[string]string{}
	}
	var tried []rules.Option
	for _, o := range s.options() {
		option := rules.Option{Rank: o.rank, Tests: o.tests, Value: outcomeOf(o), Prefix: o.prefix(), MustDecide: o.mustDecide}
		tried = append(tried, option)
	}
	return rules.Patterns(host, tried)
}

// find returns the option that takes a request, as HAProxy finds it. The request's path must be spelt as the site's are.
func (s site) find(request rules.Request) (option, bool) {
	holder, isHeld := s.holder(request.Path + "/?")
	for _, o := range s.options() {
		if rules.MayOverlap(request.Path, o.prefix()) && request.Passes(rules.DepthOf(holder.path), o.tests) {
			return o, true
		}
	}
	return option{candidate: holder}, isHeld
}
