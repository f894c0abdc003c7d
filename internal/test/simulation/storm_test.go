package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A storm is a way to keep HAProxy reloading, beside a service that nothing touches.
type storm struct {
	cause string
	// gap is the pause between reloads, or 0 for none at all.
	gap time.Duration
}

// blow reloads until the function that it returns is called.
func (s storm) blow(m *machine) (stop func()) {
	ctx, cancel := context.WithCancel(m.life.ctx)
	var group sync.WaitGroup
	group.Go(func() {
		for i := 0; s.gap > 0 && wake.Pause(ctx, s.gap); i++ {
			switch id := fmt.Sprint("e", i); s.cause {
			case "forced":
				add := lb.Event{Type: lb.Add, Service: "other", ID: id, Address: "127.0.0.2:1"}
				_, _ = m.c.ApplyContext(m.t.Context(), add, lb.Event{Type: lb.Stop, Service: "other", ID: id}, add, lb.Event{Type: lb.Remove, Service: "other", ID: id})
			case "an unusual service":
				_, _ = m.c.Owner("team").ReplaceContext(m.t.Context(), lb.Snapshot{Services: []lb.Service{{Name: id, Snippet: "description unusual"}}})
			default:
				_, _ = m.haproxy.Exchange(ctx, haproxy.Master, "reload")
			}
		}
	})
	return func() {
		cancel()
		group.Wait()
	}
}

func stormMachine(t *testing.T, shop lb.Service, seed int) *machine {
	m := newMachine(t, lb.Config{
		StateDir: "/sim", Listeners: []lb.Listener{{Name: "web", Bind: "127.0.0.1:80"}}, ReloadInterval: 100 * time.Millisecond,
		Services: []lb.Service{shop, {Name: "other", Health: lb.Health{Type: lb.HealthNone}, RejoinAfter: time.Second}},
	}, seed)
	require.NoError(t, m.c.Wait(t.Context(), 0))
	return m
}

var stormed = netip.MustParseAddrPort("127.0.0.1:9001")

// verdictTimes returns how long an endpoint takes to come in, and then to go out.
func verdictTimes(t *testing.T, s storm, health lb.Health, passTime, failTime time.Duration, seed int) (times [2]time.Duration) {
	m := stormMachine(t, lb.Service{Name: "shop", Health: health, Endpoints: []lb.Endpoint{{ID: "a", Address: stormed.String()}}}, seed)
	defer m.shutDown()
	defer s.blow(m)()
	for i, took := range []time.Duration{passTime, failTime} {
		time.Sleep(2*time.Second + time.Duration(seed%7)*health.Interval/7)
		up := i == 0
		began := time.Now()
		require.Equal(t, !up, len(m.haproxy.Serving("shop")) > 0, "a verdict was undone")
		m.setListening(stormed, up)
		m.setCheckTime(stormed, took)
		for up != (len(m.haproxy.Serving("shop")) > 0) {
			require.Less(t, time.Since(began), time.Minute, "no verdict came")
			time.Sleep(10 * time.Millisecond)
		}
		times[i] = time.Since(began)
	}
	if s.cause != "someone else's" && failTime == 0 {
		assert.Zero(t, m.haproxy.Faults().Revivals, "a verdict was undone")
	}
	return times
}

