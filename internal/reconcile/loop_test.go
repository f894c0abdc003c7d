package reconcile_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/haproxy/fake"
	"github.com/lbctl/lbctl/internal/meter"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// A script is a Store that has no rows: a test hands it backends and routes as they are to be.
type script struct {
	haproxy *fake.HAProxy
	changed chan struct{}
	loop    *reconcile.Loop
	stop    func()

	mu       sync.Mutex
	pending  reconcile.Update
	revision uint64
	state    state
	observed []reconcile.Observation
	report   reconcile.Report
}

type state struct {
	drains []reconcile.Drain
	readds []reconcile.Readd
}

func (s state) Drains() iter.Seq[reconcile.Drain]     { return slices.Values(s.drains) }
func (s state) Readds() iter.Seq[reconcile.Readd]     { return slices.Values(s.readds) }
func (state) Ejections() iter.Seq[reconcile.Ejection] { return slices.Values([]reconcile.Ejection{}) }
func (state) RunStarts(string) map[string]time.Time   { return nil }
func (state) Unserved(string) time.Duration           { return 0 }

func (state) DoubtWait(string) time.Duration         { return 0 }
func (state) Acceptance(string) reconcile.Acceptance { return reconcile.Passed }
func (state) Existing() map[string][]render.Server   { return nil }
func (state) Refused() []reconcile.RefusedService    { return nil }

func (s *script) Changed() <-chan struct{} { return s.changed }

func (s *script) Take(*reconcile.Change) reconcile.Update {
	s.mu.Lock()
	defer s.mu.Unlock()
	update := s.pending
	s.pending = reconcile.Update{Backends: map[string]*render.Backend{}, Routes: map[route.ID]string{}}
	update.State = s.state
	update.Settings = reconcile.Settings{
		ReloadInterval:  time.Second,
		AuditInterval:   time.Second,
		MaxOldWorkers:   4,
		KeepRunning:     true,
		FrameAcceptance: reconcile.Passed,
	}
	return update
}

func (s *script) Observe(o reconcile.Observation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if about, ok := o.(reconcile.About); ok {
		o = about.Observation
	}
	s.observed = append(s.observed, o)
	switch o := o.(type) {
	case reconcile.Loaded:
		s.state.readds = nil
	case reconcile.ServicesRefused:
		for name := range o {
			s.pending.Backends[name] = nil
		}
	case reconcile.DrainsCounted:
		if o[0].Outcome != drain.Pending {
			s.state.drains = nil
		}
	}
}

func (s *script) Publish(r reconcile.Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report = r
}

// change makes one, and returns when the loop has done what it can without any time passing.
func (s *script) change(edit func(c *reconcile.Change)) uint64 {
	s.mu.Lock()
	s.revision++
	c := reconcile.Change{Revision: s.revision, Made: time.Now()}
	edit(&c)
	s.pending.Changes = append(s.pending.Changes, c)
	s.mu.Unlock()
	wake.Nudge(s.changed)
	synctest.Wait()
	return c.Revision
}

func (s *script) put(b *render.Backend) uint64 {
	return s.change(func(c *reconcile.Change) {
		c.Services.Add(b.Name)
		s.pending.Backends[b.Name] = b
	})
}

func (s *script) latest() reconcile.Report {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.report
}

// observed returns the observations of one type.
func observed[T reconcile.Observation](s *script) (found []T) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.observed {
		if o, ok := o.(T); ok {
			found = append(found, o)
		}
	}
	return found
}

// backend returns a backend with a server on each port, named after it.
func backend(name string, ports ...uint16) *render.Backend {
	b := &render.Backend{Name: name, Pool: render.Pool{Mode: render.HTTP}}
	for _, port := range ports {
		address := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)
		b.Servers = append(b.Servers, render.Server{Name: fmt.Sprint("s", port), Address: address, Weight: 100, Generation: 1})
	}
	return b
}

// unusual returns a backend with settings that HAProxy has not loaded, and which so needs a reload.
func unusual(name string, ports ...uint16) *render.Backend {
	b := backend(name, ports...)
	b.Pool.Balance = "source"
	return b
}

var everything = route.ID{Listener: "web", Key: "/"}

