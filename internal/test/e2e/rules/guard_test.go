package rules_test

import (
	"testing"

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
		lb.Route{Host: "open"})
	refused := []string{
		"x/admin", "x/ADMIN", "x/Admin/users", "x//admin", "x/./admin", "x/a/../admin", "x/a/%2e%2E/admin", "x/%61dmin",
		"x/admin;jsessionid=1", "x/%2Fadmin", "x/admin%2Fusers", "x/a/..;/admin",
		"x/v1/admin", "x/v1//ADMIN", "x/f../admin", "x/report", "HEAD x/report", "HEAD x/REPORT",
	}
	passed := []string{
		"x/api/v4/projects/team%2Fapp", "x/cart;jsessionid=1", "x/%7Eada", "x/Administrator", "x/a//b", "x/a/../b", "x/a/admin",
		"x/v1/Cart", "x/fo", "POST x/report", "open/admin", "open//ADMIN", "open/a/..;/admin", "open/api/team%2Fapp",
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
