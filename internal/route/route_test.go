package route_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// site is a Source with some claims, oldest first. Every service is HTTP, but "db" is TCP and "gone" does not exist.
type site []route.Claim

func (s site) where(test func(route.Claim) bool) []route.Claim {
	return slices.DeleteFunc(slices.Clone(s), func(c route.Claim) bool { return !test(c) })
}

func (s site) Holder(id route.ID) (route.Claim, bool) {
	if on := s.where(func(c route.Claim) bool { return c.ID == id }); len(on) > 0 {
		return on[0], true
	}
	return route.Claim{}, false
}

func (s site) HoldersOn(listener, host string) []route.Claim {
	return s.where(func(c route.Claim) bool {
		holder, _ := s.Holder(c.ID)
		return c.Listener == listener && c.Host() == host && holder.Service == c.Service
	})
}

func (site) IsIntricate(string, string) bool { return true }
func (site) RestrictsWidely(string) bool     { return false }

func (s site) ClaimsBy(service string) []route.Claim {
	return s.where(func(c route.Claim) bool { return c.Service == service })
}

func (s site) ClaimsSplitTo(service string) []route.Claim {
	return s.where(func(c route.Claim) bool {
		return slices.ContainsFunc(c.Route.Split, func(share spec.Share) bool { return share.Service == service })
	})
}

func (site) Service(name string) (route.Service, bool) {
	s := route.Service{Name: name, Mode: render.HTTP}
	switch name {
	case "db":
		s.Mode = render.TCP
	case "staff":
		s.Rules.Allow = []string{"127.0.0.0/8"}
	}
	return s, name != "gone"
}

func claim(service string, m route.Match, split ...spec.Share) route.Claim {
	id := route.ID{Listener: "web", Key: m.Key()}
	return route.Claim{ID: id, Service: service, Route: route.Route{Match: m, Split: split}}
}

func TestTheMostSpecificRouteAndThenTheEarliestClaimWins(t *testing.T) {
	table := route.Table{Source: site{
		claim("any", route.Match{}),
		claim("any-docs", route.Match{Path: "/docs"}),
		claim("wild", route.Match{Host: "*.shop.test"}),
		claim("www", route.Match{Host: "www.shop.test"}),
		claim("late", route.Match{Host: "www.shop.test"}),
		claim("api", route.Match{Host: "www.shop.test", Path: "/api"}),
		claim("exact", route.Match{Host: "www.shop.test", Path: "/api", Exact: true}),
	}}
	for request, want := range map[string]string{
		"other.test/": "any", "other.test/docs/x": "any-docs", "a.b.shop.test/": "any", "eu.shop.test/docs": "wild",
		"WWW.shop.test./": "www", "www.shop.test/apix": "www", "www.shop.test/api/x": "api", "www.shop.test/api": "exact",
	} {
		host, path, _ := strings.Cut(request, "/")
		decision, ok := route.NewCompiler(table).Find("web", host, rules.Request{Path: "/" + path})
		require.True(t, ok, request)
		assert.Equal(t, []string{want}, decision.Services, request)
	}
	_, ok := route.NewCompiler(table).Find("other", "www.shop.test", rules.Request{Path: "/"})
	assert.False(t, ok)
	assert.Empty(t, table.Leading("late"))
}

func TestASplitKeepsItsRulesAndPassesOverWhatCannotTakeAShare(t *testing.T) {
	split := claim("staff", route.Match{},
		spec.Share{Service: "staff", Weight: 3}, spec.Share{Service: "canary", Weight: 1},
		spec.Share{Service: "db", Weight: 5}, spec.Share{Service: "gone", Weight: 5})
	table := route.Table{Source: site{split}}
	decision, _ := route.NewCompiler(table).Find("web", "", rules.Request{Path: "/"})
	assert.Equal(t, []string{"staff", "canary"}, decision.Services)

	value, parts := route.NewCompiler(table).Route(split.ID)
	entries := map[rules.Entry]string{}
	for _, part := range parts {
		maps.Copy(entries, part.Entries())
	}
	_, key, _ := rules.ParseShare(rules.SharesOf(value)[1])
	require.True(t, strings.HasPrefix(key, "canary/"))
	list := entries[rules.RuleEntry("allow", key)]
	assert.Equal(t, "pass:127.0.0.0/8", entries[rules.Entry{Map: rules.RangeMap, Key: list + "/00000000000000000000FFFF7F"}])
}

func TestRoutesArePlacedOnTheListenersThatAdmitThem(t *testing.T) {
	listeners := route.Listeners{{Name: "web", Protocol: "http"}, {Name: "secure", Protocol: "https"}, {Name: "db", Protocol: "tcp"}}
	routes := []route.Route{{}, {Listener: "secure"}, {Listener: "db"}, {Listener: "secure"}}
	assert.Equal(t, []route.Placement{
		{ID: route.ID{Listener: "web", Key: "/"}, Routes: []int{0}},
		{ID: route.ID{Listener: "secure", Key: "/"}, Routes: []int{1, 0, 3}},
	}, route.Place(routes, listeners, render.HTTP))
}
