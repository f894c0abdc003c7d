package rules_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestARequestPassesTheRestrictionsOfWhatItCouldBeTakenForAndNoOthers(t *testing.T) {
	t.Parallel()
	shut := testbed.NobodyAllowed
	shop := testbed.Site(t, "shop",
		lb.Route{Host: "x"},
		lb.Route{Host: "x", Path: "/admin", Rules: shut},
		lb.Route{Host: "x", Path: "/report", Methods: []string{"GET"}, Rules: shut},
		lb.Route{Host: "x", Path: "/v1", Rules: lb.Rules{StripPrefix: true}},
		lb.Route{Host: "x", Path: "/f(.*)", Match: lb.Regex, Rules: lb.Rules{Rewrite: lb.Rewrite{Path: "/files/$1"}}},
		lb.Route{Host: "x", Path: "/projects/[^/]+/secrets", Match: lb.Regex, Rules: shut},
		lb.Route{Host: "x", Path: "/metrics", Match: lb.Exact, Rules: shut},
		lb.Route{Host: "open"})
	refused := []string{
		"x/admin", "x/ADMIN", "x/Admin/users", "x//admin", "x/./admin", "x/a/../admin", "x/a/%2e%2E/admin", "x/%61dmin",
		"x/admin;jsessionid=1", "x/%2Fadmin", "x/admin%2Fusers", "x/a/..;/admin",
		"x/v1/admin", "x/v1//ADMIN", "x/f../admin", "x/report", "HEAD x/report", "HEAD x/REPORT",
		"x/v1/projects/team%2Fapp/secrets", "x//projects/team%2fapp/SECRETS;x", "x/projects%2Fapp/secrets", "x/projects/a%5Cb/secrets/",
		"x/metrics/", "x/metrics/.", "x/v1/metrics//",
	}
	passed := []string{
		"x/api/v4/projects/team%2Fapp", "x/cart;jsessionid=1", "x/%7Eada", "x/Administrator", "x/a//b", "x/a/../b", "x/a/admin",
		"x/v1/Cart", "x/projects/team%2Fapp/issues/", "x/metrics/x", "x/fo", "POST x/report", "open/admin", "open//ADMIN", "open/a/..;/admin", "open/api/team%2Fapp",
	}
	testbed.Throughout(t, []lb.Service{shop}, func(b *testbed.Balancer, running bool) {
		for status, lines := range map[int][]string{403: refused, 200: passed} {
			for _, line := range lines {
				assert.Equal(t, status, b.Request(line).Status, line)
			}
		}
		if running {
			assert.Contains(t, b.ExplainCall(testbed.Call{Line: "x/v1/admin"}).Steps[2].Detail, "could take it for x/admin")
		}
	})
}

func TestAPasswordIsNotAskedForOverPlainHTTPByADisguisedPath(t *testing.T) {
	t.Parallel()
	login := lb.Rules{RedirectHTTPS: true, BasicAuth: &lb.BasicAuth{Users: []string{testbed.SHAUser}}}
	b := testbed.Serve(t, testbed.Site(t, "shop", lb.Route{}, lb.Route{Path: "/staff", Rules: login}))
	for _, path := range []string{"/staff", "/STAFF", "//staff"} {
		assert.Equal(t, "https://x"+path, b.Request("x"+path).Header.Get("Location"))
	}
}

func TestEachLimitCountsADisguisedRequestOnce(t *testing.T) {
	t.Parallel()
	rate := func(n int) *lb.RateLimit { return &lb.RateLimit{Requests: n, Per: time.Hour} }
	everyone := lb.Rules{Allow: []string{"127.0.0.0/8"}}
	login := testbed.Site(t, "login", lb.Route{Host: "other", Path: "/login"})
	login.RateLimit = rate(4)
	shop := testbed.Site(t, "shop",
		lb.Route{Host: "other"},
		lb.Route{Host: "heir", Path: "/api", Rules: lb.Rules{RateLimit: rate(4)}},
		lb.Route{Host: "heir", Path: "/api/[a-z]+", Match: lb.Regex, Rules: everyone},
		lb.Route{Host: "head", Rules: lb.Rules{MaxConnections: 1}},
		lb.Route{Host: "head", Methods: []string{"GET"}, Rules: everyone},
		lb.Route{Host: "many", Path: "/v1", Rules: lb.Rules{StripPrefix: true, RateLimit: rate(100), MaxConnections: 50}},
		lb.Route{Host: "many", Path: "/login", Rules: lb.Rules{RateLimit: rate(4), MaxConnections: 50}})
	b := testbed.Serve(t, login, shop)
	for _, line := range []string{"other/LOGIN", "heir/api/Ada", "many/v1/login"} {
		var got []int
		for range 5 {
			got = append(got, b.Request(line).Status)
		}
		assert.Equal(t, []int{200, 200, 200, 200, 429}, got, line)
	}
	assert.Equal(t, 200, b.Request("HEAD head/").Status)
}