// launch runs a loop that wants one backend, "shop", with a server on port 1.
func launch(t *testing.T, host *fake.HAProxy) *script {
	s := &script{haproxy: host, changed: make(chan struct{}, 1)}
	web := render.Frontend{Name: "web", Mode: render.HTTP, Bind: netip.MustParseAddrPort("127.0.0.1:80")}
	s.pending = reconcile.Update{
		Frame:        &reconcile.Frame{Global: render.Global{Dir: "/loop"}, Frontends: []render.Frontend{web}},
		Certificates: &certs.Pool{},
		Backends:     map[string]*render.Backend{"shop": backend("shop", 1)},
		Routes:       map[route.ID]string{everything: "shop"},
	}
	s.change(func(c *reconcile.Change) { c.Settings = true })

	ctx, cancel := context.WithCancel(t.Context())
	traffic := meter.New(host)
	s.loop = reconcile.New(s, host, traffic)
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, s.loop.Run(ctx))
		assert.NoError(t, s.loop.Shutdown(context.WithoutCancel(ctx)))
	})
	s.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(s.stop)
	return s
}

func start(t *testing.T, host *fake.HAProxy) *script {
	s := launch(t, host)
	time.Sleep(time.Second)
	require.True(t, s.latest().IsLive(1))
	return s
}

// run gives a test a running loop, on a clock that moves only when all are waiting.
func run(t *testing.T, test func(t *testing.T, s *script)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, start(t, fake.New("/loop", func(netip.AddrPort) bool { return true })))
	})
}

func TestAServerGoesOverTheSocket(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		revision := s.put(backend("shop", 1, 2))
		assert.True(t, s.latest().IsLive(revision))
		assert.Equal(t, []string{"127.0.0.1:1", "127.0.0.1:2"}, s.haproxy.Serving("shop"))
		assert.Equal(t, 1, s.haproxy.Counts().Loads)
		assert.Contains(t, observed[reconcile.Accepted](s), reconcile.Accepted{Services: []string{"shop"}})
	})
}

func TestAReaddForcesAReloadThoughNothingDiffers(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		s.change(func(*reconcile.Change) { s.state.readds = []reconcile.Readd{{Name: "shop/s1"}} })
		time.Sleep(time.Minute)
		assert.Equal(t, []reconcile.Reloaded{{Class: reconcile.ReloadReadd, Reason: "shop/s1 was re-added"}}, observed[reconcile.Reloaded](s))
		assert.Equal(t, 2, s.haproxy.Counts().Loads)
	})
}

func TestAChangeDoesNotWaitBehindOneWhoseReloadFails(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		s.haproxy.FailReloads(100)
		stuck := s.put(unusual("blog", 3))
		time.Sleep(time.Second)
		later := s.change(func(c *reconcile.Change) {
			c.Servers.Add("shop")
			s.pending.Backends["shop"] = backend("shop", 2)
		})
		report := s.latest()
		require.ErrorAs(t, report.Open[stuck], new(reconcile.ReloadError))
		assert.True(t, report.IsLive(later))
		assert.True(t, report.Absent.Has("blog"))

		s.haproxy.FailReloads(0)
		time.Sleep(time.Minute)
		assert.True(t, s.latest().IsLive(stuck))
		assert.Equal(t, []string{"127.0.0.1:3"}, s.haproxy.Serving("blog"))
	})
}

func TestARouteWaitsForTheBackendThatItLeadsTo(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		leadsTo := func() []string {
			return s.haproxy.Route(s.haproxy.Frontends()[0], "any.test", rules.Request{Path: "/"})
		}
		s.haproxy.FailReloads(1)
		s.change(func(c *reconcile.Change) {
			c.Services.Add("blog")
			c.Routes.Add(everything)
			s.pending.Backends["blog"] = unusual("blog", 3)
			s.pending.Routes[everything] = "blog"
		})
		time.Sleep(500 * time.Millisecond)
		assert.Equal(t, []string{"shop"}, leadsTo())
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"blog"}, leadsTo())
	})
}

func TestTheAuditRepairsWhatSomeoneElseChanged(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		_, err := s.haproxy.Exchange(t.Context(), haproxy.Current, "set server shop/s1 weight 0")
		require.NoError(t, err)
		time.Sleep(2 * time.Second)
		want := reconcile.Repaired{{Backend: "shop", Server: "s1", Before: "weight 0", After: "weight 100"}}
		assert.Equal(t, []reconcile.Repaired{want}, observed[reconcile.Repaired](s))
		assert.Equal(t, []string{"127.0.0.1:1"}, s.haproxy.Serving("shop"))
	})
}

