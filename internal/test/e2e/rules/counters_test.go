package rules_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// The pause is what is tested: a longer one, on a busy machine, does no harm.
func TestAClientThatKeepsWithinItsRateIsNeverRefused(t *testing.T) {
	t.Parallel()
	const period = time.Second
	b := testbed.Serve(t, testbed.Site(t, "shop", lb.Route{Rules: lb.Rules{RateLimit: &lb.RateLimit{Requests: 20, Per: period}}}))
	for range 4 {
		assert.Equal(t, map[string]int{"shop": 20}, b.Spread("", 20))
		wake.Pause(t.Context(), period+period/20)
	}
}

func TestMaxConnectionsCountsEachClientsRequestsInFlight(t *testing.T) {
	t.Parallel()
	app := testbed.StartApp(t, "a")
	shop := testbed.Shop(app)
	shop.Routes = []lb.Route{{Host: "x"}, {Host: "x", Path: "/hold", Rules: lb.Rules{MaxConnections: 2}}}
	shop.MaxConnections = 3
	b := testbed.Serve(t, shop)
	status := func(source, line string) int { return testbed.Call{Line: line, Source: source}.To(b).Status }
	var held sync.WaitGroup
	hold := func(source string) {
		before := app.Holding.Load()
		held.Go(func() { assert.Equal(t, 200, status(source, "x/hold")) })
		testbed.Eventually(t, "the request has arrived", func() bool { return app.Holding.Load() > before })
	}

	hold(insider)
	hold(insider)
	assert.Equal(t, 429, status(insider, "x/hold"))
	assert.Equal(t, 429, status(insider, "x//HOLD"))
	assert.Equal(t, 200, status(insider, "x/"), "the service allows one more")
	hold(stranger)

	worker := b.Worker()
	shop.Routes[1].MaxConnections = 5
	b.Config.Services = []lb.Service{shop}
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	hold(insider)
	assert.Equal(t, 429, status(insider, "x/"))
	assert.Equal(t, worker, b.Worker())

	app.Release()
	held.Wait()
	testbed.Eventually(t, "the client is let in again", func() bool { return status(insider, "x/hold") == 200 })
}
