package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/internal/store"
	"github.com/lbctl/lbctl/lb"
)

// ports returns a snapshot with an endpoint of "shop" on each port.
func ports(list ...int) lb.Snapshot {
	shop := lb.Service{Name: "shop", Health: lb.Health{Type: lb.HealthNone}}
	for _, port := range list {
		shop.Endpoints = append(shop.Endpoints, lb.Endpoint{ID: fmt.Sprint("e", port), Address: fmt.Sprint("127.0.0.1:", port)})
	}
	return lb.Snapshot{Services: []lb.Service{shop}}
}

func simulate(t *testing.T, script func(m *machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, lb.Config{StateDir: "/sim", Listeners: []lb.Listener{{Name: "web", Bind: "80"}}, HAProxy: lb.HAProxy{KeepRunning: true}}, 0)
		defer m.shutDown()
		script(m)
	})
}

func TestASourcesRemovalsWaitOnlyAfterAnOutage(t *testing.T) {
	simulate(t, func(m *machine) {
		report := func(s lb.Snapshot) {
			m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), s) })
		}
		serving := func() string {
			return strings.ReplaceAll(strings.Join(m.haproxy.Serving("shop"), " "), "127.0.0.1:", "")
		}
		report(ports(1, 2, 3, 4))
		report(ports())
		assert.Empty(t, serving(), "an ordinary scale to zero")

		report(ports(1, 2, 3, 4))
		m.sink("platform").Fail(errors.New("connection refused"))
		time.Sleep(time.Hour)
		assert.Contains(t, m.c.Status().Problems, lb.Problem{Kind: lb.ProblemSourceFailing, Subject: "platform", Message: "connection refused"})
		report(lb.Snapshot{})
		report(ports(1, 5))
		assert.Equal(t, "1 2 3 4 5", serving(), "additions apply at once")
		assert.Empty(t, m.c.Status().Problems)
		report(ports(5))
		assert.Equal(t, "2 3 4 5", serving(), "what it has reported since, it may remove")
		time.Sleep(emptyGrace + time.Second)
		assert.Equal(t, "5", serving())

		report(ports(1, 2, 3, 4))
		m.crashAfter(0)
		m.revive()
		time.Sleep(time.Hour)
		assert.Equal(t, "1 2 3 4", serving(), "a source that has not synced removes nothing")
		assert.Zero(t, m.c.Status().Sources[0].LastSync)
		report(ports(1, 2, 3))
		assert.Equal(t, "1 2 3", serving(), "a little smaller is believed")

		_, err := m.c.Owner("platform").ReplaceContext(m.t.Context(), lb.Snapshot{})
		require.ErrorIs(t, err, lb.ErrNotOwner)
		m.insist(func() (lb.Revision, error) { return m.c.ConfigureContext(m.t.Context(), m.config) })
		assert.Empty(t, m.c.Status().Services, "its rows go when it leaves the config")
	})
}

type brokenSource struct{ runs *atomic.Int32 }

func (brokenSource) Name() string { return "broken" }

func (s brokenSource) Run(context.Context, lb.Sink) error {
	s.runs.Add(1)
	return errors.New("no route to host")
}

func TestAFailingSourceIsRunAgainWithBackoff(t *testing.T) {
	simulate(t, func(m *machine) {
		source := brokenSource{new(atomic.Int32)}
		m.config.Sources = []lb.Source{source}
		m.insist(func() (lb.Revision, error) { return m.c.ConfigureContext(m.t.Context(), m.config) })
		time.Sleep(time.Minute)
		assert.InDelta(t, 17, source.runs.Load(), 3)
		assert.Equal(t, "no route to host", m.c.Status().Sources[0].Error)
	})
}

func TestTheConfigWinsAndThenTheEarlierOwnerAlsoAfterARestart(t *testing.T) {
	simulate(t, func(m *machine) {
		put := func(owner string, services ...lb.Service) {
			m.insist(func() (lb.Revision, error) {
				return m.c.Owner(owner).ReplaceContext(m.t.Context(), lb.Snapshot{Services: services, Caller: "ada"})
			})
		}
		put("bare", lb.Service{Name: "shop"})
		put("zeta", lb.Service{Name: "shop", Balance: lb.LeastConn}, lb.Service{Name: "z", Routes: []lb.Route{{Host: "a.test"}}})
		put("alpha", lb.Service{Name: "shop", DrainTimeout: time.Second}, lb.Service{Name: "a", Routes: []lb.Route{{Host: "A.test"}}})
		history := m.c.History()
		m.crashAfter(0)
		m.revive()
		assert.Equal(t, []lb.Problem{
			{Kind: lb.ProblemRejected, Subject: "a", Message: "its route A.test/ on web belongs to the service z, which claimed it first"},
			{Kind: lb.ProblemRejected, Subject: "shop", Message: "alpha defines it differently from zeta, whose definition is in force"},
		}, m.c.Status().Problems)
		assert.Equal(t, history[0].String()+history[0].Caller, m.c.History()[0].String()+m.c.History()[0].Caller)

		m.config.Services = []lb.Service{{Name: "shop", RejoinAfter: time.Second}}
		m.insist(func() (lb.Revision, error) { return m.c.ConfigureContext(m.t.Context(), m.config) })
		assert.Equal(t, store.ConfigOwner, m.c.Status().Services[1].Owner)
	})
}

