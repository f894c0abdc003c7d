package traffic_test

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// keepAsking sends about 200 requests a second until the test ends, each on the side, however long the others take.
func keepAsking(t *testing.T, b *testbed.Balancer, path string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.Patience)
	var group sync.WaitGroup
	group.Go(func() {
		for wake.Pause(ctx, 5*time.Millisecond) {
			group.Go(func() { b.Who("", path) })
		}
	})
	t.Cleanup(func() {
		cancel()
		group.Wait()
	})
}

func ejections(b *testbed.Balancer) []lb.Record {
	return slices.DeleteFunc(b.Records(lb.KindDown), func(r lb.Record) bool { return r.Cause != "outlier detection" })
}

// awaitServed waits until an App has had some more requests.
func awaitServed(t *testing.T, app *testbed.App, more int64) {
	t.Helper()
	served := app.Served.Load()
	testbed.Eventually(t, app.Name+" gets requests", func() bool { return app.Served.Load() >= served+more })
}

// requireNone requires that an App gets no request while another gets many.
func requireNone(t *testing.T, app, other *testbed.App) {
	t.Helper()
	awaitServed(t, other, 30)
	served := app.Served.Load()
	awaitServed(t, other, 30)
	require.Equal(t, served, app.Served.Load())
}

func TestEachKindOfOutlierIsEjectedWithItsEvidence(t *testing.T) {
	t.Parallel()
	for evidence, spoil := range map[string]func(*testbed.App){
		"got a 5xx":          func(a *testbed.App) { a.Broken.Store(true) },
		"were tried again":   (*testbed.App).Kill,
		"were slower than":   func(a *testbed.App) { a.Delay.Store(int64(700 * time.Millisecond)) },
		"requests were slow": func(a *testbed.App) { a.Delay.Store(int64(8 * time.Second)) }, // before any has ended
	} {
		t.Run(evidence, func(t *testing.T) {
			t.Parallel()
			apps := testbed.SomeApps(t, "a", "b", "c")
			shop := testbed.Shop(apps...)
			for i := range shop.Endpoints {
				shop.Endpoints[i].Node = "node-" + apps[i].Name
			}
			b := testbed.Serve(t, shop)
			keepAsking(t, b, "/")
			awaitServed(t, apps[2], 250)
			spoil(apps[2])
			began := time.Now()
			b.Await(lb.Down, "shop/c")
			t.Logf("it was ejected after %s", time.Since(began))
			assert.Contains(t, b.Endpoint("shop/c").Reason, evidence)
			assert.Equal(t, "node-c", b.AwaitProblem(lb.ProblemNodeUnreachable).Subject)
			requireStop(b, evidence, "shop/c")
			requireNone(t, apps[2], apps[0])
			assert.Zero(t, b.Status().HAProxy.Reloads)
		})
	}
}

func TestAnEjectionComesThroughReloadsAndRestartsAndBacksOff(t *testing.T) {
	t.Parallel()
	a, bad := testbed.TwoApps(t)
	b := testbed.PlacedShop(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}}, a, bad)
	keepAsking(t, b, "/")
	bad.Broken.Store(true)
	testbed.Eventually(t, "it has been tried again", func() bool { return len(ejections(b)) == 2 })
	records := ejections(b)
	assert.GreaterOrEqual(t, records[1].Time.Sub(records[0].Time), 10*time.Second)
	second := lb.StoreOf(b.Controller).View().AnyEndpoint("shop", "b").Ejection
	assert.Equal(t, 20*time.Second, second.Length)

	require.NoError(t, b.Reload(t.Context()))
	requireNone(t, bad, a)
	require.NoError(t, syscall.Kill(b.Status().HAProxy.Master, syscall.SIGUSR2))
	testbed.Eventually(t, "their reload is noticed", func() bool { return len(b.Records(lb.KindReloaded)) == 2 })
	b.AwaitAudit()
	requireNone(t, bad, a)
	b.Stop()
	b = testbed.Run(t, b.Config)
	assert.Equal(t, lb.Down, b.Endpoint("shop/b").State)
	requireNone(t, bad, a)

	bad.Broken.Store(false)
	b.Send(lb.Event{Type: lb.Start, Service: "shop", ID: "b", Run: "2"})
	b.Await(lb.Serving, "shop/b")
	assert.True(t, time.Now().Before(second.Until), "a re-add does not wait for the ejection's end")
	b.Settle()
	testbed.Eventually(t, "only its own server is left", func() bool { return len(b.Servers("shop")) == 2 })
	b.AwaitAnswering("a", "b")
}