// TestSimulationOfReloadStorms holds that a service cannot tell reloads from none.
func TestSimulationOfReloadStorms(t *testing.T) {
	t.Parallel()
	seeds := 45
	if testing.Short() {
		seeds = 9
	}
	if os.Getenv("LBCTL_SOAK") != "" {
		seeds = 600
	}
	for seed := 0; seed < seeds && !t.Failed(); seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 1)) //nolint:gosec // not negative
		pick := func(choices ...time.Duration) time.Duration {
			return choices[random.IntN(len(choices))] * time.Millisecond
		}
		s := storm{cause: []string{"forced", "an unusual service", "someone else's"}[seed%3], gap: pick(600, 1000, 1700, 3100)}
		health := lb.Health{Interval: 2 * time.Second, Rise: 1 + random.IntN(5), Fall: 1 + random.IntN(4)}
		passTime, failTime := pick(0, 0, 1500), pick(0, 0, 2000)
		story := fmt.Sprintf("seed %d: %+v, rise %d, fall %d, passes take %s and failures %s", seed, s, health.Rise, health.Fall, passTime, failTime)

		synctest.Test(t, func(t *testing.T) {
			times := verdictTimes(t, s, health, passTime, failTime, seed)
			// With no reloads, the first check begins at once or up to an interval later.
			for i, checks := range []struct {
				n    int
				took time.Duration
			}{{health.Rise, passTime}, {health.Fall, failTime}} {
				earliest := time.Duration(checks.n)*(health.Interval+checks.took) - health.Interval
				latest := earliest + health.Interval
				assert.GreaterOrEqual(t, times[i], earliest-health.Interval, "the verdict came early: %s", story)
				assert.LessOrEqual(t, times[i], latest+health.Interval, "the verdict came late: %s", story)
			}
		})
		if s.cause != "someone else's" {
			synctest.Test(t, func(t *testing.T) { requireMaxConn(t, s, 2+random.IntN(4), seed) })
		}
	}
}

// requireMaxConn keeps an endpoint full of requests that take up to 0.6s.
func requireMaxConn(t *testing.T, s storm, limit, seed int) {
	m := stormMachine(t, lb.Service{Name: "shop", MaxConn: limit, Health: lb.Health{Type: lb.HealthNone}, Endpoints: []lb.Endpoint{{ID: "a", Address: stormed.String()}}}, seed)
	defer m.shutDown()
	defer s.blow(m)()
	random := rand.New(rand.NewPCG(uint64(seed), 2)) //nolint:gosec // not negative
	var seen []int
	keepFull := func(d time.Duration) {
		const step = 20 * time.Millisecond
		for range d / step {
			for range limit + 1 {
				time.AfterFunc(time.Duration(1+random.IntN(600))*time.Millisecond, m.haproxy.Admit("shop"))
			}
			seen = append(seen, m.haproxy.InFlight("shop", "a"))
			time.Sleep(step)
		}
	}
	keepFull(8 * time.Second)
	loads := m.haproxy.Counts().Loads
	if loads <= 2 { // the reloads are waiting for a free place: see what they do when they can wait no longer
		keepFull(20 * time.Second)
	}
	require.Equal(t, limit, slices.Max(seen), "maxconn, in seed %d: %+v", seed, s)
	require.Greater(t, loads, 2, "too few reloads came, in seed %d: %+v", seed, s)
	time.Sleep(time.Second)
}

func TestAForcedReloadComesInTimeWhateverTheChecksDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health := lb.Health{Fall: 1, Timeout: time.Hour}
		m := stormMachine(t, lb.Service{Name: "shop", Health: health, Endpoints: []lb.Endpoint{{ID: "a", Address: stormed.String()}}}, 0)
		defer m.shutDown()
		m.setListening(stormed, true)
		time.Sleep(3 * time.Second)
		m.setCheckTime(stormed, time.Hour) // so one that could take it out is always under way
		waitForReload := func(id string) time.Duration {
			began := time.Now()
			loads := m.haproxy.Counts().Loads
			add := lb.Event{Type: lb.Add, Service: "other", ID: id, Address: "127.0.0.2:1"}
			_, err := m.c.ApplyContext(t.Context(), add, lb.Event{Type: lb.Stop, Service: "other", ID: id}, add)
			require.NoError(t, err)
			for m.haproxy.Counts().Loads == loads {
				time.Sleep(time.Millisecond)
			}
			return time.Since(began)
		}
		time.Sleep(3 * time.Second)
		assert.Less(t, waitForReload("first"), 100*time.Millisecond)
		assert.InDelta(t, 10, waitForReload("second").Seconds(), 0.3)
		time.Sleep(10 * time.Second)
		assert.Less(t, waitForReload("third"), 100*time.Millisecond)
	})
}