func TestASourceNeedsLeaveToUseSnippets(t *testing.T) {
	simulate(t, func(m *machine) {
		snapshot := ports(1)
		snapshot.Services[0].Snippet = "http-request deny"
		_, err := m.sink("platform").ReplaceContext(m.t.Context(), snapshot)
		require.ErrorContains(t, err, "this source is not allowed snippets")

		m.config.SourceOptions = map[string]lb.SourceOptions{"platform": {AllowSnippets: true}}
		m.crashAfter(0)
		m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), snapshot) })
		assert.Len(t, m.haproxy.Serving("shop"), 1)
	})
}

func TestAnIncompleteReportSparesOnlyWhatTheSourceHasNotSeenSinceItStarted(t *testing.T) {
	simulate(t, func(m *machine) {
		report := func(s lb.Snapshot) {
			m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), s) })
		}
		partly := func(s lb.Snapshot) lb.Snapshot { s.Incomplete = errors.New("one file is broken"); return s }
		report(ports(1, 2, 3))
		m.crashAfter(0)
		report(partly(ports(1, 2)))
		report(partly(ports(1)))
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:3"}, m.haproxy.Serving("shop"))
		assert.Equal(t, []lb.Problem{{Kind: lb.ProblemSourceFailing, Subject: "platform", Message: "one file is broken"}}, m.c.Status().Problems)
		report(ports(1))
		assert.Equal(t, []string{"127.0.0.1:1"}, m.haproxy.Serving("shop"))
		assert.Empty(t, m.c.Status().Problems)
	})
}

func TestReadinessIsAReaddExceptTheFirst(t *testing.T) {
	simulate(t, func(m *machine) {
		m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), ports()) })
		for i, step := range []struct {
			phase      lb.Phase
			run        string
			state      lb.State
			generation uint64
		}{
			{lb.PhaseUnready, "a", lb.Starting, 1}, {lb.PhaseRunning, "a", lb.Serving, 1},
			{lb.PhaseUnready, "a", lb.Down, 1}, {lb.PhaseRunning, "a", lb.Serving, 2},
			{lb.PhaseUnready, "b", lb.Starting, 3}, {lb.PhaseRunning, "b", lb.Serving, 3},
			{lb.PhaseStopped, "b", lb.Stopped, 3}, {lb.PhaseUnready, "b", lb.Starting, 4}, {lb.PhaseRunning, "b", lb.Serving, 4},
		} {
			m.crashAfter(0) // what decides it is stored
			m.insist(func() (lb.Revision, error) {
				return m.sink("platform").ReplaceEndpointsContext(m.t.Context(), "shop", []lb.Endpoint{{ID: "e", Address: "127.0.0.1:1", Run: step.run, Phase: step.phase}})
			})
			e := m.c.Status().Services[0].Endpoints[0]
			assert.Equal(t, step.state, e.State, i)
			assert.Equal(t, step.generation, e.Generation, i)
			assert.Equal(t, step.state == lb.Serving, len(m.haproxy.Serving("shop")) == 1, i)
		}
	})
}

func TestALastingBadRouteKeepsOnlyWhatItReplaced(t *testing.T) {
	simulate(t, func(m *machine) {
		routes := func(hosts ...string) (inForce []string) {
			s := lb.Service{Name: "shop"}
			for _, host := range hosts {
				s.Routes = append(s.Routes, lb.Route{Host: host})
			}
			m.insist(func() (lb.Revision, error) {
				return m.c.Owner("team").ReplaceContext(m.t.Context(), lb.Snapshot{Services: []lb.Service{s}})
			})
			for _, r := range lb.StoreOf(m.c).View().Service("shop").Routes {
				inForce = append(inForce, r.Host)
			}
			return inForce
		}
		routes("a.test", "b.test")
		assert.Equal(t, []string{"a.test", "b.test"}, routes("a..test", "b.test"))
		m.crashAfter(0)
		assert.Equal(t, []string{"a.test"}, routes("a..test"))
		assert.Equal(t, []string{"c.test"}, routes("c.test"))
	})
}

