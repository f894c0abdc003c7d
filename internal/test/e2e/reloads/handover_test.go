package reloads_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/daemon/demo/traffic"
	"github.com/lbctl/lbctl/internal/test/testbed"
	"github.com/lbctl/lbctl/lb"
)

func forEachCause(t *testing.T, test func(t *testing.T, reload func(*testbed.Balancer))) {
	t.Parallel()
	for name, reload := range testbed.ReloadCauses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, reload)
		})
	}
}

// reloadUntil reloads as fast as it can until the endpoints are in a state.
func reloadUntil(b *testbed.Balancer, reload func(*testbed.Balancer), state lb.State, name string) {
	b.T.Helper()
	testbed.Eventually(b.T, name+" is "+string(state), func() bool {
		reload(b)
		return b.Endpoint(name).State == state
	})
}

func TestSlowAndHungChecksReachTheirVerdictsThroughReloads(t *testing.T) {
	forEachCause(t, func(t *testing.T, reload func(*testbed.Balancer)) {
		a, slow := testbed.StartApp(t, "a"), testbed.StartApp(t, "slow")
		service := testbed.CheckedShop(a)
		service.Health.Interval = time.Second
		service.Health.Timeout = 2500 * time.Millisecond
		b := testbed.Serve(t, service)
		b.Await(lb.Serving, "shop/a")

		slow.CheckTime.Store(int64(1500 * time.Millisecond))
		b.Send(testbed.Add(slow))
		reloadUntil(b, reload, lb.Serving, "shop/slow")
		a.CheckTime.Store(int64(time.Hour))
		reloadUntil(b, reload, lb.Down, "shop/a")
		assert.Equal(t, []string{"slow"}, b.Answering())
	})
}

func TestRiseAndFallAreCountedAcrossReloads(t *testing.T) {
	forEachCause(t, func(t *testing.T, reload func(*testbed.Balancer)) {
		a := testbed.StartApp(t, "a")
		service := testbed.CheckedShop(a)
		service.Health.Interval = 700 * time.Millisecond
		service.Health.Rise = 5
		service.Health.Fall = 4
		b := testbed.Serve(t, service)
		reloadUntil(b, reload, lb.Serving, "shop/a")
		assert.GreaterOrEqual(t, a.Checks.Load(), int64(5))

		a.Sick.Store(true)
		passed := a.Checks.Load()
		reloadUntil(b, reload, lb.Down, "shop/a")
		assert.GreaterOrEqual(t, a.Checks.Load()-passed, int64(3), "one more may have been under way")
	})
}

func TestMissedChecksJustAfterReloadsTakeNoEndpointOut(t *testing.T) {
	forEachCause(t, func(t *testing.T, reload func(*testbed.Balancer)) {
		a := testbed.StartApp(t, "a")
		service := testbed.CheckedShop(a)
		service.Health.Interval = time.Hour
		service.Health.Fall = 3
		b := testbed.Serve(t, service)
		b.Await(lb.Serving, "shop/a")
		testbed.Eventually(t, "the files have it up", func() bool { return strings.Contains(b.File("servers.state"), " 2 0 100 ") })

		a.Sick.Store(true)
		// With no reloads, these would not even have been made. A forced one waits while a check has been missed.
		for _, reload := range []func(*testbed.Balancer){reload, testbed.ReloadCauses["an unusual service"], testbed.ReloadCauses["someone else's"], testbed.ReloadCauses["an unusual service"]} {
			checks := a.Checks.Load()
			reload(b)
			testbed.Eventually(t, "the new worker has checked it", func() bool {
				return a.Checks.Load() > checks && strings.Contains(b.Ask("show stat shop 4 -1"), "UP 2/3")
			})
			assert.Equal(t, []string{"a"}, b.Answering())
		}
		assert.Empty(t, b.Records(lb.KindDown))
	})
}

func TestAReloadsExtraCheckDoesNotCompleteAFall(t *testing.T) {
	t.Parallel()
	a := testbed.StartScripted(t, "a")
	service := testbed.CheckedShop(a)
	service.Health.Interval = time.Hour
	b := testbed.Serve(t, service)
	for _, pass := range []bool{true, false, false, false} { // each worker makes one check
		a.NextCheck()(pass)
		testbed.Eventually(t, "HAProxy has the result", func() bool { return strings.Contains(b.Ask("show stat shop 4 -1"), ",L7") })
		b.Await(lb.Serving, "shop/a")
		b.AwaitAudit()
		assert.Equal(t, []string{"a"}, b.Answering())
		testbed.ReloadCauses["an unusual service"](b)
	}
}

