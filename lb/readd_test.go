package lb_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

// This is the failure that lbctl exists to end, with no controller in sight.
func TestWithoutAControllerARestartedEndpointIsSkipped(t *testing.T) {
	t.Parallel()
	a, b := testbed.TwoApps(t)
	dir := testbed.Dir(t)
	front := testbed.Front{T: t, Address: testbed.Address()}
	socket, config := filepath.Join(dir, "admin.sock"), filepath.Join(dir, "haproxy.cfg")
	testbed.Write(t, config, fmt.Sprintf(`global
  stats socket %s level admin
listen shop
  mode http
  bind %s
  timeout connect 1s
  timeout client 5s
  timeout server 5s
  server a %s check inter 50ms
  server b %s check inter 50ms
`, socket, front.Address, a.Address, b.Address))
	testbed.Launch(t, exec.CommandContext(t.Context(), testbed.HAProxy(t), "-db", "-f", config))
	front.AwaitAnswering("a", "b")

	drainAndRestart := func(app *testbed.App) {
		_, err := testbed.Ask(socket, "set server shop/"+app.Name+" weight 0")
		require.NoError(t, err)
		app.Restart() // at the same address, so a rendered file would be the same, and nothing reloads
		testbed.Eventually(t, "HAProxy calls it up", func() bool {
			stats, _ := testbed.Ask(socket, "show stat")
			_, row, _ := strings.Cut(stats, "shop,"+app.Name+",")
			return strings.Split(row, ",")[15] == "UP"
		})
	}
	drainAndRestart(a)
	assert.Equal(t, []string{"b"}, front.Answering())
	drainAndRestart(b)
	assert.Equal(t, []string{"503"}, front.Answering(), "both are up, and the service is unreachable")
}

func TestARestartedEndpointComesBackHoweverItIsReported(t *testing.T) {
	t.Parallel()
	drained := func(b *testbed.Balancer, a *testbed.App) {
		result, err := b.Drain(testbed.Context(b.T), testbed.InShop("a"), lb.DrainOptions{})
		require.NoError(b.T, err)
		require.Equal(b.T, drain.Finished, result.Outcome)
		a.Restart()
	}
	for name, restart := range map[string]func(*testbed.Balancer, *testbed.App){
		"drain, stop, start": func(b *testbed.Balancer, a *testbed.App) {
			drained(b, a)
			b.Send(testbed.Event(lb.Stop, "a"))
			assert.Equal(b.T, []string{"b"}, b.Answering())
			b.Send(testbed.Event(lb.Start, "a"))
		},
		"drain, add": func(b *testbed.Balancer, a *testbed.App) {
			drained(b, a)
			b.Send(testbed.Add(a))
		},
		"one batch that nets to nothing": func(b *testbed.Balancer, a *testbed.App) {
			a.Restart()
			b.Send(testbed.Event(lb.Drain, "a"), testbed.Event(lb.Stop, "a"), testbed.Event(lb.Start, "a"))
		},
		"remove, add": func(b *testbed.Balancer, a *testbed.App) {
			b.Send(testbed.Event(lb.Remove, "a"))
			a.Restart()
			b.Send(testbed.Add(a))
		},
		"remove and add in one batch": func(b *testbed.Balancer, a *testbed.App) {
			b.Send(testbed.Event(lb.Remove, "a"), testbed.Add(a))
		},
		"only a new run": func(b *testbed.Balancer, a *testbed.App) {
			a.Restart()
			again := testbed.Add(a)
			again.Run = "second"
			b.Send(again)
		},
		"not at all": drained,
	} {
		for _, health := range []lb.HealthType{lb.HealthNone, lb.HealthHTTP} {
			t.Run(name+"/check "+string(health), func(t *testing.T) {
				t.Parallel()
				a, other := testbed.TwoApps(t)
				service := testbed.Shop(other)
				service.Health = lb.Health{Type: health, Interval: time.Hour}
				if name == "not at all" {
					service.RejoinAfter = 200 * time.Millisecond
				}
				b := testbed.Serve(t, service)
				b.Send(testbed.Add(a))
				b.AwaitAnswering("a", "b")
				testbed.Eventually(t, "the file has it", func() bool { return strings.Contains(b.File("haproxy.cfg"), a.Address) })
				file := b.File("haproxy.cfg")
				worker := b.Worker()

				restart(b, a)

				testbed.Eventually(t, "a reload is forced", func() bool { return len(b.Records(lb.KindReloaded)) > 0 })
				b.Settle()
				b.AwaitAnswering("a", "b")
				assert.NotEqual(t, worker, b.Worker())
				assert.Equal(t, file, b.File("haproxy.cfg"), "the file is as it was")
				assert.Equal(t, uint64(2), b.Endpoint("shop/a").Generation)
				require.Len(t, b.Records(lb.KindReloaded), 1)
				assert.Equal(t, "shop/a was re-added", b.Records(lb.KindReloaded)[0].Message)
			})
		}
	}
}

