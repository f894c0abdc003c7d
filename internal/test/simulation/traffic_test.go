package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb"
)

// A shop is a service under 200 requests a second and a storm of reloads. All its endpoints fail some share of them.
type shop struct {
	*machine
	size int
	// broken has the endpoints that fail every request, and harm counts those requests.
	broken sync.Map
	harm   atomic.Int64
}

func addressOf(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(9000+n)) //nolint:gosec // it is small
}

// inEachShop plays a scene for some seeds, each of which fixes the size, the check, the share of errors and the storm.
func inEachShop(t *testing.T, scene func(*shop)) {
	t.Parallel()
	for seed := range map[bool]int{true: 24, false: 96}[testing.Short()] {
		synctest.Test(t, func(t *testing.T) {
			health := []lb.Health{{}, {Type: lb.HealthNone}}[seed/2%2]
			s := &shop{machine: stormMachine(t, lb.Service{Name: "shop", Health: health}, seed), size: 2 + seed%5}
			defer func() {
				s.shutDown()
				if t.Failed() {
					t.Log("seed", seed, s.c.History())
				}
			}()
			for n := range s.size {
				s.add(n, "1")
			}
			defer s.load(rand.New(rand.NewPCG(uint64(seed), 1)), []float64{0, 0.02, 0.2}[seed%3])() //nolint:gosec // not negative
			defer storm{cause: "forced", gap: time.Duration(seed%2) * 700 * time.Millisecond}.blow(s.machine)()
			time.Sleep(7 * time.Second)
			scene(s)
		})
	}
}

func (s *shop) load(random *rand.Rand, errors float64) (stop func()) {
	fails := func(address netip.AddrPort) bool {
		if _, isBroken := s.broken.Load(address); isBroken {
			s.harm.Add(1)
			return true
		}
		return random.Float64() < errors
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	var client sync.WaitGroup
	client.Go(func() {
		for wake.Pause(ctx, 5*time.Millisecond) {
			s.haproxy.Request("shop", random.Float64(), fails)
		}
	})
	return func() {
		cancel()
		client.Wait()
	}
}

func (s *shop) send(kind lb.EventType, n int, run string) {
	ev := lb.Event{Type: kind, Service: "shop", ID: fmt.Sprint("e", n), Run: run}
	if kind == lb.Add {
		ev.Address = addressOf(n).String()
	}
	s.insist(func() (lb.Revision, error) { return s.c.ApplyContext(s.t.Context(), ev) })
}

func (s *shop) add(n int, run string) {
	s.setListening(addressOf(n), true)
	s.send(lb.Add, n, run)
}

func (s *shop) serves(n int) bool {
	return slices.Contains(s.haproxy.Serving("shop"), addressOf(n).String())
}

func (s *shop) within(limit time.Duration, what string, holds func() bool) {
	for began := time.Now(); !holds(); time.Sleep(50 * time.Millisecond) {
		require.Less(s.t, time.Since(began), limit, what)
	}
}

func (s *shop) throughout(span time.Duration, what string, holds func() bool) {
	for began := time.Now(); time.Since(began) < span; time.Sleep(50 * time.Millisecond) {
		require.True(s.t, holds(), what)
	}
}

func (s *shop) isWhole() bool { return len(s.haproxy.Serving("shop")) == s.size }

func TestSimulationOfAnOutlier(t *testing.T) {
	inEachShop(t, func(s *shop) {
		s.broken.Store(addressOf(0), true)
		s.within(5*time.Second, "it is ejected", func() bool { return !s.serves(0) })
		s.throughout(4*time.Second, "it stays out", func() bool { return !s.serves(0) })
		s.crashAfter(0)
		s.revive()
		s.throughout(4*time.Second, "it stays out after a crash", func() bool { return !s.serves(0) })
		s.within(4*time.Second, "it is tried again", s.isWhole)
		s.within(5*time.Second, "it is ejected again", func() bool { return !s.serves(0) })

		s.broken.Clear()
		s.add(0, "2")
		s.within(3*time.Second, "a restarted container is not skipped", s.isWhole)
		s.throughout(8*time.Second, "its earlier run does not count against it", s.isWhole)
	})
}

func TestSimulationOfFaultsThatSpread(t *testing.T) {
	inEachShop(t, func(s *shop) {
		for n := range s.size {
			s.broken.Store(addressOf(n), true)
		}
		s.throughout(8*time.Second, "a fault that all share ejects none", s.isWhole)
		s.broken.Delete(addressOf(0))
		s.throughout(15*time.Second, "half stay", func() bool { return s.serves(0) && 2*len(s.haproxy.Serving("shop")) >= s.size })
	})
}

func (s *shop) step(action replica.TrialAction, percent int) error {
	step := replica.TrialStep{Service: "shop", Deploy: "one", Action: action, Percent: percent, Watch: 10 * time.Second}
	return lb.StoreOf(s.c).Deploy(s.t.Context(), replica.Entry{Trial: &step})
}

func TestSimulationOfABadRelease(t *testing.T) {
	inEachShop(t, func(s *shop) {
		require.NoError(s.t, s.step(replica.BeginTrial, 0))
		s.broken.Store(addressOf(s.size), true)
		s.add(s.size, "1")
		time.Sleep(3 * time.Second)
		require.Zero(s.t, s.harm.Load(), "it had requests before its trial")

		require.ErrorAs(s.t, s.step(replica.ShareTrial, 10), new(replica.BadRelease))
		time.Sleep(100 * time.Millisecond)
		s.crashAfter(0)
		s.revive()
		time.Sleep(3 * time.Second)
		s.send(lb.Remove, s.size, "")
		require.NoError(s.t, s.step(replica.EndTrial, 0))
		require.LessOrEqual(s.t, s.harm.Load(), int64(50))
		s.throughout(3*time.Second, "the old release serves", s.isWhole)
	})
}

func TestSimulationOfADeployThatDies(t *testing.T) {
	inEachShop(t, func(s *shop) {
		require.NoError(s.t, s.step(replica.BeginTrial, 0))
		s.add(s.size, "1")
		s.size++
		s.throughout(replica.TrialLease-5*time.Second, "it waits for its share", func() bool { return !s.isWhole() })
		s.within(7*time.Second, "a trial that nobody renews runs out", s.isWhole)
	})
}
