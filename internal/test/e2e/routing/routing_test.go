package routing_test

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/haproxytech/client-native/v5/runtime"
	"github.com/haproxytech/client-native/v5/runtime/options"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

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
