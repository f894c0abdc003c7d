package lb_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

type pairs = map[string]string

// nobody is an allow-list that no test's client is on.
var nobody = lb.Rules{Allow: []string{"192.0.2.1"}}

func explainCall(b *testbed.Balancer, c call) lb.Explanation {
	b.T.Helper()
	method, host, target := c.parts()
	r := lb.Request{URL: "http://" + host + target, Method: method, Header: http.Header{}}
	for _, line := range c.header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	found, err := b.ExplainRequest(b.T.Context(), r)
	require.NoError(b.T, err)
	return found[0]
}

func TestConditionsPatternsAndDeepHostsMatchInOrder(t *testing.T) {
	t.Parallel()
	const host = "shop.test"
	services := []lb.Service{
		site(t, "shop", lb.Route{Host: host}),
		site(t, "api", lb.Route{Host: host, Path: "/api"}),
		site(t, "exact", lb.Route{Host: host, Path: "/u/1", Match: lb.Exact}),
		site(t, "user", lb.Route{Host: host, Path: `/(u|api)/\d+`, Match: lb.Regex}),
		site(t, "longer", lb.Route{Host: host, Path: `^/u/7[0-9]{1,2}$`, Match: lb.Regex}),
		site(t, "write", lb.Route{Host: host, Methods: []string{"put", "POST"}}),
		site(t, "two", lb.Route{Host: host, Headers: pairs{"X-Beta": "yes", "X-Text": awkward}}),
		site(t, "beta", lb.Route{Host: host, Headers: pairs{"X-Beta": "yes"}}),
		site(t, "query", lb.Route{Host: host, Query: pairs{"V": "2 ü&"}}),
		site(t, "cookie", lb.Route{Host: host, Cookies: pairs{"Team": "red"}}),
		site(t, "only", lb.Route{Host: "only.eu.shop.test", Path: "/x", Methods: []string{"DELETE"}}),
		site(t, "wild", lb.Route{Host: "*.eu.shop.test"}),
		site(t, "deep", lb.Route{Host: "**.shop.test"}),
		site(t, "deeper", lb.Route{Host: "**.eu.shop.test", Path: "/x"}),
		site(t, "any", lb.Route{Path: "/x/y"}),
		site(t, "spelt", lb.Route{Host: "Bücher.test", Path: "/café/%7ea%2fb"}, lb.Route{Host: "[0::1]"}),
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
		{"two", "shop.test/", []string{"X-Text: " + awkward, "X-Beta: yes"}},
		{"query", "shop.test/?a=1&%56=2%20%c3%bc%26", []string{"Cookie: Team=red"}}, {"shop", "shop.test/?v=2+%C3%BC%26", nil},
		{"cookie", "shop.test/", []string{"Cookie: a=b; Team=red; c=d"}}, {"shop", "shop.test/", []string{"Cookie: MyTeam=red; team=red"}},
		{"only", "DELETE only.eu.shop.test/x", nil}, {"wild", "only.eu.shop.test/x", nil},
		{"deeper", "a.b.eu.shop.test/x/y", nil}, {"deep", "a.b.eu.shop.test/", nil}, {"deep", "eu.shop.test/x/y", nil},
		{"any", "noshop.test/x/y", nil}, {"404", "noshop.test/", nil}, {"404", "a.shop.test.evil/x", nil},
		{"spelt", "xn--bcher-kva.test/caf%c3%A9/~%61%2Fb/c", nil}, {"404", "xn--bcher-kva.test/caf%C3%A9/~a/b", nil},
		{"spelt", "[::1]/", nil}, {"404", "[::2]/", nil},
	}
	throughout(t, services, func(b *testbed.Balancer, running bool) {
		assert.Equal(t, "spelt", who(b, "[::1]:8080/"))
		for _, tc := range cases {
			assert.Equal(t, tc.want, who(b, tc.line, tc.header...), "%+v", tc)
			if running {
				route := explainCall(b, call{line: tc.line, header: tc.header}).Steps[1].Detail
				assert.True(t, strings.HasSuffix(route, " "+tc.want), "why says %q for %+v", route, tc)
			}
		}
	})
}

