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

func TestConditionsChangeWithNoReload(t *testing.T) {
	t.Parallel()
	shop, beta := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/api"}), testbed.Site(t, "beta")
	other := testbed.Site(t, "other", lb.Route{Path: "/other", Methods: []string{"PUT"}}) // the listener's first takes one
	b := testbed.Run(t, lb.Config{Services: []lb.Service{shop, other}})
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
