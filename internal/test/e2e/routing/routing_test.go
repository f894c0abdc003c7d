package routing_test

import (
	"net"
	"path/filepath"
	"slices"
	"testing"

	"github.com/haproxytech/client-native/v5/runtime"
	"github.com/haproxytech/client-native/v5/runtime/options"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestTheMostSpecificRouteWins(t *testing.T) {
	t.Parallel()
	services := []lb.Service{
		testbed.Site(t, "any-docs", lb.Route{Path: "/docs"}),
		testbed.Site(t, "wild", lb.Route{Host: "*.example.com"}),
		testbed.Site(t, "host", lb.Route{Host: "Shop.Example.com."}),
		testbed.Site(t, "api", lb.Route{Host: "shop.example.com", Path: "/api/"}),
		testbed.Site(t, "api-v2", lb.Route{Host: "shop.example.com", Path: "/api/v2"}),
		testbed.Site(t, "exact", lb.Route{Host: "shop.example.com", Path: "/api", Match: lb.Exact}),
		testbed.Site(t, "odd", lb.Route{Host: "odd.test", Path: `/a;b\c'd"e$f%20<<`}),
		{Name: "empty", Routes: []lb.Route{{Host: "empty.test"}}},
	}
	check := func(b *testbed.Balancer) {
		for _, tc := range [][3]string{
			{"shop.example.com", "/", "host"},
			{"SHOP.example.COM.:8080", "/", "host"},
			{"shop.example.com", "/api", "exact"},
			{"shop.example.com", "/api?x=1", "exact"},
			{"shop.example.com", "/api/", "api"},
			{"shop.example.com", "/api/v1/x", "api"},
			{"shop.example.com", "/api/v2", "api-v2"},
			{"shop.example.com", "/api/v2x", "api"},
			{"shop.example.com", "/apix", "host"},
			{"shop.example.com", "/API", "host"},
			{"shop.example.com", "/docs", "host"},
			{"blog.example.com", "/api", "wild"},
			{"a.b.example.com", "/", "404"},
			{"example.com", "/", "404"},
			{"example.com", "/docs/x", "any-docs"},
			{"localhost", "/x.example.com/", "404"},
			{"[::1]:80", "/docs", "any-docs"},
			{"odd.test", `/a;b\c'd"e$f%20<</x`, "odd"},
			{"empty.test", "/", "503"},
		} {
			assert.Equal(t, tc[2], b.Who(tc[0], tc[1]), "%s%s", tc[0], tc[1])
		}
		assert.Contains(t, []string{"host", "400"}, b.Who("shop.example.com/api", "/x"), "a host is no way to pick a path's route")
	}
	check(testbed.Serve(t, services...))

	// The same routes, arriving one by one through the socket, least specific last.
	partial := make([]lb.Service, len(services))
	for i, s := range services {
		partial[i], partial[i].Routes = s, nil
	}
	b := testbed.Serve(t)
	b.Put("team", partial...)
	worker := b.Worker()
	for i, s := range slices.Backward(services) {
		partial[i] = s
		b.Put("team", partial...)
	}
	check(b)
	assert.Equal(t, worker, b.Worker())
}

func TestWeightsShareTheTraffic(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	heavy := testbed.Add(other)
	heavy.Weight = 200
	b.Send(heavy)
	assert.InDelta(t, 200, b.Spread("", 300)["b"], 3)

	// client-native's reader shares no code with ours.
	client, err := runtime.New(t.Context(), options.Socket(filepath.Join(b.Config.StateDir, "haproxy.sock")))
	require.NoError(t, err)
	server, err := client.GetServerState("shop", "b")
	require.NoError(t, err)
	assert.Equal(t, "ready", server.AdminState)
	assert.Contains(t, other.Address, server.Address+":")
}

func TestHostNamesAndIPv6WorkAsAddresses(t *testing.T) {
	t.Parallel()
	if listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "[::1]:0"); err != nil {
		testbed.Missing(t, "this machine has no IPv6 loopback")
	} else {
		require.NoError(t, listener.Close())
	}
	named := func(name string) *testbed.App {
		app := testbed.StartAppAt(t, name, "127.0.0.1:0")
		_, port, _ := net.SplitHostPort(app.Address)
		app.Address = "localhost:" + port
		return app
	}
	b := testbed.Serve(t, testbed.CheckedShop(named("a"), testbed.StartAppAt(t, "b", "[::1]:0")))
	b.Send(testbed.Add(named("c")), testbed.Add(testbed.StartAppAt(t, "d", "[::1]:0")))
	b.AwaitAnswering("a", "b", "c", "d")
	assert.Contains(t, b.Endpoint("shop/c").Address, "localhost:")

	b.Send(testbed.Add(testbed.StartAppAt(t, "c", "[::1]:0"))) // from one family to the other
	b.ForceReload("a")
	b.AwaitAnswering("a", "b", "c", "d")
}

func TestAServiceThatRunsTakesTheRouteFromItsOwnersThatDoesNot(t *testing.T) {
	t.Parallel()
	blue, green := testbed.TwoApps(t)
	service := func(name string, app *testbed.App, phase lb.Phase) lb.Service {
		e := app.Endpoint()
		e.Phase = phase
		return lb.Service{Name: name, Routes: []lb.Route{{}}, Endpoints: []lb.Endpoint{e}}
	}
	b := testbed.Run(t, lb.Config{HAProxy: lb.HAProxy{KeepRunning: true}})
	b.Put("docker", service("blue", blue, lb.PhaseRunning))
	b.Put("stranger", service("stranger", testbed.StartApp(t, "stranger"), lb.PhaseRunning))
	b.Put("docker", service("blue", blue, lb.PhaseStopped))
	assert.Equal(t, "503", b.Who("", "/"), "another owner does not get it")

	b.Put("docker", service("blue", blue, lb.PhaseStopped), service("green", green, lb.PhaseRunning))
	b.AwaitAnswering("b")
	assert.Empty(t, b.Owner("docker").Rejected())

	b.Put("docker", service("blue", blue, lb.PhaseRunning), service("green", green, lb.PhaseRunning))
	b.Settle()
	b.Stop()
	b = testbed.Run(t, b.Config)
	assert.Equal(t, []string{"b"}, b.Answering(), "it keeps it while it runs, through a reload and a restart")

	b.Live(b.Owner("docker").ReplaceEndpointsContext(t.Context(), "green", nil))
	b.AwaitAnswering("a")
}
