package routing_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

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
	b := testbed.Serve(t, closed,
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
	)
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
	assert.NotEqual(t, "shop", b.Reply("shop.test/s/"+strings.Repeat("a", 80)+"bx"), "HAProxy gives up on that pattern")
}

func TestConditionsChangeWithNoReload(t *testing.T) {
	t.Parallel()
	shop, beta := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/api"}), testbed.Site(t, "beta")
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}})
	worker := b.Worker()
	for round := range 3 {
		value := fmt.Sprint(round % 2)
		beta.Routes = []lb.Route{{Path: "/api/" + value + ".*", Match: lb.Regex}, {Headers: testbed.Pairs{"X-Beta": value}}}
		b.Put("beta", beta)
		assert.Equal(t, []string{"beta", "beta", "shop"}, []string{b.Reply("x/api/" + value), b.Reply("x/", "X-Beta: "+value), b.Reply("x/api/9")})
	}
	b.Put("beta")
	assert.Equal(t, []string{"shop", "shop"}, []string{b.Reply("x/api/0"), b.Reply("x/", "X-Beta: 0")})
	assert.Equal(t, worker, b.Worker())
}

func TestDeepHostsMatchAServerName(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Listeners: testbed.Listening(lb.TLS), Services: []lb.Service{
		testbed.Site(t, "deep", lb.Route{Listener: "web", Host: "**.shop.test"}), testbed.Site(t, "any", lb.Route{Listener: "web"}),
	}})
	for host, want := range (testbed.Pairs{"a.b.shop.test": "deep", "shop.test": "any"}) {
		response, err := testbed.OverTLS(t, b.Address, host).Do(traffic.Request{})
		require.NoError(t, err)
		assert.Equal(t, want, response.Body)
	}
}

func TestBadRulesAndMatchesNameTheirCause(t *testing.T) {
	t.Parallel()
	users := &lb.BasicAuth{Users: []string{testbed.APR1User}}
	for want, r := range map[string]lb.Route{
		"write /api, which takes all below it": {Path: "/api/*"},
		`begin it with "*."`:                   {Host: "a.*.test"},
		"missing closing )":                    {Path: "/(a", Match: lb.Regex},
		"too large":                            {Path: "/admin(/[a-z]+/[0-9]+){0,1000}", Match: lb.Regex},
		"$2 needs":                             {Path: "/(a)", Match: lb.Regex, Rules: lb.Rules{Rewrite: lb.Rewrite{Path: "/$2"}}},
		"a regex has no prefix":                {Path: "/a", Match: lb.Regex, Rules: lb.Rules{StripPrefix: true}},
		"methods: ":                            {Methods: []string{"GET|x"}},
		"headers: ":                            {Headers: testbed.Pairs{"X-A": "a\nb"}},
		"deny: ":                               {Rules: lb.Rules{Deny: []string{"x"}}},
		"needs users or a file":                {Rules: lb.Rules{BasicAuth: &lb.BasicAuth{}}},
		"write each $ as $$":                   {Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{"ada:plain"}}}},
		"either a service or a url":            {Rules: lb.Rules{ForwardAuth: &lb.ForwardAuth{}}},
		"rate_limit.requests":                  {Rules: lb.Rules{RateLimit: &lb.RateLimit{}}},
		"every site act":                       {Rules: lb.Rules{CORS: &lb.CORS{Origins: []string{"*"}, Credentials: true}}},
		"not a scheme and a host":              {Rules: lb.Rules{CORS: &lb.CORS{Origins: []string{"app.test"}}}},
		"needs a scheme, host":                 {Rules: lb.Rules{Redirect: &lb.Redirect{Status: 301}}},
		"past the limit of 4000":               {Rules: lb.Rules{Respond: &lb.Respond{Body: strings.Repeat("x", 4001)}}},
		"keep one of the two":                  {Path: "/twin", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}}},
	} {
		routes := []lb.Route{{Path: "/twin", Rules: lb.Rules{BasicAuth: users}}, r}
		assert.ErrorContains(t, lb.ValidateSnapshot(lb.Snapshot{Services: []lb.Service{{Name: "shop", Routes: routes}}}), want)
	}
}

func TestABadRestrictedRouteIsClosed(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t)
	shop := testbed.Site(t, "shop", lb.Route{},
		lb.Route{Path: "/a", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{"ada:plain"}}}},
		lb.Route{Path: "/b", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{File: "users"}}},
		lb.Route{Path: "/c/*", Rules: testbed.NobodyAllowed},
		lb.Route{Path: "^/d/(?!pub).*", Match: lb.Regex, Rules: testbed.NobodyAllowed},
		lb.Route{Path: "/e", Listener: "webb", Rules: testbed.NobodyAllowed},
		lb.Route{Path: "f", Rules: testbed.NobodyAllowed},
		lb.Route{Path: "/g", Methods: []string{"POST,PUT"}, Rules: testbed.NobodyAllowed},
		lb.Route{Path: "/h", Host: "http://x:80/", Rules: testbed.NobodyAllowed})
	revision, err := b.Owner("test").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.ErrorIs(t, err, lb.ErrRejected)
	require.ErrorContains(t, err, "is read only from a config")
	assert.NotContains(t, err.Error(), "plain")
	_ = b.Wait(testbed.Context(t), revision)
	assert.Equal(t, "shop", b.Reply("x/"))
	for _, path := range "abcdefgh" {
		assert.Equal(t, "403", b.Reply(fmt.Sprintf("x/%c/x", path)), string(path))
	}

	// What was serving is closed too, if it cannot have a restriction that it is asked to.
	unreadable := lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{"ada:plain"}}}
	for _, spoil := range []func(*lb.Service){
		func(s *lb.Service) { s.Routes[0].Rules = unreadable },
		func(s *lb.Service) { s.Rules = unreadable },
		func(s *lb.Service) { s.Routes[0].Deny, s.Balance = []string{"192.0.2.1"}, "bad" },
	} {
		shop.Routes = []lb.Route{{}}
		b.Put("test", shop)
		require.Equal(t, "shop", b.Reply("x/"))
		bad := shop
		spoil(&bad)
		for range 2 {
			revision, err = b.Owner("test").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{bad}})
			require.ErrorIs(t, err, lb.ErrRejected)
			_ = b.Wait(testbed.Context(t), revision)
			assert.Equal(t, "403", b.Reply("x/"))
		}
	}
}