func TestNoEndpointGetsARequestAfterHAProxyHasLoggedItDown(t *testing.T) {
	t.Parallel()
	apps := testbed.SomeApps(t, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "last")
	slowLoad := filepath.Join(testbed.Dir(t), "slow.lua")
	testbed.Write(t, slowLoad, `os.execute("sleep .2")`)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.CheckedShop(apps...)}, Snippets: lb.Snippets{Global: "lua-load " + slowLoad}})
	require.NoError(t, b.WaitServing(testbed.Context(t), lb.Selector{Service: "shop"}))
	earlier := len(b.File("haproxy.log"))

	for i, app := range apps[:len(apps)-1] {
		revision, err := b.Owner("team").ReplaceContext(t.Context(), lb.Snapshot{Services: []lb.Service{testbed.Unusual(app.Name)}})
		require.NoError(t, err)
		loaded := make(chan error, 1)
		go func() { loaded <- b.Wait(testbed.Context(t), revision) }()
		asked := 0
		testbed.Eventually(t, "it is down, and the reload is over", func() bool {
			asked++
			if asked == 1+6*i { // a little later in each reload
				app.Sick.Store(true)
			}
			log := b.File("haproxy.log")[earlier:]
			require.NotContains(t, log, "Server shop/"+b.Who("", "/")+" is DOWN")
			return len(loaded) > 0 && b.Endpoint("shop/"+app.Name).State == lb.Down
		})
		require.NoError(t, <-loaded)
	}
}

// weightOf returns the weight with which the current worker balances, slow start included.
func weightOf(b *testbed.Balancer, id string) int {
	_, row, _ := strings.Cut(b.Ask("show stat shop 4 -1"), "\nshop,"+id+",")
	weight, err := strconv.Atoi(strings.Split(row, ",")[16])
	require.NoError(b.T, err)
	return weight
}

func TestASlowStartGoesOnThroughReloadsAndRestarts(t *testing.T) {
	t.Parallel()
	for name, service := range map[string]func(...*testbed.App) lb.Service{"checked": testbed.CheckedShop, "unchecked": testbed.Shop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			shop := service(a, other)
			b := testbed.Run(t, lb.Config{Services: []lb.Service{shop}, HAProxy: lb.HAProxy{KeepRunning: true}})
			b.Await(lb.Serving, "shop/a", "shop/b")
			setSlowStart := func(d time.Duration) {
				b.Config.Services[0].SlowStart = d
				b.Live(b.ConfigureContext(t.Context(), b.Config))
			}
			setSlowStart(time.Hour)
			requireRamping := func(when string) {
				b.Await(lb.Serving, "shop/a")
				b.AwaitAudit()
				testbed.Eventually(t, "it has its weight "+when, func() bool { return weightOf(b, "a") < 10 })
				assert.InDelta(t, 7, b.Spread("", 100)["a"], 6, when)
			}

			b.ForceReload("a")
			requireRamping("after its own reload")
			for cause, reload := range testbed.ReloadCauses {
				reload(b)
				requireRamping("after a reload: " + cause)
			}
			b.Stop()
			b = testbed.Run(t, b.Config)
			requireRamping("after a restart of lbctl")

			setSlowStart(5 * time.Second)
			b.ForceReload("a")
			weights := map[int]bool{}
			testbed.Eventually(t, "it has its whole weight", func() bool { weights[weightOf(b, "a")] = true; return weights[100] })
			assert.Greater(t, len(weights), 3, "it rose by steps")
		})
	}
}

func TestMaxConnHoldsOverAllWorkers(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"forced", "an unusual service"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			service := testbed.CheckedShop(a, other)
			service.MaxConn = 2
			service.Timeouts.Queue = testbed.Patience
			b := testbed.Serve(t, service)
			b.Await(lb.Serving, "shop/a", "shop/b")
			stop := b.KeepBusy(16, traffic.Request{Path: "/work"})
			for round := range 8 {
				if round == 0 || cause != "forced" { // only a forced one waits long for the old workers
					testbed.Eventually(t, "the current worker has all the places, and a queue", func() bool {
						return limitOf(b, "a") == "2" && limitOf(b, "b") == "2" && !strings.Contains(b.Ask("show stat shop 2 -1"), "BACKEND,0,")
					})
				}
				testbed.ReloadCauses[cause](b)
			}
			testbed.Eventually(t, "the whole limit is back", func() bool { return limitOf(b, "a") == "2" && limitOf(b, "b") == "2" })
			stop()
			assert.Equal(t, []int64{2, 2}, []int64{a.Peak.Load(), other.Peak.Load()})
			assert.Empty(t, b.Records(lb.KindRepaired))
		})
	}
}

