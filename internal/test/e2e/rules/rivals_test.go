package rules_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestADefinitionThatLosesKeepsItsRestrictions(t *testing.T) {
	t.Parallel()
	users := &lb.BasicAuth{Users: []string{testbed.SHAUser}}
	right := testbed.Login("sha", "secret")
	b := testbed.Serve(t, lb.Service{Name: "shop", Routes: []lb.Route{{}}, Health: lb.Health{Type: lb.HealthNone}})
	loser := testbed.Site(t, "shop")
	for _, tc := range []struct {
		asked              lb.Rules
		routes             []lb.Route
		root, admin, known string
	}{
		{asked: lb.Rules{BasicAuth: users}, root: "401", admin: "401", known: "shop"},
		{asked: lb.Rules{Allow: []string{"10.0.0.0/8"}}, root: "403", admin: "403", known: "403"},
		{routes: []lb.Route{{Host: "other.test", Rules: lb.Rules{BasicAuth: users}}}, root: "401", admin: "401", known: "shop"},
		{routes: []lb.Route{{}, {Path: "/admin", Rules: lb.Rules{BasicAuth: users}}}, root: "shop", admin: "401", known: "shop"},
		{routes: []lb.Route{{}, {Path: "/admin", Rules: lb.Rules{Respond: &lb.Respond{Status: 404}}}}, root: "shop", admin: "403", known: "403"},
		{asked: lb.Rules{RequestHeaders: testbed.Pairs{"A": "b"}}, root: "shop", admin: "shop", known: "shop"},
	} {
		loser.Rules, loser.Routes = tc.asked, tc.routes
		b.Put("team", loser)
		for range 2 {
			b.Settle()
			assert.Equal(t, []string{tc.root, tc.admin, tc.known}, []string{b.Reply("x/"), b.Reply("x/admin"), b.Reply("x/admin", right)}, "%+v", tc)
			b.Stop()
			b = testbed.Run(t, b.Config)
		}
	}
}

func TestRestrictionsThatCannotBothHoldCloseTheService(t *testing.T) {
	t.Parallel()
	first, second := testbed.Site(t, "shop", lb.Route{}), testbed.Site(t, "shop", lb.Route{})
	second.Endpoints[0].ID = "second"
	first.BasicAuth = &lb.BasicAuth{Users: []string{testbed.SHAUser, testbed.SHA256User}}
	second.BasicAuth = &lb.BasicAuth{Users: []string{testbed.SHA256User, testbed.SHA512User}}
	b := testbed.Serve(t, first)
	answers := func() []string {
		return []string{b.Reply("x/", testbed.Login("sha", "secret")), b.Reply("x/", testbed.Login("five", "secret")), b.Reply("x/", testbed.Login("six", "secret"))}
	}
	b.Put("team", second)
	assert.Equal(t, []string{"401", "shop", "401"}, answers())
	second.BasicAuth = &lb.BasicAuth{Users: []string{testbed.SHA512User}}
	b.Put("team", second)
	assert.Equal(t, []string{"403", "403", "403"}, answers())
	assert.NotEmpty(t, b.Problems(lb.ProblemRejected))
	b.Put("team")
	assert.Equal(t, []string{"shop", "shop", "401"}, answers())
}

func TestAnAllowListThatHasBeenEmptiedLetsNobodyIn(t *testing.T) {
	t.Parallel()
	shop := testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/admin", Rules: lb.Rules{Allow: []string{"127.0.0.1"}}})
	b := testbed.Serve(t)
	b.Put("team", shop)
	assert.Equal(t, "shop", b.Reply("x/admin"))
	shop.Routes[1].Allow = []string{}
	revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
	require.ErrorContains(t, err, "allow")
	require.NoError(t, b.Wait(testbed.Context(t), revision))
	for range 2 {
		assert.Equal(t, []string{"shop", "403"}, []string{b.Reply("x/"), b.Reply("x/admin")})
		b.Stop()
		b = testbed.Run(t, b.Config)
	}
}

func TestTheEndpointsOfALoserThatAsksForClientCertificatesStayOffAnOpenRoute(t *testing.T) {
	t.Parallel()
	staff := lb.Listener{Name: "staff", Bind: testbed.Address(), Protocol: lb.HTTPS, ClientCA: testbed.NewCert(t, "ada").Chain}
	b := testbed.Run(t, lb.Config{Listeners: append(testbed.Listening(lb.HTTP), staff), Services: []lb.Service{testbed.Shop()}})
	b.Put("team", testbed.Site(t, "shop", lb.Route{Listener: "staff"}))
	assert.Equal(t, "503", b.Reply("x/"))
	assert.Contains(t, b.Endpoint("shop/shop").Reason, "team asks for clients' certificates")

	b.Config.Listeners = slices.Clone(b.Config.Listeners)
	b.Config.Listeners[1].ClientCA = ""
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	b.AwaitWho("x", "shop")
}
