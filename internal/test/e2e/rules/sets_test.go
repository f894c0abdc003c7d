package rules_test

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

const (
	office   = "127.0.0.7"
	outsider = "127.0.0.8"
)

func use(names ...string) lb.Rules { return lb.Rules{Use: names} }

// echoUser answers with the header that a login server vouches for.
func echoUser(t *testing.T, name string) lb.Service {
	app := testbed.ServeHTTP(t, name, nil, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("user=" + r.Header.Get("Remote-User")))
	})
	return lb.Service{Name: name, Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{app}}
}

func statusFrom(b *testbed.Balancer, source, line string, header ...string) int {
	return testbed.Call{Line: line, Source: source, Header: header}.To(b).Status
}

func details(x lb.Explanation) (text string) {
	for _, step := range x.Steps {
		text += step.Detail + "\n"
	}
	return text
}

func TestRuleSetsAddUpAndChangeAllTheirUsers(t *testing.T) {
	t.Parallel()
	login := testbed.ServeHTTP(t, "login", nil, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") != "in" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("Remote-User", "ann")
	})
	b := testbed.Run(t, lb.Config{
		HAProxy:   lb.HAProxy{KeepRunning: true},
		Listeners: []lb.Listener{{Name: "web", Bind: testbed.Address(), Use: []string{"base"}}},
		RuleSets: map[string]lb.Rules{
			"base":   {Deny: []string{"127.0.0.9"}, ResponseHeaders: testbed.Pairs{"A": "listener", "B": "listener"}},
			"office": {Allow: []string{office}, ResponseHeaders: testbed.Pairs{"B": "set"}, ErrorPages: map[int]string{403: "no"}},
			"sso":    {ForwardAuth: &lb.ForwardAuth{URL: "http://" + login.Address, CopyHeaders: []string{"Remote-User"}}},
		},
	})
	shop, wiki := echoUser(t, "shop"), echoUser(t, "wiki")
	shop.Routes = []lb.Route{{Host: "shop"}, {Host: "shop", Path: "/admin", Rules: use("office", "sso")}}
	wiki.Routes, wiki.Rules = []lb.Route{{Host: "wiki"}}, use("office")
	wiki.ResponseHeaders = testbed.Pairs{"A": "own"}
	b.Put("team", shop, wiki)

	check := func(allowed, refused string) {
		t.Helper()
		assert.Equal(t, "user=", b.Reply("shop/", "Remote-User: boss"), "only the login server sets it, on any route")
		assert.Equal(t, 403, statusFrom(b, "127.0.0.9", "shop/"))
		assert.Equal(t, 401, statusFrom(b, allowed, "shop/admin"))
		assert.Equal(t, 403, statusFrom(b, refused, "shop/admin", "Cookie: in"))
		assert.Equal(t, 403, statusFrom(b, refused, "shop/x/../admin", "Cookie: in"), "a disguise")
		assert.Equal(t, "user=ann", testbed.Call{Line: "shop/admin", Source: allowed, Header: []string{"Cookie: in"}}.To(b).Body)
		assert.Equal(t, "no", testbed.Call{Line: "wiki/", Source: refused}.To(b).Body)
		got := testbed.Call{Line: "wiki/", Source: allowed}.To(b)
		assert.Equal(t, []string{"own", "set"}, []string{got.Header.Get("A"), got.Header.Get("B")})
	}
	check(office, outsider)
	assert.Contains(t, details(b.ExplainCall(testbed.Call{Line: "wiki/"})), "clients in "+office+"/32 (rule set office)")
	assert.Contains(t, b.Routes()[2].InForce, lb.RuleStatus{Key: "allow", Value: "[" + office + "]", From: "rule set office of service wiki"})

	moved := b.Config.RuleSets["office"]
	moved.Allow = []string{outsider}
	b.Config.RuleSets["office"] = moved
	preview, err := b.PreviewContext(t.Context(), b.Config)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"rule set office: allow gains [" + outsider + "] and loses [" + office + "]",
		"rule set office applies to shop; wiki",
	}, preview.Changes)
	worker := b.Worker()
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	check(outsider, office)
	assert.Equal(t, worker, b.Worker(), "a new value needs no reload")

	b.ReloadBy("shop")
	check(outsider, office)
	worker = b.Worker()
	b.Stop()
	b = testbed.Run(t, b.Config)
	check(outsider, office)
	assert.Equal(t, worker, b.Worker())
	assert.Empty(t, b.Status().Problems)
}