func TestReaddsServeAtOnceAndShareOneReload(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a, other)}, ReloadInterval: time.Hour})
	b.Send(testbed.Event(lb.Stop, "a"), testbed.Event(lb.Start, "a")) // the first reload need not wait
	b.Settle()
	worker := b.Worker()

	for range 5 {
		for _, id := range []string{"a", "b"} {
			b.Send(testbed.Event(lb.Stop, id))
			assert.NotContains(t, b.Answering(), id)
			b.Send(testbed.Event(lb.Start, id))
			assert.Equal(t, []string{"a", "b"}, b.Answering())
		}
	}
	assert.Equal(t, worker, b.Worker(), "reloads are spaced")
	assert.Equal(t, "shop/a was re-added; shop/b was re-added", b.Status().HAProxy.PendingReload)

	b.Config.ReloadInterval = time.Millisecond
	b.Live(b.ConfigureContext(t.Context(), b.Config))
	b.Settle()
	assert.Len(t, b.Records(lb.KindReloaded), 2)
}

func TestReaddRuntimeSkipsTheReload(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a, other)
	service.Health = lb.Health{Path: "/healthz", Interval: time.Hour}
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, Readd: lb.ReaddRuntime})
	worker := b.Worker()

	_, err := b.Drain(testbed.Context(t), testbed.InShop("a"), lb.DrainOptions{})
	require.NoError(t, err)
	a.Restart()
	b.Send(testbed.Event(lb.Start, "a"))
	require.NoError(t, b.WaitServing(testbed.Context(t), testbed.InShop("a")))

	b.AwaitAnswering("a", "b")
	assert.Empty(t, b.Status().HAProxy.PendingReload)
	assert.Equal(t, worker, b.Worker())
}

func TestAForcedReloadCutsNobodyAtMaxOldWorkers(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a, other)}, HAProxy: lb.HAProxy{MaxOldWorkers: 1}})
	tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
	b.Send(testbed.Event(lb.Stop, "a"), testbed.Event(lb.Start, "a"))
	b.Settle()

	b.Send(testbed.Event(lb.Stop, "b"))
	b.Send(testbed.Event(lb.Start, "b"))
	b.AwaitAudit()
	assert.Equal(t, []string{"a", "b"}, b.Answering())
	assert.Equal(t, "shop/b was re-added", b.Status().HAProxy.PendingReload)
	assert.True(t, tunnel.Alive())

	tunnel.Close()
	b.Settle()
	assert.Len(t, b.Records(lb.KindReloaded), 2)
}

func TestARollingRestartLosesNoRequest(t *testing.T) {
	t.Parallel()
	names := []string{"a", "b", "c", "d"}
	service := testbed.Shop()
	service.Health = lb.Health{Path: "/healthz"}
	service.Retries = new(int) // none, so that HAProxy hides no failure either
	processes := map[string]*testbed.Process{}
	for _, name := range names {
		address := testbed.Address()
		processes[name] = testbed.SpawnApp(t, name, address)
		service.Endpoints = append(service.Endpoints, lb.Endpoint{ID: name, Address: address})
	}
	b := testbed.Serve(t, service)
	b.AwaitAnswering(names...)

	stop := b.Load()
	for range 6 {
		for _, e := range service.Endpoints {
			result, err := b.Drain(testbed.Context(t), testbed.InShop(e.ID), lb.DrainOptions{})
			require.NoError(t, err)
			require.Equal(t, drain.Finished, result.Outcome)
			processes[e.ID].Kill()
			processes[e.ID] = testbed.SpawnApp(t, e.ID, e.Address)
			b.Send(testbed.Event(lb.Start, e.ID))
			require.NoError(t, b.WaitServing(testbed.Context(t), testbed.InShop(e.ID)))
		}
		b.Settle() // re-adds share reloads, so only this gives each round one of its own
	}
	tally := stop()

	b.AwaitAnswering(names...)
	assert.GreaterOrEqual(t, b.Status().HAProxy.Reloads, 6)
	t.Logf("24 restarts, %d reloads, %d requests, none failed", b.Status().HAProxy.Reloads, tally.Sent)
}