func TestAnEndpointThatComesBackTakesFromAQueueThatNeverEmpties(t *testing.T) {
	t.Parallel()
	for out, back := range map[lb.EventType]lb.EventType{lb.Hold: lb.Release, lb.Drain: lb.Start} {
		t.Run(string(out), func(t *testing.T) {
			t.Parallel()
			a, other := testbed.TwoApps(t)
			service := testbed.Shop(other)
			service.MaxConn = 2
			service.Timeouts.Queue = testbed.Patience
			service.DrainTimeout = time.Hour
			b := testbed.Run(t, lb.Config{Readd: lb.ReaddRuntime, Services: []lb.Service{service}})
			b.HoldRequest(other) // so that its drain does not end

			b.Send(testbed.Add(a), testbed.Event(out, "b"))
			defer b.KeepBusy(16, traffic.Request{Path: "/work"})()
			testbed.Eventually(t, "they queue", func() bool { return a.Served.Load() > 3 })
			b.Send(testbed.Event(back, "b"))
			testbed.Eventually(t, "it gets requests", func() bool { return other.Served.Load() > 3 })
		})
	}
}

func TestAReloadStrandsNoRequestBehindALongOne(t *testing.T) {
	forEachCause(t, func(t *testing.T, reload func(*testbed.Balancer)) {
		a := testbed.StartApp(t, "a")
		service := testbed.Shop(a)
		service.MaxConn = 2
		b := testbed.Serve(t, service)
		b.HoldRequest(a)
		stop := b.KeepBusy(3, traffic.Request{Path: "/work"})
		testbed.Eventually(t, "they queue", func() bool { return a.Served.Load() > 5 })
		reload(b)
		stop()
	})
}

func TestAFullEndpointIsPassedOverAfterAReload(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.MaxConn = 1
	b := testbed.Serve(t, service)
	answer := b.HoldRequest(a)
	b.Send(testbed.Add(other))
	testbed.ReloadCauses["forced"](b)
	assert.Equal(t, []string{"b"}, b.Answering())
	why, err := b.Explain(t.Context(), "shop/a")
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(why), "fill its maxconn")

	a.Release()
	assert.Equal(t, "a", <-answer)
	b.AwaitAnswering("a", "b")
}

func limitOf(b *testbed.Balancer, id string) string {
	_, row, _ := strings.Cut(b.Ask("show stat shop 4 -1"), "\nshop,"+id+",")
	return strings.Split(row, ",")[4]
}

// This is the limit that docs/guarantees.md gives, and why HAProxy allows no better.
func TestAnEndpointThatStaysFullGetsOneMoreRequestFromANewWorker(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	service := testbed.Shop(a)
	service.MaxConn = 3
	service.Timeouts.Queue = 200 * time.Millisecond
	b := testbed.Run(t, lb.Config{Services: []lb.Service{service}, HAProxy: lb.HAProxy{KeepRunning: true}})
	fill := func(n int64) {
		for a.Holding.Load() < n {
			held := a.Holding.Load()
			go b.Who("", "/hold")
			testbed.Eventually(t, "it has arrived", func() bool { return a.Holding.Load() > held })
		}
		assert.Equal(t, "503", b.Who("", "/"), "there is no place for more than %d", n)
	}
	fill(3)
	testbed.ReloadCauses["an unusual service"](b)
	fill(4)

	b.Stop()
	b = testbed.Run(t, b.Config)
	b.AwaitAudit()
	fill(4)

	b.Stop()
	b.Ask("set maxconn server shop/a 0")
	assert.Equal(t, "a", b.Who("", "/"), "a limit of 0 is none")
	b.Ask("set server shop/a weight 0")
	assert.Equal(t, "503", b.Who("", "/"))
	assert.Regexp(t, `\nshop,BACKEND,0,1,`, b.Ask("show stat shop 2 -1"), "and with weight 0 nothing more was queued")
}

