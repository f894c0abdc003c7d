package lb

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
	// longestPause is the longest load for which health checks are paused. Past it, a late verdict does more harm than a lost one.
	longestPause = 5 * time.Second
	// checkGrace is how long a reload waits for the paused checks that had begun.
	checkGrace = 50 * time.Millisecond
	// pinRenewal is how often the pin is taken anew. It bounds how long we hold up someone else's graceful stop.
	pinRenewal = 2 * time.Second
)

// The hand-over takes what a worker knows to its successor: first through the files, and then through the socket.
type handoverState struct {
	streaks carry.Streaks
	ramps   carry.Ramps
	load    carry.Load
	// adjusted has the servers of the backends whose weights or limits are, for now, not the wanted ones.
	adjusted map[string][]render.Server

	// pins holds the current worker, and the old ones whose last checks are awaited.
	pins   map[int]haproxy.Pin
	pinned time.Time
	// began is when the current worker took over.
	began, nextPoll time.Time
}

// isWatched reports whether a worker knows anything of a pool's servers that the store does not.
func isWatched(p render.Pool) bool { return isChecked(p) || p.SlowStart > 0 }

// checksIn yields the checks of the servers in a reading that are being checked, or were until they were paused.
func checksIn(live haproxy.Live, m model) iter.Seq2[haproxy.ServerName, carry.Checks] {
	return func(yield func(haproxy.ServerName, carry.Checks) bool) {
		for name, servers := range live.Servers {
			b := m.backends[name]
			if b == nil || !isChecked(b.Pool) {
				continue
			}
			for _, s := range servers {
				_, ours := carry.Find(b.Servers, s.Name)
				if ours && s.Admin != render.Maint && !yield(haproxy.ServerName{Backend: name, Server: s.Name}, carry.ChecksOf(live, b, s)) {
					return
				}
			}
		}
	}
}

// lastLook reads the current worker just before a reload, and returns what it showed.
func (r *reconciler) lastLook(ctx context.Context) haproxy.Live {
	r.observeLoad(ctx, r.want.backendsWhere(carry.Counts))
	watched := r.have.backendsWhere(isWatched)
	live, err := r.haproxy.Send(ctx, nil, haproxy.Query{Backends: watched, Progress: true})
	if err != nil {
		return haproxy.Live{} // the store's word on their health will have to do
	}
	r.pauseChecks(ctx, live)
	for _, name := range watched {
		r.handover.ramps.Inherit(time.Now(), live, r.have.backends[name])
	}
	r.absorb(live, watched, nil, nil)
	return live
}

// pauseChecks stops the checks that could reach a verdict while the next worker
// loads, which that worker would then undo. It brings the reading up to date.
func (r *reconciler) pauseChecks(ctx context.Context, live haproxy.Live) {
	if r.reloads.cost > longestPause {
		return
	}
	var commands []render.Command
	var paused set.Set[string]
	for name, checks := range checksIn(live, r.have) {
		if checks.MayTurn(max(2*r.reloads.cost, time.Second)) {
			commands = append(commands, haproxy.PauseCheck(name))
			paused.Add(name.Backend)
			r.dirty.Add(name.Backend) // if the reload fails, the next sync starts it again
		}
	}
	query := haproxy.Query{Backends: slices.Sorted(maps.Keys(paused)), Progress: true}
	for began := time.Now(); len(paused) > 0; commands = nil {
		now, err := r.haproxy.Send(ctx, commands, query)
		if err != nil {
			r.socket.unsure = true
			return
		}
		maps.Copy(live.Servers, now.Servers)
		maps.Copy(live.Progress, now.Progress)
		deciding := false
		for _, checks := range checksIn(now, r.have) {
			deciding = deciding || checks.Deciding()
		}
		if !deciding || time.Since(began) > checkGrace {
			return
		}
		wake.Pause(ctx, checkGrace/10)
	}
}