func TestNoPatternOrConditionIsAWayAroundARestriction(t *testing.T) {
	t.Parallel()
	const host = "shop.test"
	closed := site(t, "closed", lb.Route{Host: host, Path: "/closed"})
	closed.Rules = nobody
	b := testbed.Serve(t, closed,
		site(t, "shop",
			lb.Route{Host: host},
			lb.Route{Host: host, Path: "/admin", Rules: nobody},
			lb.Route{Host: host, Path: "/admin/open"},
			lb.Route{Host: host, Path: "/@a:b+c", Rules: nobody},
			lb.Route{Host: host, Path: "/notes", Methods: []string{"DELETE"}, Rules: nobody},
			lb.Route{Host: host, Path: `/s/(a|aa)+x`, Match: lb.Regex, Rules: nobody},
			lb.Route{Host: host, Path: `/(x|y)/.*`, Match: lb.Regex, Rules: nobody}),
		site(t, "images", lb.Route{Host: host, Path: `/.*[.]png|/.*[.]jpeg`, Match: lb.Regex}),
		site(t, "beta", lb.Route{Host: host, Path: "/admin", Headers: pairs{"X-Beta": "yes"}}, lb.Route{Host: host, Headers: pairs{"X-Beta": "yes"}}),
	)
	for line, want := range (pairs{
		"shop.test/a.png": "images", "shop.test/admin/a.png": "403", "shop.test/admin/open/a.png": "images", "shop.test/closed/a.png": "403",
		"shop.test//admin/a.png": "403", "shop.test/%61dmin/a.png": "403", "shop.test/x/a.png": "403", "shop.test/z/../x/a": "403",
		"shop.test/notes/a.png": "images", "DELETE shop.test/notes/a.png": "403", "shop.test/s/aax": "403", "shop.test/s/aa": "shop",
		"shop.test/%40a%3ab%2Bc": "403", "delete shop.test/notes": "403",
	}) {
		assert.Equal(t, want, who(b, line), line)
	}
	assert.Equal(t, "403", who(b, "shop.test/admin", "X-Beta: yes"))
	assert.Equal(t, "403", who(b, "shop.test//admin", "X-Beta: yes"))
	assert.Equal(t, "beta", who(b, "shop.test/", "X-Beta: yes"))
	assert.NotEqual(t, "shop", who(b, "shop.test/s/"+strings.Repeat("a", 80)+"bx"), "HAProxy gives up on that pattern")
}

func TestConditionsChangeWithNoReload(t *testing.T) {
	t.Parallel()
	shop, beta := site(t, "shop", lb.Route{}, lb.Route{Path: "/api"}), site(t, "beta")
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}})
	worker := b.Worker()
	for round := range 3 {
		value := fmt.Sprint(round % 2)
		beta.Routes = []lb.Route{{Path: "/api/" + value + ".*", Match: lb.Regex}, {Headers: pairs{"X-Beta": value}}}
		b.Put("beta", beta)
		assert.Equal(t, []string{"beta", "beta", "shop"}, []string{who(b, "x/api/"+value), who(b, "x/", "X-Beta: "+value), who(b, "x/api/9")})
	}
	b.Put("beta")
	assert.Equal(t, []string{"shop", "shop"}, []string{who(b, "x/api/0"), who(b, "x/", "X-Beta: 0")})
	assert.Equal(t, worker, b.Worker())
}

func TestDeepHostsMatchAServerName(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Listeners: listening(lb.TLS), Services: []lb.Service{
		site(t, "deep", lb.Route{Listener: "web", Host: "**.shop.test"}), site(t, "any", lb.Route{Listener: "web"}),
	}})
	for host, want := range (pairs{"a.b.shop.test": "deep", "shop.test": "any"}) {
		response, err := overTLS(t, b.Address, host).Do(traffic.Request{})
		require.NoError(t, err)
		assert.Equal(t, want, response.Body)
	}
}

