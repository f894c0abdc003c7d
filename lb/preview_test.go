package lb_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
	"github.com/lbctl/lbctl/lb/lbtest"
)

// preview returns what an owner's services would change, beside others that are running.
func preview(t *testing.T, others []lb.Service, services ...lb.Service) (p lb.Preview) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var err error
		p, err = lbtest.New(t, lb.Config{Services: others}).Owner("team").PreviewContext(t.Context(), lb.Snapshot{Services: services})
		require.NoError(t, err)
	})
	return p
}

func TestAPreviewDoesNotShowWhatOtherServicesHaveBroughtAlready(t *testing.T) {
	limited := func(name string) lb.Service {
		s := testbed.Hosted(name)
		s.Routes = append(s.Routes, lb.Route{Host: name + ".test", Path: "/admin", Rules: lb.Rules{
			Allow: []string{"10.0.0.0/8"}, RateLimit: &lb.RateLimit{Requests: 5},
		}})
		return s
	}
	first := preview(t, nil, limited("blog"))
	assert.Regexp(t, `\n\+.*lbctl_guard_allow`, first.Diff)
	assert.NotEmpty(t, first.Reload)

	second := preview(t, []lb.Service{limited("shop")}, limited("blog"))
	assert.Contains(t, second.Diff, "+backend blog")
	assert.NotRegexp(t, `\n[-+].*(lbctl_guard_allow|stick-table|shop)`, second.Diff)
	assert.Empty(t, second.Reload)
}

func TestAPreviewKnowsOfTheSnippetsOfOtherServices(t *testing.T) {
	shop := testbed.Hosted("shop")
	shop.Snippet = "http-request deny if { str(blog),nbsrv gt 9 }"
	p := preview(t, []lb.Service{shop}, testbed.Hosted("blog"))
	assert.Equal(t, []string{"backend blog is new, and a snippet names it"}, p.Reload)
}

func TestAPreviewKnowsThatALongListIsLoadedAlready(t *testing.T) {
	shop, blog := testbed.Hosted("shop"), testbed.Hosted("blog")
	for i := range 6000 {
		shop.Allow = append(shop.Allow, fmt.Sprintf("10.%d.%d.1", i/200, i%200))
	}
	blog.Allow = shop.Allow
	assert.Empty(t, preview(t, []lb.Service{shop}, blog).Reload)

	shop.Allow = shop.Allow[:1]
	assert.Equal(t, []string{"more than 5000 entries of rules changed"}, preview(t, []lb.Service{shop}, blog).Reload)
}

// randomServices returns some of an owner's three. They share hosts with another owner's, ask them, and split to them.
func randomServices(dice *rand.Rand, owner string) (services []lb.Service) {
	anyService := func() string { return fmt.Sprint([]string{"a", "b"}[dice.IntN(2)], dice.IntN(3)) }
	anyRules := func() lb.Rules {
		return []lb.Rules{
			{}, {}, {}, {},
			{Allow: []string{"10.0.0.0/8"}},
			{ResponseHeaders: map[string]string{"X-A": "b"}},
			{ForwardAuth: &lb.ForwardAuth{Service: anyService()}},
		}[dice.IntN(7)]
	}
	for _, i := range dice.Perm(3)[:dice.IntN(4)] {
		route := lb.Route{Host: fmt.Sprint(dice.IntN(3), ".test"), Path: []string{"", "", "/admin"}[dice.IntN(3)], Rules: anyRules()}
		s := lb.Service{Name: fmt.Sprint(owner, i), Health: lb.Health{Type: lb.HealthNone}, Rules: anyRules()}
		if dice.IntN(6) == 0 {
			route.Split = []lb.Share{{Service: s.Name, Weight: 1}, {Service: anyService(), Weight: 1}}
		}
		s.Routes = []lb.Route{route}
		services = append(services, s)
	}
	return services
}

func TestAPreviewSaysThatAChangeReloadsOnlyIfItDoes(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(80) {
		synctest.Test(t, func(t *testing.T) {
			dice := rand.New(rand.NewPCG(seed, 1))
			b := lbtest.New(t, lb.Config{AuditInterval: time.Minute})
			for step := range 8 {
				owner := []string{"a", "b"}[dice.IntN(2)]
				snapshot := lb.Snapshot{Services: randomServices(dice, owner)}
				p, err := b.Owner(owner).PreviewContext(t.Context(), snapshot)
				require.NoError(t, err)
				before := b.Reloads()
				_, _ = b.Owner(owner).ReplaceContext(t.Context(), snapshot) // a part may be rejected
				b.Settle()
				time.Sleep(12 * time.Second) // on the test's clock, for the backends of removed services to be swept
				reloaded := b.Reloads() > before
				require.Equal(t, reloaded, len(p.Reload) > 0, "seed %d, step %d: %q", seed, step, p.Reload)
				outcomes[reloaded]++
			}
		})
	}
	assert.Greater(t, min(outcomes[true], outcomes[false]), 100)
}
