package reconcile

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/render"
)

const (
	// longestPause is the longest load for which health checks are paused.
	// Past it, a late verdict does more harm than a lost one.
	longestPause = 5 * time.Second
	// checkGrace is how long a reload waits for the paused checks that had begun.
	checkGrace = 50 * time.Millisecond
)

// isWatched reports whether a worker knows anything of a pool's servers that the store does not.
func isWatched(p render.Pool) bool { return isChecked(p) || isRamped(p) }

// checksIn yields the checks of the servers in a reading that are being checked, or were until they were paused.
func checksIn(live haproxy.Live, m model) iter.Seq2[haproxy.ServerName, carry.Checks] {
	return func(yield func(haproxy.ServerName, carry.Checks) bool) {
		for name, servers := range live.Servers {
			b := m.backends[name]
			if b == nil || !isChecked(b.Pool) {
				continue
			}
			for _, s := range servers {
				if _, ours := carry.Find(b.Servers, s.Name); !ours || s.Admin == render.Maint {
					continue
				}
				if !yield(haproxy.ServerName{Backend: name, Server: s.Name}, carry.ChecksOf(live, b, s)) {
					return
				}
			}
		}
	}
}

// lastLook reads the current worker just before a reload that should take loadTime, and returns what it showed.
func (h *handover) lastLook(ctx context.Context, loadTime time.Duration) haproxy.Live {
	m := h.models
	h.observeLoad(ctx, m.want.backendsWhere(carry.Counts))
	watched := m.running.backendsWhere(isWatched)
	live, err := h.haproxy.Send(ctx, nil, haproxy.Query{Backends: watched, Progress: true})
	if err != nil {
		return haproxy.Live{} // the store's word on their health will have to do
	}
	if loadTime <= longestPause {
		h.pauseChecks(ctx, live, loadTime)
	}
	for _, name := range watched {
		m.overlay.ramps.Inherit(time.Now(), live, m.running.backends[name])
	}
	m.absorb(live, watched, nil)
	return live
}

// pauseChecks stops the checks that could reach a verdict while the next worker
// loads, which that worker would then undo. It brings the reading up to date.
func (h *handover) pauseChecks(ctx context.Context, live haproxy.Live, loadTime time.Duration) {
	var commands []render.Command
	var paused set.Set[string]
	for name, checks := range checksIn(live, h.models.running) {
		if checks.MayTurn(max(2*loadTime, time.Second)) {
			commands = append(commands, haproxy.PauseCheck(name))
			paused.Add(name.Backend)
			h.models.dirtyBackends.Add(name.Backend) // if the reload fails, the next sync starts the check again
		}
	}
	if len(paused) == 0 {
		return
	}

	query := haproxy.Query{Backends: slices.Sorted(maps.Keys(paused)), Progress: true}
	began := time.Now()
	for {
		now, err := h.haproxy.Send(ctx, commands, query)
		if err != nil {
			h.syncer.noteBrokenExchange()
			return
		}
		commands = nil
		maps.Copy(live.Servers, now.Servers)
		maps.Copy(live.Progress, now.Progress)
		if !isDeciding(now, h.models.running) || time.Since(began) > checkGrace {
			return
		}
		wake.Pause(ctx, checkGrace/10)
	}
}

// isDeciding reports whether a check that is under way could put a server in or out.
func isDeciding(live haproxy.Live, m model) bool {
	for _, checks := range checksIn(live, m) {
		if checks.Deciding() {
			return true
		}
	}
	return false
}

// successor returns the model for the next worker: what is wanted, with the health, ramps and limits of this moment.
func (h *handover) successor() model {
	m := h.models
	next := m.want.clone()
	for name, want := range m.want.backends {
		have := m.running.backends[name]
		if have == nil || !isWatched(want.Pool) && !carry.Counts(want.Pool) {
			continue
		}
		b := *want
		if isChecked(have.Pool) && isChecked(want.Pool) {
			b.Servers = withHealth(b.Servers, have.Servers)
		}
		b.Servers = m.overlay.ramps.Weigh(time.Now(), b)
		b.Servers = m.overlay.load.ForSuccessor(b)
		if !slices.Equal(b.Servers, want.Servers) {
			next.backends[name] = &b
		}
	}
	return next
}

// withHealth returns the wanted servers, each as up or down as it is running.
func withHealth(wanted, running []render.Server) []render.Server {
	servers := slices.Clone(wanted)
	for i, s := range servers {
		if live, _ := carry.Find(running, s.Name); carry.SameRun(s, live) {
			servers[i].Down = live.Down
		}
	}
	return servers
}