func TestAnEjectionEndsWithoutLbctl(t *testing.T) {
	t.Parallel()
	for name, health := range map[string]lb.Health{"checked": {}, "unchecked": {Type: lb.HealthNone}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, bad := testbed.TwoApps(t)
			shop := testbed.Shop(a, bad)
			shop.Health = health
			b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}, Services: []lb.Service{shop}})
			keepAsking(t, b, "/")
			bad.Broken.Store(true)
			testbed.Eventually(t, "it is ejected", func() bool { return len(ejections(b)) == 1 })
			b.Stop()
			bad.Broken.Store(false)
			assert.Equal(t, []string{"a"}, b.Answering())
			assert.NotContains(t, b.File("haproxy.cfg"), "weight 0", "and anyone's reload would end it")
			awaitServed(t, bad, 10)
		})
	}
}

func TestHalfOfAServiceStays(t *testing.T) {
	t.Parallel()
	apps := testbed.SomeApps(t, "a", "b", "c", "d")
	b := testbed.Serve(t, testbed.Shop(apps...))
	keepAsking(t, b, "/")
	for _, app := range apps[1:] {
		app.Broken.Store(true)
	}
	serving := func() (n int) {
		for _, e := range b.StatusOf("shop").Services[0].Endpoints {
			if e.State == lb.Serving {
				n++
			}
		}
		return n
	}
	testbed.Eventually(t, "two are ejected", func() bool { return serving() <= 2 })
	awaitServed(t, apps[0], 200)
	assert.GreaterOrEqual(t, serving(), 2)

	b.Send(testbed.Event(lb.Stop, "a"))
	assert.GreaterOrEqual(t, serving(), 2, "of the three that are left")
}

func TestNoneIsEjectedForASharedFaultOrWhereClientsKeepToTheirEndpoints(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*lb.Service){
		"shared": nil,
		"off":    func(s *lb.Service) { s.Eject = new(false) },
		"sticky": func(s *lb.Service) { s.Sticky.Cookie = "sid" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			apps := testbed.SomeApps(t, "a", "b", "c")
			shop := testbed.Shop(apps...)
			if change != nil {
				change(&shop)
			}
			b := testbed.Serve(t, shop)
			keepAsking(t, b, "/")
			awaitServed(t, apps[0], 200)
			for _, app := range apps {
				app.Broken.Store(change == nil || app == apps[2])
			}
			awaitServed(t, apps[2], 350)
			assert.Empty(t, ejections(b))
		})
	}
}

func TestWithEjectOnAStickyClientLeavesItsOutlier(t *testing.T) {
	t.Parallel()
	a, bad := testbed.TwoApps(t)
	shop := testbed.CheckedShop(a, bad)
	shop.Sticky.Cookie, shop.Eject = "sid", new(true)
	b := testbed.Serve(t, shop)
	b.Await(lb.Serving, "shop/a", "shop/b")
	var stuck traffic.Request
	testbed.Eventually(t, "it has a client", func() bool {
		response := b.Do(traffic.Request{})
		stuck.Header = []string{"Cookie: " + response.Header.Get("Set-Cookie")}
		return response.Body == "b"
	})
	keepAsking(t, b, "/")
	bad.Broken.Store(true)
	testbed.Eventually(t, "that client has moved", func() bool { return b.Do(stuck).Body == "a" })
	bad.Broken.Store(false)
	b.Send(testbed.Event(lb.Start, "b"))
	testbed.Eventually(t, "its cookie leads there again", func() bool { return b.Do(stuck).Body == "b" })
	b.Await(lb.Serving, "shop/b")
}