func TestLeastConnCountsTheConnectionsOfOldWorkers(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	service := testbed.CheckedShop(a)
	service.Balance = lb.LeastConn
	b := testbed.Serve(t, service)
	b.Await(lb.Serving, "shop/a")
	var tunnels []*testbed.Tunnel
	counts := map[string]int{}
	open := func(n int) {
		for range n {
			tunnel := testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")
			tunnels = append(tunnels, tunnel)
			counts[tunnel.App]++
		}
	}
	open(40)
	b.Send(testbed.Add(other))
	b.ForceReload("b")
	b.Await(lb.Serving, "shop/b")
	testbed.Eventually(t, "the weights allow for them", func() bool { return weightOf(b, "a") == 1 })

	open(40)
	assert.InDelta(t, 40, counts["a"], 4)
	for _, tunnel := range tunnels[:40] {
		tunnel.Close()
	}
	testbed.Eventually(t, "the weights are back", func() bool { return weightOf(b, "a") == 100 && weightOf(b, "b") == 100 })
}

func TestIdleWorkersAreEndedFirstAndACutIsAProblem(t *testing.T) {
	t.Parallel()
	a, _ := testbed.TwoApps(t)
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.Shop(a)}, HAProxy: lb.HAProxy{MaxOldWorkers: 2}})
	reload := testbed.ReloadCauses["an unusual service"]
	tunnels := []*testbed.Tunnel{testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop")}
	for range 5 {
		reload(b)
		idle := traffic.Conn{Address: b.Address}
		defer idle.Close()
		_, err := idle.Do(traffic.Request{})
		require.NoError(t, err)
	}
	testbed.ReloadCauses["forced"](b) // it may end an idle one too, once it has waited long enough
	assert.True(t, tunnels[0].Alive())
	assert.Empty(t, b.Status().Problems)

	for range 2 {
		tunnels = append(tunnels, testbed.Upgrade(t, testbed.Dial(t, b.Address), "shop"))
		reload(b)
	}
	assert.Contains(t, b.AwaitProblem(lb.ProblemConnectionsCut).Message, "with 1 requests or tunnels in flight")
	assert.Equal(t, []bool{false, true, true}, []bool{tunnels[0].Alive(), tunnels[1].Alive(), tunnels[2].Alive()})
}

func TestAReloadThatIsOnlyForcedIsNotChecked(t *testing.T) {
	t.Parallel()
	a, other := testbed.TwoApps(t)
	checked := filepath.Join(testbed.Dir(t), "checked")
	binary := testbed.WrapHAProxy(t, fmt.Sprintf(`[ "$1" != -c ] || : >%s`, checked))
	b := testbed.Run(t, lb.Config{Services: []lb.Service{testbed.CheckedShop(a, other)}, HAProxy: lb.HAProxy{Binary: binary}})
	b.ForceReload("a")
	assert.NoFileExists(t, checked)
	testbed.ReloadCauses["an unusual service"](b)
	assert.FileExists(t, checked)
}

func TestTheHandOffWorksForWorkersThatASnippetConfines(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		testbed.Missing(t, "this needs root")
	}
	for _, snippet := range []string{"user nobody", "uid 65534 # nobody\ngid 65534", "chroot JAIL", "chroot 'JAIL'\nuser nobody", "chroot /\nuser nobody"} {
		for _, mode := range []os.FileMode{0o700, 0o751} {
			t.Run(fmt.Sprint(snippet, " ", mode), func(t *testing.T) {
				t.Parallel()
				a, other := testbed.TwoApps(t)
				jail, state := testbed.Dir(t), testbed.Dir(t)
				require.NoError(t, os.Chmod(jail, 0o755))
				require.NoError(t, os.Chmod(state, mode))
				b := testbed.Run(t, lb.Config{StateDir: state, Services: []lb.Service{testbed.Shop(a, other)}})
				early := traffic.Conn{Address: b.Address}
				defer early.Close()
				_, err := early.Do(traffic.Request{})
				require.NoError(t, err)

				b.Config.Snippets.Global = strings.ReplaceAll(snippet, "JAIL", jail)
				b.Live(b.ConfigureContext(t.Context(), b.Config))
				for _, socket := range regexp.MustCompile(`/run/lbctl-\w+\.sock`).FindAllString(b.File("haproxy.cfg"), 1) {
					t.Cleanup(func() { assert.NoError(t, os.Remove(socket)) })
				}
				response, err := early.Do(traffic.Request{})
				require.NoError(t, err)
				assert.Equal(t, http.StatusOK, response.Status, "a client from before the snippet")
				b.RequireHandOff()
			})
		}
	}
}
