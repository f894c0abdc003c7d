package routing_test

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// reasons returns the reasons of an owner's problems, by route or else by subject.
func reasons(sink lb.Sink) map[string]lb.Reason {
	found := map[string]lb.Reason{}
	for _, p := range sink.Rejected() {
		if p.Route != "" {
			found[p.Route] = p.Reason
		} else {
			found[p.Subject] = p.Reason
		}
	}
	return found
}

func occupy(t *testing.T, address string) net.Listener {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = taken.Close() })
	return taken
}

func TestASnapshotBringsTheOnlyListener(t *testing.T) {
	t.Parallel()
	b := testbed.Run(t, lb.Config{Listeners: []lb.Listener{}})
	own := lb.Listener{Name: "own", Bind: testbed.Address(), ServerHeader: "lbctl"}
	shop := testbed.Site(t, "shop", lb.Route{Listener: "own"})
	shop.Health = lb.Health{}
	snapshot := lb.Snapshot{Listeners: []lb.Listener{own}, Services: []lb.Service{shop}}
	b.Live(b.Owner("gateway").ReplaceContext(t.Context(), snapshot))
	b.Address = own.Bind
	b.AwaitAnswering("shop")
	assert.Equal(t, "lbctl", b.Request("x/").Header.Get("Server"))
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	assert.Equal(t, "shop", b.Who("", "/"), "it outlasts a new config")

	b.Stop()
	b = testbed.Run(t, b.Config)
	b.Address = own.Bind
	b.AwaitAnswering("shop")
	b.Live(b.Owner("gateway").ReplaceContext(t.Context(), snapshot))
	assert.Zero(t, b.Status().HAProxy.Reloads)

	b.Stop()
	taken := occupy(t, own.Bind)
	b = testbed.Run(t, b.Config) // it starts all the same
	_, err := b.Owner("gateway").ReplaceContext(t.Context(), snapshot)
	require.ErrorIs(t, err, lb.ErrRejected)
	assert.Equal(t, lb.ReasonPortUnavailable, reasons(b.Owner("gateway"))["listener own"])
	traffic.FreePort(taken)
	b.Live(b.Owner("gateway").ReplaceContext(t.Context(), snapshot))

	b.Live(b.Owner("gateway").ReplaceContext(t.Context(), lb.Snapshot{}))
	testbed.Eventually(t, "it is closed", func() bool {
		_, err := testbed.Call{Line: "x/"}.Try(&testbed.Balancer{Front: testbed.Front{T: t, Address: own.Bind}})
		return err != nil
	})
	assert.Empty(t, b.Status().Problems)
}

func TestABadListenerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	b := testbed.Serve(t, testbed.Site(t, "general", lb.Route{}))
	good := lb.Listener{Name: "good", Bind: testbed.Address()}
	revision, err := b.Owner("gateway").ReplaceContext(t.Context(), lb.Snapshot{
		Listeners: []lb.Listener{
			{Name: "taken", Bind: occupy(t, testbed.Address()).Addr().String()},
			{Name: "web", Bind: testbed.Address()},
			{Name: "twin", Bind: b.Address},
			{Name: "files", Bind: testbed.Address(), Protocol: lb.HTTPS, Certificates: []string{"/etc"}},
			good,
		},
		Services: []lb.Service{testbed.Site(t, "shop",
			lb.Route{ID: "served", Listener: "good", Host: "shop"},
			lb.Route{ID: "stranded", Listener: "taken"},
			lb.Route{ID: "bad", Listener: "good", Path: "no-slash"},
			lb.Route{ID: "late", Listener: "web"},
		)},
	})
	require.ErrorIs(t, err, lb.ErrRejected)
	b.Live(revision, nil)
	assert.Equal(t, map[string]lb.Reason{
		"listener taken": lb.ReasonPortUnavailable, "listener web": lb.ReasonConflict, "listener twin": lb.ReasonConflict,
		"listener files": lb.ReasonInvalid, "stranded": lb.ReasonNoListener, "bad": lb.ReasonInvalid, "late": lb.ReasonConflict,
	}, reasons(b.Owner("gateway")))
	assert.Equal(t, "general", b.Who("shop", "/"))
	front := testbed.Front{T: t, Address: good.Bind}
	assert.Equal(t, []string{"shop", "404"}, []string{front.Who("shop", "/"), front.Who("other", "/")}, "only routes that name it")
}

func TestTheOldestDatedRouteWinsInAnyOrderOfArrival(t *testing.T) {
	t.Parallel()
	dated := func(name string, day int, header string) lb.Service {
		created := time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
		return testbed.Site(t, name, lb.Route{Host: "plain", Created: created}, lb.Route{Headers: testbed.Pairs{header: "1"}, Created: created})
	}
	older, newer := dated("older", 1, "B"), dated("newer", 2, "A")
	for _, first := range []lb.Service{older, newer} {
		b := testbed.Run(t, lb.Config{})
		b.Put("sites", first)
		b.Put("sites", newer, older)
		assert.Equal(t, []string{"older", "older"}, []string{b.Reply("plain/"), b.Request("x/", "A: 1", "B: 1").Body})

		idle := older
		idle.Endpoints = nil
		b.Put("sites", newer, idle)
		assert.Equal(t, "503", b.Reply("plain/"), "it keeps the route while it has no endpoint")
	}
}