func TestARuleSetThatCannotBeHadClosesItsUsers(t *testing.T) {
	t.Parallel()
	users := filepath.Join(testbed.Dir(t), "users")
	testbed.Write(t, users, testbed.SHAUser+"\n")
	b := testbed.Run(t, lb.Config{RuleSets: map[string]lb.Rules{
		"office": {Allow: []string{office}},
		"strip":  {StripPrefix: true},
		"limits": {MaxConnections: 9, RateLimit: &lb.RateLimit{Requests: 99}},
		"staff":  {BasicAuth: &lb.BasicAuth{File: users}},
	}})
	shop := echoUser(t, "shop")
	shop.Routes = []lb.Route{
		{Host: "open"},
		{Host: "misspelt", Rules: use("ofice")},
		{Host: "regex", Path: "/a.*", Match: lb.Regex, Rules: use("strip")},
		{Host: "counted", Rules: lb.Rules{Use: []string{"limits"}, MaxConnections: 5, RateLimit: &lb.RateLimit{Requests: 50}}},
		{Host: "staff", Rules: use("staff")},
	}
	b.Put("team", shop)
	for line, status := range map[string]int{"open/": 200, "misspelt/": 403, "regex/a": 403, "counted/": 403, "staff/": 401} {
		assert.Equal(t, status, statusFrom(b, office, line), line)
	}
	problems := func() (text string) {
		for _, p := range b.Problems(lb.ProblemRejected) {
			text += p.Message + "\n"
		}
		return text
	}
	assert.Contains(t, problems(), `the rule set ofice is not among the config's rule_sets: did you mean "office"?`)
	assert.Contains(t, problems(), "a regex has no prefix")
	assert.Contains(t, problems(), "4 limits on a client")
	assert.Contains(t, details(b.ExplainCall(testbed.Call{Line: "misspelt/"})), "403 (rule set ofice (it is not among")

	testbed.Write(t, users, "# all have left\n")
	b.AwaitWho("staff", "403")
	assert.Contains(t, problems(), "the rule set staff cannot be used")

	b.Config.RuleSets["ofice"] = lb.Rules{Allow: []string{office}}
	b.Config.Listeners[0].Use = []string{"gone"}
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	assert.Equal(t, 403, statusFrom(b, office, "open/"))
	assert.Contains(t, problems(), "each of its routes is closed")
	b.Config.Listeners[0].Use = nil
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	assert.Equal(t, 200, statusFrom(b, office, "misspelt/"))
}

func TestATCPServiceTakesOnlyTheSetsThatItCanEnforce(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{
		Listeners: []lb.Listener{{Name: "raw", Bind: testbed.Address(), Protocol: lb.TCP, Use: []string{"office"}}},
		RuleSets: map[string]lb.Rules{
			"office": {Allow: []string{office}},
			"staff":  {BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}},
		},
	})
	gets := func(source string) bool {
		_, err := testbed.Call{Line: "any/", Source: source}.Try(b)
		return err == nil
	}
	db := echoUser(t, "db")
	db.Routes = []lb.Route{{Listener: "raw"}}
	b.Put("team", db)
	assert.True(t, gets(office))
	assert.False(t, gets(outsider))
	db.Use = []string{"staff"}
	b.Put("team", db)
	assert.False(t, gets(office))
	assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "staff has rules that need HTTP")
}

func TestARouteHasItsOwnResponseTimeout(t *testing.T) {
	t.Parallel()
	app := testbed.ServeHTTP(t, "shop", nil, func(_ http.ResponseWriter, r *http.Request) {
		wait, _ := time.ParseDuration(r.URL.RawQuery)
		select {
		case <-r.Context().Done():
		case <-time.After(wait):
		}
	})
	shop := lb.Service{Name: "shop", Endpoints: []lb.Endpoint{app}, Timeouts: lb.Timeouts{Response: 100 * time.Millisecond}}
	shop.Retries = new(0)
	shop.Routes = []lb.Route{{}, {Path: "/export", Timeouts: lb.RouteTimeouts{Response: time.Hour}}}
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, running bool) {
		assert.Equal(t, 504, b.Request("shop/?1m").Status)
		assert.Equal(t, 200, b.Request("shop/export?400ms").Status)
		if running {
			assert.Contains(t, details(b.ExplainCall(testbed.Call{Line: "shop/export"})), "silent for 1h")
		}
	})
}

func TestAMistakeInASetClosesItsUsers(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{RuleSets: map[string]lb.Rules{"office": {Allow: []string{office}}}})
	shop := echoUser(t, "shop")
	shop.Routes = []lb.Route{{Host: "open"}, {Host: "shop", Rules: use("office")}}
	b.Put("team", shop)
	for _, mistaken := range []lb.Rules{{}, {Allow: []string{}}, {Allow: []string{"10.0.0.0/33"}}} {
		b.Config.RuleSets["office"] = mistaken
		require.ErrorIs(t, b.Config.Validate(), lb.ErrRejected)
		b.Live(b.ConfigureContext(t.Context(), b.Config))
		assert.Equal(t, 403, statusFrom(b, office, "shop/"))
		assert.Contains(t, b.AwaitProblem(lb.ProblemRejected).Message, "the rule set office cannot be used")
		assert.Equal(t, 200, statusFrom(b, office, "open/"))

		b.Config.RuleSets["office"] = lb.Rules{Allow: []string{office}}
		b.Live(b.ConfigureContext(t.Context(), b.Config))
		assert.Equal(t, 200, statusFrom(b, office, "shop/"))
	}
}

func TestAPatternDoesNotOpenABlockedPathInPassing(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{})
	shop := echoUser(t, "shop")
	shop.Routes = []lb.Route{
		{Host: "shop"},
		{Host: "shop", Path: "/closed", Rules: lb.Rules{Respond: &lb.Respond{Status: 403}}},
		{Host: "shop", Path: `.*\.png`, Match: lb.Regex},
		{Host: "shop", Path: `/closed/v[0-9]`, Match: lb.Regex},
	}
	b.Put("team", shop)
	for line, status := range map[string]int{"shop/a.png": 200, "shop/closed/a": 403, "shop/closed/a.png": 403, "shop/closed/v1": 200} {
		assert.Equal(t, status, statusFrom(b, office, line), line)
	}
}
