package lb_test

import (
	"fmt"
	"testing"
	"testing/synctest"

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
