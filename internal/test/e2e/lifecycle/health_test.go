package lifecycle_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestAnEndpointGetsNoTrafficBeforeItsFirstPass(t *testing.T) {
	t.Parallel()
	// Each returns with "a" newly in the store, and the load still running.
	for name, arrive := range map[string]func(b *testbed.Balancer, a *testbed.App){
		"added":    func(b *testbed.Balancer, a *testbed.App) { b.Send(testbed.Add(a)) },
		"reloaded": func(b *testbed.Balancer, a *testbed.App) { b.Send(testbed.Add(a)); b.ForceReload("a") },
		"moved": func(b *testbed.Balancer, a *testbed.App) {
			old := testbed.StartApp(b.T, "a")
			b.Send(testbed.Add(old))
			b.Await(lb.Serving, "shop/a")
			old.Sick.Store(true) // it stays up, but a check that is under way at the move must not pass
			testbed.AwaitChecks(t, old)
			b.Send(testbed.Add(a))
		},
		"re-added": func(b *testbed.Balancer, a *testbed.App) {
			b.Send(testbed.Add(a), testbed.Event(lb.Stop, "a"))
			b.Send(testbed.Event(lb.Start, "a"))
		},
		"released": func(b *testbed.Balancer, a *testbed.App) {
			b.Send(testbed.Add(a), testbed.Event(lb.Hold, "a"))
			b.Send(testbed.Event(lb.Release, "a"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			a.Sick.Store(true)
			shop := testbed.CheckedShop(other)
			shop.Health.Fall = 1000
			b := testbed.Serve(t, shop)
			b.Await(lb.Serving, "shop/b")
			stop := b.Load()

			arrive(b, a)
			testbed.AwaitChecks(t, a)
			assert.Equal(t, lb.Starting, b.Endpoint("shop/a").State)
			assert.Zero(t, a.Served.Load())

			a.Sick.Store(false)
			b.Await(lb.Serving, "shop/a")
			testbed.Eventually(t, "it gets traffic", func() bool { return a.Served.Load() > 0 })
			stop()
		})
	}
}

func TestAtAColdStartNoUncheckedEndpointGetsTraffic(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	a.Sick.Store(true)
	b := testbed.Serve(t, testbed.CheckedShop(a, other))
	b.AwaitAnswering("b")
	assert.Zero(t, a.Served.Load())
}

func TestAnEndpointThatIsDownGetsNoTrafficAfterAReload(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.CheckedShop(a, other, testbed.StartApp(t, "c")))
	b.Await(lb.Serving, "shop/a", "shop/b", "shop/c")
	a.Sick.Store(true)
	b.Await(lb.Down, "shop/a")

	stop := b.Load()
	for range 3 {
		b.ForceReload("c")
		testbed.AwaitChecks(t, a)
	}
	stop()
	assert.Zero(t, a.Served.Load())
	assert.Equal(t, lb.Down, b.Endpoint("shop/a").State)

	a.Sick.Store(false)
	b.AwaitAnswering("a", "b", "c")
}

func TestTheDefaultCheckIsATCPConnect(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a, other)
	service.Health = lb.Health{Interval: 50 * time.Millisecond}
	b := testbed.Serve(t, service)
	b.Await(lb.Serving, "shop/a", "shop/b")

	a.Kill()
	b.Await(lb.Down, "shop/a")
	other.Kill()
	assert.Equal(t, "no endpoint is serving: 2 down", b.AwaitProblem(lb.ProblemServiceUnserved).Message)

	a.Start()
	b.AwaitAnswering("a")
	b.Await(lb.Serving, "shop/a")
	assert.Empty(t, b.Status().Problems)
	assert.Zero(t, a.Checks.Load())
}

func TestWaitingForAServiceWaitsForItsFirstEndpoint(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.CheckedShop())
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, b.WaitServing(soon, lb.Selector{Service: "shop"}), "shop has no endpoints")

	served := make(chan error)
	go func() { served <- b.WaitServing(testbed.Context(t), lb.Selector{Service: "shop"}) }()
	b.Send(testbed.Add(a))
	require.NoError(t, <-served)
	assert.Equal(t, "a", b.Who("", "/"))
}

func TestAnEndpointThatIsDownIsStillSoAfterARestart(t *testing.T) {
	t.Parallel()
	a, sick := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{testbed.CheckedShop(a, sick)}})
	name := "shop/" + sick.Name
	b.Await(lb.Serving, name)
	sick.Sick.Store(true)
	b.Await(lb.Down, name)
	before := b.Endpoint(name)

	b.Stop()
	b = testbed.Run(t, b.Config)
	assert.Equal(t, lb.Down, b.Endpoint(name).State)
	assert.True(t, before.Since.Equal(b.Endpoint(name).Since))
	assert.Equal(t, []string{a.Name}, b.Answering())
	sick.Sick.Store(false)
	b.Await(lb.Serving, name)

	b.Stop()
	b = testbed.Run(t, b.Config)
	assert.Equal(t, lb.Serving, b.Endpoint(name).State)
	assert.Zero(t, b.Status().HAProxy.Reloads)

	t.Log("It fails while no lbctl runs. The other passes throughout, also when HAProxy starts anew.")
	b.Stop()
	sick.Sick.Store(true)
	b.AwaitAnswering(a.Name)
	b.Config.HAProxy.KeepRunning = false
	for range 2 {
		b = testbed.Run(t, b.Config)
		b.Await(lb.Down, name)
		b.Await(lb.Serving, "shop/"+a.Name)
		assert.NotContains(t, fmt.Sprint(b.Records(lb.KindDown)), "shop/"+a.Name)
		b.Stop()
	}
}