// successor returns the model for the next worker: what is wanted, with the health, ramps and limits of this moment.
func (r *reconciler) successor() model {
	next := r.want.clone()
	for name, want := range r.want.backends {
		have := r.have.backends[name]
		if have == nil || !isWatched(want.Pool) && !carry.Counts(want.Pool) {
			continue
		}
		b := *want
		if isChecked(have.Pool) && isChecked(want.Pool) {
			b.Servers = withHealth(b.Servers, have.Servers)
		}
		b.Servers = r.handover.ramps.Weigh(time.Now(), b)
		b.Servers = r.handover.load.ForSuccessor(b)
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

// takeOver follows a reload of our own. If the old worker has gone, the last look at it stands in.
func (r *reconciler) takeOver(ctx context.Context, outgoing int, before model, last haproxy.Live) {
	r.handover.load.Succeed()
	clear(r.handover.adjusted)
	successors := map[string][]render.Server{}
	var news []healthNews
	for name, b := range r.have.backends {
		successors[name] = b.Servers
		if want := r.want.backends[name]; b != want {
			news = append(news, healthOf(name, b.Servers, want.Servers)...)
			r.handover.adjusted[name] = b.Servers
			r.files.stale = true // they are to have what is wanted, in case they are loaded without us
		}
	}
	r.noteHealth(news)
	r.inherit(ctx, outgoing, before, successors, last)
}

// takeOverFromOthers follows someone else's reload of our files. The outgoing worker was last seen to be the current one at the given time.
func (r *reconciler) takeOverFromOthers(ctx context.Context, outgoing int, seen time.Time) {
	live, _ := r.haproxy.Send(ctx, nil, haproxy.Query{Backends: r.have.backendsWhere(isChecked)})
	for name := range live.Servers {
		for _, e := range r.view.present(name) {
			if e.Began.After(seen) { // that worker may never have heard of this run
				live.Servers[name] = slices.DeleteFunc(live.Servers[name], func(s render.Server) bool { return s.Name == e.Server && s.Down })
			}
		}
	}
	r.inherit(ctx, outgoing, r.have, live.Servers, haproxy.Live{})
	r.observeLoad(ctx, r.have.backendsWhere(carry.Counts))
	r.readjust(nil)
}

// inherit takes up the checks and ramps of a worker that has been replaced, and tells its successor of the verdicts.
func (r *reconciler) inherit(ctx context.Context, outgoing int, before model, successors map[string][]render.Server, last haproxy.Live) {
	h := &r.handover
	watched := before.backendsWhere(isWatched)
	old, err := r.haproxy.Read(ctx, haproxy.Target(outgoing), haproxy.Query{Backends: watched, Progress: true})
	if err != nil {
		old = last
	}
	old.PID = outgoing
	var turning set.Set[string] // only for these does it matter how long a check takes, which costs more to ask
	for name, checks := range checksIn(old, before) {
		if checks.Against > 0 {
			turning.Add(name.Backend)
		}
	}
	counters, _ := r.haproxy.Read(ctx, haproxy.Target(outgoing), haproxy.Query{Stats: slices.Collect(maps.Keys(turning))})
	old.Stats = counters.Stats
	for _, name := range watched {
		b := before.backends[name]
		h.ramps.Inherit(time.Now(), old, b)
		if isChecked(b.Pool) {
			h.streaks.Inherit(old, b, successors[name])
		}
	}
	h.began = time.Now()
	h.nextPoll = time.Time{}
	h.pinned = time.Time{}
	r.followChecks(ctx)
	r.pin(ctx)
}

// pin keeps the current worker alive past a reload, whoever makes it.
func (r *reconciler) pin(ctx context.Context) {
	h, current := &r.handover, r.process.Workers[0]
	if time.Since(h.pinned) < pinRenewal {
		return
	}
	h.pinned = time.Now()
	pin, err := r.haproxy.Pin(ctx)
	if err == nil && pin.PID != current { // there has been a reload, so the pin that we have is needed
		pin.Release()
		return
	}
	h.unpin(func(pid int) bool { return pid == current })
	if err == nil {
		h.pins[current] = pin
	}
}

func (h *handoverState) unpin(chosen func(pid int) bool) {
	for pid, pin := range h.pins {
		if chosen(pid) {
			pin.Release()
			delete(h.pins, pid)
		}
	}
}

// forgetWorkers drops all that was being carried.
func (r *reconciler) forgetWorkers() {
	r.handover.unpin(func(int) bool { return true })
	r.handover = handoverState{adjusted: map[string][]render.Server{}, pins: map[int]haproxy.Pin{}}
}
