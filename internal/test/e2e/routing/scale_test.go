package routing_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestNoMapValueGrowsWithTheNumberOfRoutes(t *testing.T) {
	t.Parallel()
	const count = 700
	deep, tenants := testbed.Site(t, "deep"), testbed.Site(t, "tenants")
	for i := range count {
		deep.Routes = append(deep.Routes, lb.Route{Host: fmt.Sprintf("**.team-%d.test", i)})
		tenants.Routes = append(tenants.Routes, lb.Route{Host: "x", Headers: testbed.Pairs{"X-Tenant": fmt.Sprint("tenant-", i)}})
	}
	services := []lb.Service{testbed.Site(t, "rest", lb.Route{}), deep, tenants}
	last := fmt.Sprint("X-Tenant: tenant-", count-1)
	testbed.Throughout(t, services, func(b *testbed.Balancer, running bool) {
		for _, padding := range []string{"Pad: x", "Pad: " + strings.Repeat("x", 20_000)} {
			assert.Equal(t, "deep", b.Reply(fmt.Sprintf("a.b.team-%d.test/", count-1), padding))
			assert.Equal(t, "tenants", b.Reply("x/", padding, last))
			assert.Equal(t, "rest", b.Reply("x/", padding, last+"0"))
			assert.Equal(t, "rest", b.Reply("a.b.other.test/", padding))
		}
		for line := range strings.Lines(b.File("maps/web.map")) {
			assert.Less(t, len(line), 100)
		}
		if running {
			worker := b.Worker()
			b.AwaitAudit()
			assert.Equal(t, worker, b.Worker())
		}
	})
}

// Each new pattern must be tried before those that are there, and HAProxy adds only to the end of a list.
func TestPatternsChangeTheirOrderUnderLoadWithNoReload(t *testing.T) {
	t.Parallel()
	pattern := func(path string) lb.Route { return lb.Route{Host: "x", Path: path, Match: lb.Regex} }
	shop, other := testbed.Site(t, "shop", pattern("/.*")), testbed.Site(t, "other", pattern("/o+"))
	b := testbed.Serve(t)
	b.Put("team", shop, other)
	worker := b.Worker()
	stop := b.KeepBusy(4, traffic.Request{Host: "x", Path: "/any"})
	for i := range 30 {
		path := "/" + strings.Repeat("a", i+5)
		other.Routes = append(other.Routes[max(len(other.Routes)-5, 0):], pattern(path+"?"))
		b.Put("team", shop, other)
		assert.Equal(t, []string{"other", "shop"}, []string{b.Reply("x" + path), b.Reply("x/any")})
	}
	stop()
	assert.Equal(t, worker, b.Worker())
	assert.Empty(t, b.Records(lb.KindRepaired))
}
