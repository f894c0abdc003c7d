package lb_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

func TestTheMostSpecificRouteWins(t *testing.T) {
	t.Parallel()
	services := []lb.Service{
		testbed.Site(t, "any-docs", lb.Route{Path: "/docs"}),
		testbed.Site(t, "wild", lb.Route{Host: "*.example.com"}),
		testbed.Site(t, "host", lb.Route{Host: "Shop.Example.com."}),
		testbed.Site(t, "api", lb.Route{Host: "shop.example.com", Path: "/api/"}),
		testbed.Site(t, "api-v2", lb.Route{Host: "shop.example.com", Path: "/api/v2"}),
		testbed.Site(t, "exact", lb.Route{Host: "shop.example.com", Path: "/api", Match: lb.Exact}),
		testbed.Site(t, "odd", lb.Route{Host: "odd.test", Path: `/a;b\c'd"e$f%20<<`}),
		{Name: "empty", Routes: []lb.Route{{Host: "empty.test"}}},
	}
	check := func(t *testing.T, b either) {
		for _, tc := range [][3]string{
			{"shop.example.com", "/", "host"},
			{"SHOP.example.COM.:8080", "/", "host"},
			{"shop.example.com", "/api", "exact"},
			{"shop.example.com", "/api?x=1", "exact"},
			{"shop.example.com", "/api/", "api"},
			{"shop.example.com", "/api/v1/x", "api"},
			{"shop.example.com", "/api/v2", "api-v2"},
			{"shop.example.com", "/api/v2x", "api"},
			{"shop.example.com", "/apix", "host"},
			{"shop.example.com", "/API", "host"},
			{"shop.example.com", "/docs", "host"},
			{"blog.example.com", "/api", "wild"},
			{"a.b.example.com", "/", "404"},
			{"example.com", "/", "404"},
			{"example.com", "/docs/x", "any-docs"},
			{"localhost", "/x.example.com/", "404"},
			{"[::1]:80", "/docs", "any-docs"},
			{"odd.test", `/a;b\c'd"e$f%20<</x`, "odd"},
			{"empty.test", "/", "503"},
		} {
			assert.Equal(t, tc[2], b.Reply(tc[0]+tc[1]), "%s%s", tc[0], tc[1])
		}
	}
	onBoth(t, services, check)

	// The same routes, arriving one by one through the socket, least specific last.
	partial := make([]lb.Service, len(services))
	for i, s := range services {
		partial[i], partial[i].Routes = s, nil
	}
	b := testbed.Serve(t)
	b.Put("team", partial...)
	worker := b.Worker()
	for i, s := range slices.Backward(services) {
		partial[i] = s
		b.Put("team", partial...)
	}
	check(t, onHAProxy{b})
	assert.Contains(t, []string{"host", "400"}, b.Who("shop.example.com/api", "/x"), "a host is no way to pick a path's route")
	assert.Equal(t, worker, b.Worker())
}

func TestConditionsPatternsAndDeepHostsMatchInOrder(t *testing.T) {
	t.Parallel()
	const host = "shop.test"
	services := []lb.Service{
		testbed.Site(t, "shop", lb.Route{Host: host}),
		testbed.Site(t, "api", lb.Route{Host: host, Path: "/api"}),
		testbed.Site(t, "exact", lb.Route{Host: host, Path: "/u/1", Match: lb.Exact}),
		testbed.Site(t, "user", lb.Route{Host: host, Path: `/(u|api)/\d+`, Match: lb.Regex}),
		testbed.Site(t, "longer", lb.Route{Host: host, Path: `^/u/7[0-9]{1,2}$`, Match: lb.Regex}),
		testbed.Site(t, "write", lb.Route{Host: host, Methods: []string{"put", "POST"}}),
		testbed.Site(t, "two", lb.Route{Host: host, Headers: testbed.Pairs{"X-Beta": "yes", "X-Text": testbed.Awkward}}),
		testbed.Site(t, "beta", lb.Route{Host: host, Headers: testbed.Pairs{"X-Beta": "yes"}}),
		testbed.Site(t, "query", lb.Route{Host: host, Query: testbed.Pairs{"V": "2 ü&"}}),
		testbed.Site(t, "cookie", lb.Route{Host: host, Cookies: testbed.Pairs{"Team": "red"}}),
		testbed.Site(t, "only", lb.Route{Host: "only.eu.shop.test", Path: "/x", Methods: []string{"DELETE"}}),
		testbed.Site(t, "wild", lb.Route{Host: "*.eu.shop.test"}),
		testbed.Site(t, "deep", lb.Route{Host: "**.shop.test"}),
		testbed.Site(t, "deeper", lb.Route{Host: "**.eu.shop.test", Path: "/x"}),
		testbed.Site(t, "any", lb.Route{Path: "/x/y"}),
		testbed.Site(t, "spelt", lb.Route{Host: "Bücher.test", Path: "/café/%7ea%2fb"}, lb.Route{Host: "[0::1]"}),
	}
	cases := []struct {
		want, line string
		header     []string
	}{
		{"shop", "shop.test/", nil}, {"exact", "shop.test/u/1", nil}, {"user", "shop.test/u/12", nil},
		{"user", "shop.test/api/12?x", nil}, {"api", "shop.test/api/12/x", nil}, {"shop", "shop.test/x/u/12", nil},
		{"longer", "shop.test/u/77", nil}, {"user", "shop.test/u/%31%32", nil},
		{"write", "PUT shop.test/", []string{"X-Beta: yes"}}, {"api", "PUT shop.test/api", nil}, {"shop", "PUTX shop.test/", nil},
		{"beta", "shop.test/?V=2+%C3%BC%26", []string{"x-beta: yes"}}, {"shop", "shop.test/", []string{"X-Beta: yes2"}},
		{"shop", "shop.test/", []string{"Not-X-Beta: yes", "X-Other: x-beta: yes"}},
		{"two", "shop.test/", []string{"X-Text: " + testbed.Awkward, "X-Beta: yes"}},
		{"query", "shop.test/?a=1&%56=2%20%c3%bc%26", []string{"Cookie: Team=red"}}, {"shop", "shop.test/?v=2+%C3%BC%26", nil},
		{"cookie", "shop.test/", []string{"Cookie: a=b; Team=red; c=d"}}, {"shop", "shop.test/", []string{"Cookie: MyTeam=red; team=red"}},
		{"only", "DELETE only.eu.shop.test/x", nil}, {"wild", "only.eu.shop.test/x", nil},
		{"deeper", "a.b.eu.shop.test/x/y", nil}, {"deep", "a.b.eu.shop.test/", nil}, {"deep", "eu.shop.test/x/y", nil},
		{"any", "noshop.test/x/y", nil}, {"404", "noshop.test/", nil}, {"404", "a.shop.test.evil/x", nil},
		{"spelt", "xn--bcher-kva.test/caf%c3%A9/~%61%2Fb/c", nil}, {"404", "xn--bcher-kva.test/caf%C3%A9/~a/b", nil},
		{"spelt", "[::1]/", nil}, {"404", "[::2]/", nil},
	}
	onBoth(t, services, func(t *testing.T, b either) {
		for _, tc := range cases {
			assert.Equal(t, tc.want, b.Reply(tc.line, tc.header...), "%+v", tc)
		}
	})
	testbed.Throughout(t, services, func(b *testbed.Balancer, running bool) {
		assert.Equal(t, "spelt", b.Reply("[::1]:8080/"))
		for _, tc := range cases {
			assert.Equal(t, tc.want, b.Reply(tc.line, tc.header...), "%+v", tc)
			if running {
				route := b.ExplainCall(testbed.Call{Line: tc.line, Header: tc.header}).Steps[1].Detail
				assert.True(t, strings.HasSuffix(route, " "+tc.want), "why says %q for %+v", route, tc)
			}
		}
	})
}

