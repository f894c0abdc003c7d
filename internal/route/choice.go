package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
)

// An option is one way in which a request can take a route.
type option struct {
	candidate
	// tests are empty for a plain route.
	tests []rules.Test
	// inherited has the restrictions of the routes that it takes the request from.
	inherited []*rules.Layer
	// mustDecide is as in [rules.Option].
	mustDecide rules.Test
}

// options returns the options of the special candidates, in the order in which they are tried.
func (s site) options() (options []option) {
	restricted := slices.DeleteFunc(s.all(), func(c candidate) bool { return c.class == "" })
	blocking := slices.DeleteFunc(s.all(), func(c candidate) bool { return c.class != "" || !c.Route.Blocks() })
	for _, c := range s.special {
		own := slices.Concat(c.optionsOver(c.withBlocks(restricted, blocking)), s.preflight(c))
		for i := range own {
			own[i].rank += fmt.Sprintf("-%05d", i)
		}
		options = append(options, own...)
	}
	return options
}

// withBlocks adds to some restricted candidates the blocking ones that a pattern would open in passing, as closed.
// A pattern that lies within such a route is meant as an exception to it, and so are conditions.
func (c candidate) withBlocks(restricted, blocking []candidate) []candidate {
	for _, other := range blocking {
		if c.Route.Match.Regex && !other.Route.Match.Regex && !strings.HasPrefix(c.prefix(), other.prefix()) {
			restricted = append(slices.Clip(restricted), other.asGuarded())
		}
	}
	return restricted
}

// placeTests returns the tests that a request has the candidate's path, and that no plain route of a higher rank has it.
func (c candidate) placeTests() []rules.Test {
	switch m := c.Route.Match; {
	case m.Regex:
		return []rules.Test{rules.IsNotExact, c.patternTest()}
	case m.Exact:
		return []rules.Test{rules.PathIs(rules.Literal(c.prefix()))}
	case m.IsPlain():
		return []rules.Test{rules.DepthIs(c.path), rules.PathIsUnder(c.prefix())}
	default:
		return []rules.Test{rules.DepthIsWithin(c.path), rules.PathIsUnder(c.prefix())}
	}
}

func (c candidate) patternTest() rules.Test {
	if c.isRead && c.class != "" {
		return rules.PathCouldBe(c.pattern.Text)
	}
	return rules.PathIs(c.pattern.Text)
}

func (c candidate) tests() []rules.Test { return append(c.Route.Match.tests(), c.placeTests()...) }

// overtakes reports whether it would be a way around the restrictions of another. A longer path
// is not: that is how one says that a part of a site is open. A pattern is, and so are more conditions.
func (c candidate) overtakes(other candidate) bool {
	ours, theirs := c.Route.Match, other.Route.Match
	isTheirs := func(method string) bool { return slices.Contains(theirs.methods(), method) }
	switch {
	case c.rank >= other.rank || c.class == other.class:
		return false
	case len(ours.Methods) > 0 && len(theirs.Methods) > 0 && !slices.ContainsFunc(ours.methods(), isTheirs):
		return false
	case ours.Regex:
		return rules.MayOverlap(c.prefix(), other.prefix())
	default:
		return c.path == other.path && !theirs.Regex
	}
}

// optionsOver splits its requests by which of some restricted candidates would have taken them, so as to keep their restrictions.
func (c candidate) optionsOver(restricted []candidate) []option {
	own := option{candidate: c, tests: c.tests(), mustDecide: c.fragileTest()}
	var holders, rivals []candidate
	for _, other := range restricted {
		switch {
		case !c.overtakes(other):
		case !c.Route.Match.Regex && isSubset(other.Route.Match.tests(), own.tests):
			own.inherited = append(own.inherited, other.heritage()...)
		case other.IsSpecial():
			rivals = append(rivals, other)
		default:
			holders = append(holders, other)
		}
	}

	options, rivals := own.withoutNamesakes(rivals)
	for _, holder := range holders { // a request has only one
		options = append(options, own.also(holder).over(rivals)...)
	}
	return append(options, own.over(rivals)...)
}

