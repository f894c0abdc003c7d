package lb_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func TestADrainWaitsForARequestOnAnOldWorker(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	answer := b.HoldRequest(a)
	b.Send(testbed.Add(other))
	b.ForceReload("b")

	result := b.BeginDrain("a", lb.DrainOptions{})
	assert.Equal(t, lb.Draining, b.Endpoint("shop/a").State)
	assert.Equal(t, []string{"b"}, b.Answering())
	assert.Empty(t, result)

	a.Release()
	assert.Equal(t, "a", <-answer)
	assert.Equal(t, drain.Result{Outcome: drain.Finished}, <-result)
	assert.Equal(t, lb.Drained, b.Endpoint("shop/a").State)
}

func TestADrainWaitsNeitherForOthersTunnelsNorForIdleClients(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(other))
	tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.Send(testbed.Add(a))
	clients := make([]traffic.Conn, 10)
	for i := range clients {
		clients[i].Address = b.Address
		defer clients[i].Close()
		_, err := clients[i].Do(traffic.Request{})
		require.NoError(t, err)
	}
	unused := testbed.Dial(t, b.Address)
	b.ForceReload("b") // all of them are now on an old worker, which has "a" enabled

	result, err := b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{Timeout: 10 * time.Second})
	require.NoError(t, err)
	assert.Equal(t, drain.Result{Outcome: drain.Finished}, result)
	require.Equal(t, 1, b.Status().HAProxy.OldWorkers)

	served := a.Served.Load()
	for i := range clients {
		response, err := clients[i].Do(traffic.Request{Path: "/dump", Body: "order"})
		require.NoError(t, err)
		assert.Equal(t, 1, strings.Count(response.Body, "X-Forwarded-For: 127."), "the client's address, once: %s", response.Body)
	}
	late := testbed.Upgrade(t, unused, "shop")
	assert.Equal(t, "b", late.App)
	assert.True(t, late.Alive(), "a WebSocket works through the hand-off")
	assert.Equal(t, served, a.Served.Load(), "the old worker handed every request on")
	assert.True(t, tunnel.Alive())
}

func TestAReloadInMidDrainDoesNotBringTheEndpointBack(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	b.HoldRequest(a)
	b.Send(testbed.Add(other))
	result := b.BeginDrain("a", lb.DrainOptions{})

	b.ForceReload("b")
	assert.Equal(t, []string{"b"}, b.Answering())
	assert.Empty(t, result)

	a.Release()
	assert.Equal(t, drain.Finished, (<-result).Outcome)
	b.ForceReload("b")
	assert.Equal(t, []string{"b"}, b.Answering())
}

func TestADrainInMidReloadIsNotLost(t *testing.T) {
	t.Parallel()
	for step, test := range map[string]string{"check": `[ "$1" = -c ]`, "exec": `[ "$1" != -c ]`} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			gate := filepath.Join(testbed.Dir(t), "gate")
			binary := testbed.WrapHAProxy(t, fmt.Sprintf(`if %s; then while [ -e %[2]s ]; do : >%[2]s.reached; sleep .01; done; fi`, test, gate))
			b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a, other)}, HAProxy: lb.HAProxy{Binary: binary}})
			worker := b.Worker()

			testbed.Write(t, gate, "")
			_, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Unusual("blog")}})
			require.NoError(t, err)
			testbed.Eventually(t, "the reload is under way", func() bool { _, err := os.Stat(gate + ".reached"); return err == nil })
			revision, err := b.ApplyContext(t.Context(), testbed.Event(lb.Drain, "a"))
			require.NoError(t, os.Remove(gate))

			b.Live(revision, err)
			testbed.Eventually(t, "the reload is over", func() bool { return b.Worker() != worker })
			assert.Equal(t, []string{"b"}, b.Answering())
			b.Await(lb.Drained, "shop/a")
		})
	}
}

func TestAnOldDrainsDeadlineDoesNothingToTheRestartedEndpoint(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	answer := b.HoldRequest(a)
	b.Send(testbed.Add(other))
	result := b.BeginDrain("a", lb.DrainOptions{Cut: true})

	const timeout = 300 * time.Millisecond
	b.Send(lb.Event{Type: lb.Drain, Service: "shop", ID: "a", Timeout: timeout}, testbed.Event(lb.Start, "a"))
	deadline := time.Now().Add(timeout)
	assert.Equal(t, drain.Superseded, (<-result).Outcome)

	testbed.Eventually(t, "the old deadline has passed", func() bool { return time.Now().After(deadline) })
	b.Settle()
	b.AwaitAudit()
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	a.Release()
	assert.Equal(t, "a", <-answer, "and its request was not cut")
}