func TestNoPatternOrConditionIsAWayAroundARestriction(t *testing.T) {
	t.Parallel()
	const host = "shop.test"
	closed := testbed.Site(t, "closed", lb.Route{Host: host, Path: "/closed"})
	closed.Rules = testbed.NobodyAllowed
	services := []lb.Service{closed,
		testbed.Site(t, "shop",
			lb.Route{Host: host},
			lb.Route{Host: host, Path: "/admin", Rules: testbed.NobodyAllowed},
			lb.Route{Host: host, Path: "/admin/open"},
			lb.Route{Host: host, Path: "/@a:b+c", Rules: testbed.NobodyAllowed},
			lb.Route{Host: host, Path: "/notes", Methods: []string{"DELETE"}, Rules: testbed.NobodyAllowed},
			lb.Route{Host: host, Path: `/s/(a|aa)+x`, Match: lb.Regex, Rules: testbed.NobodyAllowed},
			lb.Route{Host: host, Path: `/(x|y)/.*`, Match: lb.Regex, Rules: testbed.NobodyAllowed}),
		testbed.Site(t, "images", lb.Route{Host: host, Path: `/.*[.]png|/.*[.]jpeg`, Match: lb.Regex}),
		testbed.Site(t, "beta", lb.Route{Host: host, Path: "/admin", Headers: testbed.Pairs{"X-Beta": "yes"}}, lb.Route{Host: host, Headers: testbed.Pairs{"X-Beta": "yes"}}),
	}
	onBoth(t, services, func(t *testing.T, b either) {
		for line, want := range (testbed.Pairs{
			"shop.test/a.png": "images", "shop.test/admin/a.png": "403", "shop.test/admin/open/a.png": "images", "shop.test/closed/a.png": "403",
			"shop.test//admin/a.png": "403", "shop.test/%61dmin/a.png": "403", "shop.test/x/a.png": "403", "shop.test/z/../x/a": "403",
			"shop.test/notes/a.png": "images", "DELETE shop.test/notes/a.png": "403", "shop.test/s/aax": "403", "shop.test/s/aa": "shop",
			"shop.test/%40a%3ab%2Bc": "403", "delete shop.test/notes": "403",
		}) {
			assert.Equal(t, want, b.Reply(line), line)
		}
		assert.Equal(t, "403", b.Reply("shop.test/admin", "X-Beta: yes"))
		assert.Equal(t, "403", b.Reply("shop.test//admin", "X-Beta: yes"))
		assert.Equal(t, "beta", b.Reply("shop.test/", "X-Beta: yes"))
	})
	b := testbed.Serve(t, services...)
	assert.NotEqual(t, "shop", b.Reply("shop.test/s/"+strings.Repeat("a", 80)+"bx"), "HAProxy gives up on that pattern")
}

func TestARouteDoesNotWaitForALoginServiceThatIsLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lbtest.New(t, lb.Config{})
		put := func(s lb.Service) {
			_, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{s}})
			require.NoError(t, err)
			b.Settle()
		}
		asking := func(name, login, address string) lb.Service {
			s := testbed.Hosted(name, lb.Endpoint{ID: "a", Address: address})
			s.Routes = []lb.Route{{Host: "shop.test"}}
			s.ForwardAuth = &lb.ForwardAuth{Service: login}
			return s
		}
		put(asking("old", "sso", "127.0.0.1:1"))
		reloads := b.Reloads()
		put(asking("shop", "old", "127.0.0.1:2"))
		assert.Equal(t, reloads, b.Reloads())
		assert.Equal(t, []string{"127.0.0.1:2"}, b.Where("http://shop.test/"))
	})
}