func TestAnIncompleteReportDoesNotTakeAServicesRulesAway(t *testing.T) {
	simulate(t, func(m *machine) {
		guarded, part := ports(1), ports(1, 2)
		guarded.Services[0].Allow = []string{"10.0.0.0/8"}
		part.Incomplete = errors.New("the file with the rules is broken")
		for _, snapshot := range []lb.Snapshot{guarded, part} {
			m.crashAfter(0)
			m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), snapshot) })
		}
		assert.Equal(t, guarded.Services[0].Allow, lb.StoreOf(m.c).View().Service("shop").Allow)
		assert.Len(t, m.haproxy.Serving("shop"), 2)
	})
}

func TestRepeatingAChangeThatIsNotLiveDoesNotConfirmIt(t *testing.T) {
	simulate(t, func(m *machine) {
		m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), ports(1)) })
		m.haproxy.FailReloads(1000)
		for port := range 2 {
			revision, err := m.c.Owner("team").ReplaceContext(m.t.Context(), lb.Snapshot{Services: []lb.Service{{Name: "new", Snippet: "description unusual"}}})
			require.NoError(t, err)
			require.Error(t, m.c.Wait(m.life.ctx, revision))
			m.insist(func() (lb.Revision, error) { return m.sink("platform").ReplaceContext(m.t.Context(), ports(1, 2+port)) })
		}
	})
}

func TestAGraceDoesNotEndInTheMiddleOfAReport(t *testing.T) {
	simulate(t, func(m *machine) {
		sink := m.sink("platform")
		synctest.Wait()
		lb.StoreOf(m.c).Lookup = func(_ context.Context, _, name string) ([]netip.Addr, error) {
			if name == "slow.test" {
				time.Sleep(2 * time.Second)
			}
			return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, name[0]})}, nil
		}
		report := func(ids ...string) {
			shop := lb.Service{Name: "shop", Health: lb.Health{Type: lb.HealthNone}}
			for _, id := range ids {
				shop.Endpoints = append(shop.Endpoints, lb.Endpoint{ID: id, Address: id + ".test:80"})
			}
			m.insist(func() (lb.Revision, error) {
				return sink.ReplaceContext(m.t.Context(), lb.Snapshot{Services: []lb.Service{shop}})
			})
		}
		report("a", "b", "c")
		sink.Fail(assert.AnError)
		report("a")
		time.Sleep(emptyGrace - time.Second)
		report("a", "b", "c", "slow")
		for _, e := range m.c.Status().Services[0].Endpoints {
			assert.Equal(m.t, lb.Serving, e.State, e.ID)
			assert.Equal(m.t, uint64(1), e.Generation, e.ID)
		}
	})
}

func TestTheEndOfAGraceKeepsWhatWasAddedSinceTheLastSnapshot(t *testing.T) {
	simulate(t, func(m *machine) {
		sink := m.sink("platform")
		m.insist(func() (lb.Revision, error) { return sink.ReplaceContext(m.t.Context(), ports(1, 2, 3, 4)) })
		sink.Fail(assert.AnError)
		m.insist(func() (lb.Revision, error) { return sink.ReplaceContext(m.t.Context(), ports(1)) })
		m.insist(func() (lb.Revision, error) {
			return sink.ApplyContext(m.t.Context(), lb.Event{Type: lb.Add, Service: "shop", ID: "e5", Address: "127.0.0.1:5"})
		})
		m.insist(func() (lb.Revision, error) {
			return sink.ReplaceEndpointsContext(m.t.Context(), "blog", ports(6).Services[0].Endpoints)
		})
		time.Sleep(emptyGrace + time.Second)
		assert.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:5"}, m.haproxy.Serving("shop"))
		assert.Len(t, lb.StoreOf(m.c).View().Present("blog"), 1)
	})
}

func TestALoginServerWhoseNameDoesNotResolveIsAProblem(t *testing.T) {
	simulate(t, func(m *machine) {
		sink := m.sink("platform")
		synctest.Wait()
		lb.StoreOf(m.c).InMemory = false
		var resolves atomic.Bool
		lb.StoreOf(m.c).Lookup = func(context.Context, string, string) ([]netip.Addr, error) {
			if !resolves.Load() {
				return nil, assert.AnError
			}
			return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("127.0.0.9")}, nil
		}
		snapshot := ports(1)
		snapshot.Services[0].Routes = []lb.Route{{Rules: lb.Rules{ForwardAuth: &lb.ForwardAuth{URL: "http://login.test/"}}}}
		m.insist(func() (lb.Revision, error) { return sink.ReplaceContext(m.t.Context(), snapshot) })
		assert.Contains(t, fmt.Sprint(m.c.Status().Problems), "login.test")
		resolves.Store(true)
		time.Sleep(time.Hour)
		assert.Empty(t, m.c.Status().Problems)
		assert.Equal(t, "127.0.0.9", fmt.Sprint(lb.StoreOf(m.c).View().Setup().LoginHosts["login.test"].IP))
	})
}

// emptyGrace is the default of [lb.SourceOptions.EmptyGrace].
const emptyGrace = 30 * time.Second