func TestAtTheDeadlineOpenWorkIsCountedAndCutOnlyIfAsked(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Serve(t, testbed.Shop(a))
	onOld := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.ForceReload("a")
	onCurrent := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.Send(testbed.Add(other))

	result, err := b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	assert.Equal(t, drain.Result{Outcome: drain.TimedOut, Open: 2}, result)
	assert.True(t, onOld.Alive() && onCurrent.Alive())
	bystander := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")

	result, err = b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{Timeout: 50 * time.Millisecond, Cut: true})
	require.NoError(t, err)
	assert.Equal(t, drain.Result{Outcome: drain.TimedOut, Open: 2}, result)
	assert.False(t, onOld.Alive())
	assert.False(t, onCurrent.Alive())
	assert.True(t, bystander.Alive())
}

func TestADrainingEndpointKeepsItsStickyClientsForAWhile(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.Sticky.Cookie = "shop"
	b := testbed.Serve(t, service)
	cookie, _, _ := strings.Cut(b.Do(traffic.Request{}).Header.Get("Set-Cookie"), ";")
	sticky := traffic.Request{Header: []string{"Cookie: " + cookie}}
	b.HoldRequest(a)
	b.Send(testbed.Add(other))

	result := b.BeginDrain("a", lb.DrainOptions{})
	assert.Equal(t, "a", b.Do(sticky).Body)
	assert.Equal(t, []string{"b"}, b.Answering())

	b.Send(lb.Event{Type: lb.Drain, Service: "shop", ID: "a", Timeout: time.Millisecond})
	assert.Equal(t, drain.TimedOut, (<-result).Outcome)
	assert.Equal(t, "b", b.Do(sticky).Body)
}

func TestADrainCountsTCPConnections(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.Routes = []lb.Route{{Listener: "raw"}}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Listeners: []lb.Listener{{Name: "raw", Bind: testbed.Address(), Protocol: lb.TCP}}})
	client := traffic.Conn{Address: b.Address}
	defer client.Close()
	response, err := client.Do(traffic.Request{Path: "/dump"})
	require.NoError(t, err)
	assert.NotContains(t, response.Body, "X-Forwarded-For", "bytes pass untouched")
	b.Send(testbed.Add(other))
	b.ForceReload("b")

	result := b.BeginDrain("a", lb.DrainOptions{})
	assert.Equal(t, []string{"b"}, b.Answering())
	client.Close()
	assert.Equal(t, drain.Finished, (<-result).Outcome)
}

func TestAHoldOutlastsReaddsAndRejoinAfter(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(other)
	service.RejoinAfter = time.Millisecond
	b := testbed.Serve(t, service)
	b.Send(testbed.Add(a))
	result, err := b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{Hold: true, Caller: "ada"})
	require.NoError(t, err)
	assert.Equal(t, drain.Finished, result.Outcome)

	b.ForceReload("a")
	b.Send(testbed.Event(lb.Remove, "a"))
	b.AwaitAudit() // and the removed endpoint has been forgotten
	b.Send(testbed.Add(a))
	assert.Equal(t, []string{"b"}, b.Answering())
	assert.Equal(t, lb.Held, b.Endpoint("shop/a").State)
	assert.Contains(t, b.Endpoint("shop/a").Reason, "held by ada since")

	b.Send(testbed.Event(lb.Release, "a"))
	assert.Equal(t, []string{"a", "b"}, b.Answering())
}

func TestABusyStickyEndpointCanBeDrainedAndKilled(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.CheckedShop(a)
	service.Sticky.Cookie = "shop"
	service.Retries = new(int)
	b := testbed.Serve(t, service)
	b.Await(lb.Serving, "shop/a")
	cookie, _, _ := strings.Cut(b.Do(traffic.Request{}).Header.Get("Set-Cookie"), ";")
	b.Send(testbed.Add(other))
	b.Await(lb.Serving, "shop/b")
	stop := b.KeepBusy(18, traffic.Request{Path: "/work", Body: "order", Header: []string{"Cookie: " + cookie}})
	testbed.Eventually(t, "it is never idle", func() bool { return a.Peak.Load() == 18 })

	result, err := b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{Timeout: 4 * time.Second, Cut: true})
	require.NoError(t, err)
	assert.Equal(t, drain.Result{Outcome: drain.Finished}, result)
	a.Kill()
	stop()
}

func TestEndpointsNamedAsHAProxysOwnRowsAreDrained(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"BACKEND", "FRONTEND"} {
		app := testbed.StartApp(t, id)
		b := testbed.Serve(t, testbed.Shop(app))
		answer := b.HoldRequest(app)
		b.Send(testbed.Add(testbed.StartApp(t, "b")))
		result := b.BeginDrain(id, lb.DrainOptions{})
		assert.Equal(t, 1, b.Endpoint("shop/"+id).InFlight)
		app.Release()
		assert.Equal(t, id, <-answer)
		assert.Equal(t, drain.Finished, (<-result).Outcome)
	}
}
