package reconcile_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/render"
)

var (
	stopped = haproxy.Activity{Known: true, Stopped: true}
	asleep  = haproxy.Activity{Known: true}
	busy    = haproxy.Activity{Known: true, Runnable: true}
	unseen  = haproxy.Activity{} // as when attached
)

func TestASilentWorkerIsReportedAndOnlyAFrozenOneIsReplaced(t *testing.T) {
	for name, tc := range map[string]struct {
		shown    haproxy.Activity
		replaced bool
	}{"stopped": {stopped, true}, "asleep": {asleep, true}, "busy": {busy, false}, "unseen": {unseen, false}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, s *script) {
				worker := s.latest().HAProxy.Worker
				thaw := s.haproxy.Freeze(worker, tc.shown)
				revision := s.put(backend("shop", 2))
				time.Sleep(15 * time.Second)
				require.ErrorIs(t, s.latest().Trouble, haproxy.ErrSilent)
				assert.False(t, s.loop.Stalled())

				time.Sleep(15 * time.Second)
				assert.Equal(t, tc.replaced, s.latest().Serving())
				time.Sleep(time.Minute)
				thaw()
				time.Sleep(3 * time.Second)
				assert.True(t, s.latest().Serving())
				assert.True(t, s.latest().IsLive(revision))
				assert.Equal(t, tc.replaced, s.latest().HAProxy.Worker != worker)
				assert.Equal(t, []string{"127.0.0.1:2"}, s.haproxy.Serving("shop"))
			})
		})
	}
}

func TestShortSilencesAreNoProblem(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		worker := s.latest().HAProxy.Worker
		for range 20 {
			for shown, lasts := range map[haproxy.Activity]time.Duration{stopped: 3 * time.Second, busy: 8 * time.Second} {
				thaw := s.haproxy.Freeze(worker, shown)
				time.Sleep(lasts)
				thaw()
				time.Sleep(2 * time.Second)
			}
		}
		for _, p := range observed[reconcile.Problem](s) {
			require.NoError(t, p.Err)
		}
	})
}

func TestChangesGoOnWhileTheMasterIsFrozen(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		thaw := s.haproxy.Freeze(s.latest().HAProxy.Master, stopped)
		time.Sleep(15 * time.Second)
		require.ErrorContains(t, s.latest().Trouble, "master")
		revision := s.put(backend("shop", 2))
		assert.True(t, s.latest().IsLive(revision))
		time.Sleep(time.Minute)
		thaw()
		time.Sleep(3 * time.Second)
		assert.True(t, s.latest().Serving())
		assert.Equal(t, 1, s.haproxy.Counts().Loads)
	})
}

func TestAFrozenWorkerIsReplacedAtAdoptionToo(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		worker := s.latest().HAProxy.Worker
		s.stop()
		s.haproxy.Freeze(worker, stopped)
		next := launch(t, s.haproxy)
		time.Sleep(15 * time.Second)
		require.ErrorIs(t, next.latest().Trouble, haproxy.ErrSilent)
		time.Sleep(15 * time.Second)
		assert.True(t, next.latest().Serving())
	})
}

func TestAFrozenOldWorkerHoldsUpNoChangeAndEndsNoDrainEarly(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		old := s.latest().HAProxy.Worker
		s.haproxy.Open("shop")
		s.put(unusual("blog", 3))
		time.Sleep(3 * time.Second)
		s.haproxy.Freeze(old, stopped)

		out := backend("shop", 1)
		out.Servers[0].Admin = render.Maint
		going := reconcile.Drain{Drain: drain.Begin(time.Now(), time.Minute), Server: haproxy.ServerName{Backend: "shop", Server: "s1"}}
		going.Closed = true
		s.change(func(*reconcile.Change) {
			s.pending.Backends["shop"] = out
			s.state.drains = []reconcile.Drain{going}
		})
		time.Sleep(4 * time.Second)
		for port := range uint16(10) {
			revision := s.put(unusual("blog", 10+port))
			require.True(t, s.latest().IsLive(revision))
			time.Sleep(time.Second)
		}
		assert.True(t, s.latest().Serving())
		assert.True(t, slices.ContainsFunc(observed[reconcile.Problem](s), func(p reconcile.Problem) bool {
			return p.Condition == reconcile.OldWorkerSilent && p.Err != nil
		}))
		outcome := func() drain.Outcome {
			counts := observed[reconcile.DrainsCounted](s)
			return counts[len(counts)-1][0].Outcome
		}
		assert.Equal(t, drain.Pending, outcome())

		time.Sleep(10 * time.Second)
		assert.Equal(t, drain.Finished, outcome())
		assert.Zero(t, s.latest().HAProxy.OldWorkers)
	})
}

func TestALongLoadIsNoStall(t *testing.T) {
	run(t, func(t *testing.T, s *script) {
		s.haproxy.LoadTime = time.Minute
		revision := s.put(unusual("blog", 3))
		for range 70 {
			time.Sleep(time.Second)
			require.False(t, s.loop.Stalled())
		}
		assert.True(t, s.latest().IsLive(revision))
	})
}
