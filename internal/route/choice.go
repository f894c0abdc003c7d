package route

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
)

// A site is the claims of one host on one listener. It is empty unless some are special.
type site struct {
	// special is in the order in which they are tried.
	special []candidate
	// guard has the restrictions of all its claims, which a disguised path must not bring to a special one unchecked.
	guard rules.Access
}

// A candidate is a claim, with what is needed to weigh it against others.
type candidate struct {
	Claim
	tests   []rules.Test
	pattern rules.Pattern
	// restrictions are the rules of its route and its service that another service can take on.
	restrictions rules.Access
}

// An option is one way in which a request can leave an entry.
type option struct {
	Claim
	tests []rules.Test
	// inherited has the restrictions of the routes that it takes the request from.
	inherited rules.Access
	// mustDecide is as in [rules.Option].
	mustDecide rules.Test
}

func (t Table) site(listener, host string) (s site) {
	for _, c := range t.SpecialOn(listener, host) {
		s.special = append(s.special, t.candidate(c))
	}
	if len(s.special) == 0 {
		return s
	}
	slices.SortFunc(s.special, func(a, b candidate) int {
		return cmp.Or(a.Route.Match.compare(b.Route.Match), cmp.Compare(a.Age, b.Age), cmp.Compare(a.Key, b.Key))
	})
	for _, id := range t.ClaimedOn(listener, host) {
		holder, _ := t.Holder(id)
		s.guard = s.guard.And(t.candidate(holder).restrictions)
	}
	return s
}

func (t Table) candidate(c Claim) candidate {
	claimant, _ := t.Service(c.Service)
	restrictions := claimant.Rules.And(c.Route.Rules.Access)
	restrictions.MaxBody = 0
	return candidate{Claim: c, tests: c.Route.Match.tests(), pattern: c.Route.Match.Pattern(), restrictions: restrictions}
}

// options returns the options of an entry in the order in which they are tried.
// Only the last can have no tests. There are none if nobody claims the entry.
func (t Table) options(id ID, s site) (options []option) {
	plain, claimed := t.Holder(id)
	if !claimed && !slices.ContainsFunc(s.special, func(c candidate) bool { return c.Entry() == id }) {
		return nil
	}
	if len(s.special) == 0 {
		return []option{{Claim: plain}}
	}
	for end := len(id.Key) - 1; !claimed && end > len(id.Host()); end-- {
		plain, claimed = t.Holder(ID{Listener: id.Listener, Key: id.Key[:end]})
	}

	var candidates []candidate
	for _, c := range s.special {
		if c.reaches(id) && (!claimed || c.Route.Match.compare(plain.Route.Match) < 0) {
			candidates = append(candidates, c)
		}
	}
	if claimed {
		candidates = append(candidates, t.candidate(plain))
	}
	for i, c := range candidates {
		options = append(options, c.optionsOver(candidates[i+1:])...)
	}
	return options
}

// reaches reports whether it could take a request whose longest key is an entry's.
func (c candidate) reaches(id ID) bool {
	path := strings.TrimSuffix(strings.TrimSuffix(id.Key[len(id.Host()):], "?"), "/")
	return strings.HasPrefix(id.Key, c.Entry().Key) && mayOverlap(path, c.pattern.Prefix)
}

// mayOverlap reports whether one path can begin with both of two texts.
func mayOverlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// overtakes reports whether it would be a way around the restrictions of one that ranks lower. A longer path
// is not: that is how one says that a part of a site is open. A pattern is, and so are more conditions.
func (c candidate) overtakes(lower candidate) bool {
	switch m := c.Route.Match; {
	case m.Host != lower.Route.Match.Host:
		return false
	case m.Regex:
		return mayOverlap(c.pattern.Prefix, lower.pattern.Prefix)
	default:
		return c.Entry() == lower.Entry() && !lower.Route.Match.Regex
	}
}

// optionsOver splits its requests by which of the lower candidates would have taken them, so as to keep their restrictions.
// A request that fits one of those that have tests of their own gets the restrictions of all such from that one on.
func (c candidate) optionsOver(lower []candidate) []option {
	own := option{Claim: c.Claim, tests: c.tests, mustDecide: c.fragileTest()}
	var conditional []candidate
	for _, other := range lower {
		if !c.overtakes(other) {
			continue
		}
		if isSubset(other.tests, c.tests) {
			own.inherited = own.inherited.And(other.restrictions)
		} else if other.restrictions.Restricts() {
			conditional = append(conditional, other)
		}
		if m := other.Route.Match; m.count() == 0 && !m.Regex { // no request goes further
			break
		}
	}

	options := []option{own}
	inherited := own.inherited
	for _, other := range slices.Backward(conditional) {
		inherited = inherited.And(other.restrictions)
		tests := slices.Concat(c.tests, other.tests)
		options = append(options, option{Claim: c.Claim, tests: tests, inherited: inherited, mustDecide: other.fragileTest()})
	}
	slices.Reverse(options)
	return options
}

func isSubset(some, all []rules.Test) bool {
	return !slices.ContainsFunc(some, func(test rules.Test) bool { return !slices.Contains(all, test) })
}

// fragileTest returns the test on which HAProxy may give up, if it has one and is restricted.
func (c candidate) fragileTest() rules.Test {
	if c.pattern.Fragile && c.restrictions.Restricts() {
		return rules.PathIs(c.pattern.Text)
	}
	return ""
}