// An outgoing is a worker that has just been replaced.
type outgoing struct {
	pid int
	// model is what it had. If the worker has gone, lastLook takes the place of a reading of it.
	model    model
	lastLook haproxy.Live
}

// takeOver follows a reload of our own. If the new worker has parked its requests, this unparks them.
func (h *handover) takeOver(ctx context.Context, old outgoing, parked bool) {
	m := h.models
	m.overlay.load.Succeed()
	clear(m.overlay.adjusted)

	var news HealthChanged
	for name, b := range m.running.backends {
		if want := m.want.backends[name]; b != want && !m.changedInLoad.Has(name) {
			news = append(news, healthOf(name, b.Servers, want.Servers)...)
			m.overlay.set(name, b.Servers)
			m.markUnwritten() // the files are to have what is wanted, in case they are loaded without us
		}
	}
	m.tellHealth(news)
	h.catchUp(ctx, old.model)
	h.syncer.parked = parked
	h.syncer.unpark(ctx)

	successors := map[string][]render.Server{}
	for name, b := range m.running.backends {
		successors[name] = b.Servers
	}
	h.inherit(ctx, old, successors)
}

// catchUp gives a new worker the servers that changed while it loaded, each as up or down as its predecessor had it.
func (h *handover) catchUp(ctx context.Context, old model) {
	m := h.models
	if len(m.changedInLoad) == 0 {
		return
	}
	var verdicts []render.Command
	for _, name := range slices.Sorted(maps.Keys(m.changedInLoad)) {
		m.compare(name)
		was, loaded := old.backends[name], m.running.backends[name]
		if was == nil || loaded == nil || !isChecked(was.Pool) || !isChecked(loaded.Pool) {
			continue
		}
		for _, s := range m.want.backends[name].Servers {
			before, _ := carry.Find(was.Servers, s.Name)
			now, _ := carry.Find(loaded.Servers, s.Name)
			if carry.SameRun(s, before) && (!carry.SameRun(s, now) || now.Down != before.Down) {
				verdicts = append(verdicts, haproxy.SetHealth(haproxy.ServerName{Backend: name, Server: s.Name}, !before.Down))
			}
		}
	}
	h.syncer.noteBrokenExchange() // the last commands for the old worker may have reached this one
	h.syncer.syncChangedInLoad(ctx, verdicts...)
}

// takeOverFromOthers follows someone else's reload of our files.
// The worker with that pid was the current one when it was last seen.
func (h *handover) takeOverFromOthers(ctx context.Context, pid int, seen time.Time) {
	live, _ := h.haproxy.Send(ctx, nil, haproxy.Query{Backends: h.models.running.backendsWhere(isChecked)})
	for name, servers := range live.Servers {
		starts := h.state.RunStarts(name)
		// The old worker's checks say nothing of a run that it may never have heard of.
		live.Servers[name] = slices.DeleteFunc(servers, func(s render.Server) bool {
			return s.Down && starts[s.Name].After(seen)
		})
	}
	h.inherit(ctx, outgoing{pid: pid, model: h.models.running}, live.Servers)
	h.observeAllLoad(ctx)
	h.models.readjust()
}

// inherit takes up the checks and ramps of a worker that has been replaced, and tells its successor of the verdicts.
func (h *handover) inherit(ctx context.Context, old outgoing, successors map[string][]render.Server) {
	watched := old.model.backendsWhere(isWatched)
	live := h.readOutgoing(ctx, old, watched)
	for _, name := range watched {
		b := old.model.backends[name]
		h.models.overlay.ramps.Inherit(time.Now(), live, b)
		if isChecked(b.Pool) {
			h.streaks.Inherit(live, b, successors[name])
		}
	}

	h.began = time.Now()
	h.nextPoll = time.Time{}
	h.pinned = time.Time{}
	h.followChecks(ctx)
	h.pin(ctx)
}

func (h *handover) readOutgoing(ctx context.Context, old outgoing, backends []string) haproxy.Live {
	worker := haproxy.Target(old.pid)
	live, err := h.haproxy.Read(ctx, worker, haproxy.Query{Backends: backends, Progress: true})
	if err != nil {
		live = old.lastLook
	}
	live.PID = old.pid

	// How long a check takes costs more to ask, and matters only where a server is on its way in or out.
	var turning set.Set[string]
	for name, checks := range checksIn(live, old.model) {
		if checks.Against > 0 {
			turning.Add(name.Backend)
		}
	}
	counters, _ := h.haproxy.Read(ctx, worker, haproxy.Query{Stats: slices.Collect(maps.Keys(turning))})
	live.Stats = counters.Stats
	return live
}