func TestARefusedBackendIsNamedAndTheRestGoAhead(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		bad := backend("bad", 4)
		bad.Pool.Snippet = fake.BadKeyword
		s.put(bad)
		good := s.put(backend("blog", 3))
		time.Sleep(time.Minute)
		refused := observed[reconcile.ServicesRefused](s)
		require.Len(t, refused, 1)
		assert.Equal(t, []string{"bad"}, slices.Collect(maps.Keys(refused[0])))
		assert.True(t, s.latest().IsLive(good))
	})
}

func TestADrainEndsWithItsLastRequest(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		end := s.haproxy.Open("shop")
		out := backend("shop", 1)
		out.Servers[0].Admin = render.Maint
		going := reconcile.Drain{Drain: drain.Begin(time.Now(), time.Minute), Server: haproxy.ServerName{Backend: "shop", Server: "s1"}}
		going.Closed = true
		s.change(func(*reconcile.Change) {
			s.pending.Backends["shop"] = out
			s.state.drains = []reconcile.Drain{going}
		})
		last := func() drain.Drain {
			counts := observed[reconcile.DrainsCounted](s)
			return counts[len(counts)-1][0]
		}
		time.Sleep(time.Second)
		assert.Equal(t, drain.Pending, last().Outcome)
		assert.Equal(t, 1, last().Open)
		end()
		time.Sleep(time.Second)
		assert.Equal(t, drain.Finished, last().Outcome)
	})
}

func TestAnotherLoopAdoptsHAProxyAndSendsNothing(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		s.stop()
		before := s.haproxy.Counts()
		next := start(t, s.haproxy)
		time.Sleep(time.Minute)
		assert.Equal(t, before, s.haproxy.Counts())
		assert.Contains(t, observed[reconcile.Started](next)[0].Message, "adopted")
	})
}

func TestAnHAProxyThatExitsIsStartedAgain(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		s.put(backend("shop", 2))
		require.NoError(t, s.haproxy.Stop(true))
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{"127.0.0.1:2"}, s.haproxy.Serving("shop"))
		assert.True(t, s.latest().Serving())
		assert.True(t, slices.ContainsFunc(observed[reconcile.Problem](s), func(p reconcile.Problem) bool {
			return p.Condition == reconcile.Unreachable && p.Err != nil
		}))
	})
}

func TestHealthIsNotReadFromAWorkerThatHasYetToBeFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := fake.New("/loop", func(netip.AddrPort) bool { return false })
		host.FirstCheck = time.Hour
		s := start(t, host)
		checked := unusual("blog", 3)
		checked.Pool.Check = &render.Check{Interval: time.Hour}
		s.put(checked)
		time.Sleep(time.Minute + 100*time.Millisecond) // the files have it up, and the next look is some way off
		_, err := host.Exchange(t.Context(), haproxy.Current, "set server blog/s3 health down")
		require.NoError(t, err)
		down := backend("blog", 3)
		down.Pool = checked.Pool
		down.Servers[0].Down = true
		s.put(down)

		_, err = host.Exchange(t.Context(), haproxy.Master, "reload")
		require.NoError(t, err)
		require.NotEmpty(t, host.Serving("blog"))
		time.Sleep(time.Minute)
		assert.Empty(t, host.Serving("blog"))
		for _, news := range slices.Concat(observed[reconcile.HealthChanged](s)...) {
			assert.True(t, news.Server.Down)
		}
	})
}

func TestEntriesThatNothingNeedsAreDeletedInAWhile(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		use := func(parts []rules.Part) {
			s.change(func(*reconcile.Change) {
				s.pending.Rules = map[reconcile.RuleUser][]rules.Part{{Service: "shop"}: parts}
			})
		}
		entries := func() int {
			replies, err := s.haproxy.Exchange(t.Context(), haproxy.Current, "show map /loop/"+rules.RangeMap)
			require.NoError(t, err)
			return strings.Count(replies[0], "0x1 ")
		}
		var allowed []string
		for i := range 450 {
			allowed = append(allowed, fmt.Sprintf("10.%d.%d.1/32", i/200, i%200))
		}
		_, parts := rules.Set{Layers: []*rules.Layer{{Rules: spec.Rules{Allow: allowed}}}}.Compile("shop")
		use(parts)
		use(nil)
		time.Sleep(time.Minute)
		assert.Equal(t, 450, entries())
		time.Sleep(2 * time.Minute)
		assert.Zero(t, entries())
		assert.Equal(t, 1, s.haproxy.Counts().Loads)
	})
}