// also returns the option for those of its requests that another candidate would take too.
func (o option) also(other candidate) option {
	o.tests = slices.Concat(o.tests, other.tests())
	o.inherited = slices.Concat(o.inherited, other.heritage())
	o.mustDecide = cmp.Or(other.fragileTest(), o.mustDecide)
	return o
}

// over returns an option for each rival, and then itself. A request that fits a rival also
// gets the restrictions of the later ones that it could fit, since there is no option for each combination.
func (o option) over(rivals []candidate) (options []option) {
	for i, rival := range rivals {
		both := o.also(rival)
		for _, later := range rivals[i+1:] {
			if rules.MayOverlap(rival.prefix(), later.prefix()) && rival.repeatsOf(later) == "" {
				both.inherited = append(both.inherited, later.heritage()...)
			}
		}
		options = append(options, both)
	}
	return append(options, o)
}

// fewNamesakes is how many rivals may want another value of one header, parameter or cookie, and still get an option each.
const fewNamesakes = 8

// withoutNamesakes takes out the rivals that want other values than it does, if they are many.
// A request could fit one of those only by giving a name twice, so it returns the options that refuse that.
func (o option) withoutNamesakes(rivals []candidate) (refusals []option, others []candidate) {
	counts := map[rules.Test]int{}
	for _, rival := range rivals {
		counts[o.repeatsOf(rival)]++
	}
	maps.DeleteFunc(counts, func(test rules.Test, n int) bool { return test == "" || n <= fewNamesakes })
	for _, test := range slices.Sorted(maps.Keys(counts)) {
		refusal := option{candidate: o.candidate, tests: append(slices.Clone(o.tests), test)}
		refusal.inherited = []*rules.Layer{closed("a condition that is given twice")}
		refusals = append(refusals, refusal)
	}
	return refusals, slices.DeleteFunc(rivals, func(rival candidate) bool { return counts[o.repeatsOf(rival)] > 0 })
}

// repeatsOf returns the test for a name that a request must give twice to fit both candidates, or "".
func (c candidate) repeatsOf(other candidate) (test rules.Test) {
	theirs := other.Route.Match.named()
	for i, ours := range c.Route.Match.named() {
		for name, value := range ours.values {
			if wanted, ok := theirs[i].values[name]; ok && wanted != value {
				test = max(test, ours.repeats(name))
			}
		}
	}
	return test
}

// heritage returns the restrictions that a route keeps if it takes a request from this one.
func (c candidate) heritage() []*rules.Layer {
	layers := slices.Clone(c.restrictions)
	for i, layer := range layers {
		if layer.MaxBody > 0 {
			layers[i] = new(*layer)
			layers[i].MaxBody = 0
		}
	}
	return layers
}

// preflight returns the option for a browser's preflight of the candidate's requests, if it has cors.
// That has none of the request's headers or cookies, so it must name the headers if a plain route would take it otherwise.
func (s site) preflight(c candidate) []option {
	m := c.Route.Match
	var headers []string
	holder, isHeld := s.holder(c.path)
	if isHeld {
		headers = slices.Sorted(maps.Keys(m.Headers))
	}
	if !c.hasCORS || m.count() == len(m.Query) || isHeld && len(m.Methods)+len(headers) == 0 {
		return nil
	}
	tests := slices.Concat(rules.AsksToSend(m.methods(), headers), Conditions{Query: m.Query}.tests(), c.placeTests())
	o := option{candidate: c, tests: tests}
	if holder.path == c.path {
		o.inherited = holder.heritage()
	}
	return []option{o}
}

func isSubset(some, all []rules.Test) bool {
	return !slices.ContainsFunc(some, func(test rules.Test) bool { return !slices.Contains(all, test) })
}

// fragileTest returns the test on which HAProxy may give up, if it has one and is restricted.
func (c candidate) fragileTest() rules.Test {
	if c.pattern.Fragile && c.class != "" {
		return c.patternTest()
	}
	return ""
}

// closed returns rules that let nobody in.
func closed(from string) *rules.Layer {
	return &rules.Layer{Rules: spec.Rules{Allow: spec.Nobody()}, From: from}
}
