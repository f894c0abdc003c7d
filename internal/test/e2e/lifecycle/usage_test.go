package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// usageOf returns a service's, from a reading that is later than the call.
func usageOf(b *testbed.Balancer, service string) lb.ServiceUsage {
	b.T.Helper()
	var usage lb.Usage
	for range 2 { // the first may have been under way
		asked := time.Now()
		testbed.Eventually(b.T, "there is a new reading", func() bool {
			usage, _ = b.Usage(b.T.Context())
			return usage.At.After(asked)
		})
	}
	require.Contains(b.T, usage.Services, service)
	return usage.Services[service]
}

func TestUsageIsCountedByServiceThroughReloads(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	late := testbed.Shop(a) // it comes with no reload, and so before 3.4 in a spare backend
	late.Name, late.Routes = "late", []lb.Route{{Host: "late.test"}, {Host: "late.test", Path: "/bad", Rules: lb.Rules{Respond: &lb.Respond{Status: 502}}}}
	b.Put("team", late)
	assert.Zero(t, usageOf(b, "late"))

	for round := range uint64(3) {
		for _, path := range []string{"/work", "/work", "/work", "/bad"} {
			b.Who("late.test", path)
		}
		worker := b.Worker()
		require.NoError(t, b.Reload(t.Context()))
		require.NotEqual(t, worker, b.Worker())
		testbed.Eventually(t, "the old worker has gone", func() bool { return b.Status().HAProxy.OldWorkers == 0 })
		usage := usageOf(b, "late")
		assert.Equal(t, []uint64{4 * (round + 1), round + 1}, []uint64{usage.Requests, usage.Errors})
		assert.Greater(t, usage.ResponseTime, 25*time.Millisecond, "the app takes 50")
	}
	assert.Zero(t, usageOf(b, "shop").Requests)
}

func TestUsageCountsThoseThatWait(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	shop := patientShop(time.Minute, a)
	shop.MaxConn, shop.Timeouts.Queue = 1, time.Minute
	b := testbed.Serve(t, shop)
	b.Await(lb.Serving, "shop/a")
	awaitWaiting := func(n int) {
		testbed.Eventually(t, "so many wait", func() bool { return usageOf(b, "shop").Waiting == n })
	}

	b.Send(testbed.Event(lb.Hold, "a"))
	hold := testbed.Call{Line: "GET x/hold"}
	answers := begin(b, hold, hold, hold)
	awaitWaiting(3)
	b.Send(testbed.Event(lb.Release, "a"))
	testbed.Eventually(t, "one has got through", func() bool { return a.Holding.Load() == 1 })
	awaitWaiting(2)
	a.Release()
	answers()
	awaitWaiting(0)
}