func TestBadRulesAndMatchesNameTheirCause(t *testing.T) {
	t.Parallel()
	users := &lb.BasicAuth{Users: []string{apr1User}}
	for want, r := range map[string]lb.Route{
		"write /api, which takes all below it": {Path: "/api/*"},
		`begin it with "*."`:                   {Host: "a.*.test"},
		"missing closing )":                    {Path: "/(a", Match: lb.Regex},
		"too large":                            {Path: "/admin(/[a-z]+/[0-9]+){0,1000}", Match: lb.Regex},
		"$2 needs":                             {Path: "/(a)", Match: lb.Regex, Rules: lb.Rules{Rewrite: lb.Rewrite{Path: "/$2"}}},
		"a regex has no prefix":                {Path: "/a", Match: lb.Regex, Rules: lb.Rules{StripPrefix: true}},
		"methods: ":                            {Methods: []string{"GET|x"}},
		"headers: ":                            {Headers: pairs{"X-A": "a\nb"}},
		"deny: ":                               {Rules: lb.Rules{Deny: []string{"x"}}},
		"needs users or a file":                {Rules: lb.Rules{BasicAuth: &lb.BasicAuth{}}},
		"write each $ as $$":                   {Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{"ada:plain"}}}},
		"either a service or a url":            {Rules: lb.Rules{ForwardAuth: &lb.ForwardAuth{}}},
		"rate_limit.requests":                  {Rules: lb.Rules{RateLimit: &lb.RateLimit{}}},
		"every site act":                       {Rules: lb.Rules{CORS: &lb.CORS{Origins: []string{"*"}, Credentials: true}}},
		"not a scheme and a host":              {Rules: lb.Rules{CORS: &lb.CORS{Origins: []string{"app.test"}}}},
		"needs a scheme, host":                 {Rules: lb.Rules{Redirect: &lb.Redirect{Status: 301}}},
		"past the limit of 4000":               {Rules: lb.Rules{Respond: &lb.Respond{Body: strings.Repeat("x", 4001)}}},
		"keep one of the two":                  {Path: "/twin", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{shaUser}}}},
	} {
		routes := []lb.Route{{Path: "/twin", Rules: lb.Rules{BasicAuth: users}}, r}
		assert.ErrorContains(t, lb.Snapshot{Services: []lb.Service{{Name: "shop", Routes: routes}}}.Validate(), want)
	}
}

func TestABadRestrictedRouteIsClosed(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t)
	shop := site(t, "shop", lb.Route{},
		lb.Route{Path: "/a", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{Users: []string{"ada:plain"}}}},
		lb.Route{Path: "/b", Rules: lb.Rules{BasicAuth: &lb.BasicAuth{File: "users"}}},
		lb.Route{Path: "/c/*", Rules: nobody},
		lb.Route{Path: "^/d/(?!pub).*", Match: lb.Regex, Rules: nobody},
		lb.Route{Path: "/e", Listener: "webb", Rules: nobody},
		lb.Route{Path: "f", Rules: nobody},
		lb.Route{Path: "/g", Methods: []string{"POST,PUT"}, Rules: nobody},
		lb.Route{Path: "/h", Host: "http://x:80/", Rules: nobody})
	revision, err := b.Owner("test").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.ErrorIs(t, err, lb.ErrRejected)
	require.ErrorContains(t, err, "is read only from a config")
	assert.NotContains(t, err.Error(), "plain")
	_ = b.Wait(testbed.Context(t), revision)
	assert.Equal(t, "shop", who(b, "x/"))
	for _, path := range "abcdefgh" {
		assert.Equal(t, "403", who(b, fmt.Sprintf("x/%c/x", path)), string(path))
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
		require.Equal(t, "shop", who(b, "x/"))
		bad := shop
		spoil(&bad)
		for range 2 {
			revision, err = b.Owner("test").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{bad}})
			require.ErrorIs(t, err, lb.ErrRejected)
			_ = b.Wait(testbed.Context(t), revision)
			assert.Equal(t, "403", who(b, "x/"))
		}
	}
}
