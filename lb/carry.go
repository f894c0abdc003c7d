package lb

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// What is carried across a reload is looked at this often at first, and ten times less often in the end.
const carryPoll = 20 * time.Millisecond

// carryOn keeps the current worker in step with what its predecessors had begun.
func (r *reconciler) carryOn(ctx context.Context) {
	h := &r.handover
	shared := h.load.Shared()
	if len(h.streaks.Backends())+len(h.ramps.Backends())+len(shared)+len(h.adjusted) == 0 || !r.due(h.nextPoll) {
		return
	}
	began := time.Now()
	r.followChecks(ctx)
	if r.reloads.wait.parting.IsZero() { // or else the reload that is waiting does it
		r.observeLoad(ctx, shared)
	}
	r.readjust(nil)
	pause := min(max(time.Since(h.began)/20, carryPoll), 10*carryPoll)
	if len(h.streaks.Awaited()) > 0 {
		pause = carryPoll
	}
	h.nextPoll = r.after(max(pause, 5*time.Since(began)))
}

// followChecks adds up the checks of all workers, and gives the current one the verdicts.
func (r *reconciler) followChecks(ctx context.Context) {
	h := &r.handover
	for pid, backends := range h.streaks.Awaited() {
		old, err := r.haproxy.Read(ctx, haproxy.Target(pid), haproxy.Query{Backends: backends, Progress: true, Stats: backends})
		if err == nil || errors.Is(err, haproxy.ErrGone) || errors.Is(err, os.ErrDeadlineExceeded) { // or else the master is reloading
			h.streaks.Harvest(pid, old)
		}
	}
	backends := h.streaks.Backends()
	live, err := r.haproxy.Send(ctx, nil, haproxy.Query{
		Info:     true,
		Backends: backends,
		Progress: true,
		Stats:    backends,
	})
	switch {
	case err != nil:
	case live.PID != r.process.Workers[0]: // someone else has reloaded, and that must be followed first
		r.process.nextLook = r.after(0)
	default:
		r.deliver(ctx, h.streaks.Judge(time.Now(), live, r.have.backends))
	}
	awaited := h.streaks.Awaited()
	h.unpin(func(pid int) bool { return pid != r.process.Workers[0] && awaited[pid] == nil })
}

func (r *reconciler) deliver(ctx context.Context, verdicts []carry.Verdict) {
	var commands []render.Command
	var judged set.Set[string]
	for _, v := range verdicts {
		commands = append(commands, haproxy.SetHealth(v.ServerName, !v.Down))
		judged.Add(v.Backend)
	}
	backends := slices.Sorted(maps.Keys(judged))
	if live, err := r.haproxy.Send(ctx, commands, haproxy.Query{Backends: backends}); err == nil { // or they are repeated
		r.absorb(live, backends, nil, nil)
	}
}

// observeLoad counts what each worker has in flight on some backends, and adjusts them to it.
func (r *reconciler) observeLoad(ctx context.Context, backends []string) {
	var workers []haproxy.Worker
	if len(backends) > 0 {
		var err error
		if workers, err = r.haproxy.Workers(ctx, backends); err != nil {
			return // the last count stands
		}
	}
	r.handover.load.Observe(backends, workers)
	r.readjust(backends)
}

// readjust works out anew the given backends, and all that are adjusted or ramping. It marks those that change.
func (r *reconciler) readjust(backends []string) {
	h := &r.handover
	for _, name := range slices.Concat(backends, h.ramps.Backends(), slices.Collect(maps.Keys(h.adjusted))) {
		before := r.serversFor(name)
		r.adjust(name)
		if !slices.Equal(before, r.serversFor(name)) && r.have.backends[name] != nil {
			r.dirty.Add(name)
			r.after(0)
		}
	}
}

// adjust works out the weights and limits that the current worker should have for a backend.
func (r *reconciler) adjust(name string) {
	h := &r.handover
	b := render.Backend{Name: name}
	have, want := r.have.backends[name], r.want.backends[name]
	if have != nil && want != nil {
		b.Pool = have.Pool
		b.Servers = want.Servers
	}
	wanted := b.Servers
	b.Servers = h.ramps.Weigh(time.Now(), b)
	b.Servers = h.load.ForCurrent(b)
	delete(h.adjusted, name)
	if !slices.Equal(b.Servers, wanted) {
		h.adjusted[name] = b.Servers
	}
}

// serversFor returns the servers that the current worker should have in a backend.
func (r *reconciler) serversFor(name string) []render.Server {
	if servers, ok := r.handover.adjusted[name]; ok {
		return servers
	}
	if want := r.want.backends[name]; want != nil {
		return want.Servers
	}
	return nil
}

// rampReadded begins the slow start of servers that come back without ever having been out, which HAProxy cannot see.
func (r *reconciler) rampReadded(have, want *render.Backend) {
	if have.Pool.SlowStart == 0 || isChecked(have.Pool) {
		return
	}
	for _, s := range want.Servers {
		if old, ok := carry.Find(have.Servers, s.Name); ok && old.Admin != render.Maint && old.Generation != s.Generation {
			r.handover.ramps.Begin(want.Name, s, time.Now())
		}
	}
}

// resume goes on with what an earlier controller was carrying, as far as HAProxy shows it.
func (r *reconciler) resume(ctx context.Context) {
	for _, name := range r.have.backendsWhere(func(p render.Pool) bool { return p.SlowStart > 0 }) {
		want := r.want.backends[name]
		live := slices.Clone(r.have.backends[name].Servers)
		if want == nil {
			continue
		}
		for _, e := range r.view.present(name) {
			if want.Pool.Balance == string(LeastConn) && time.Since(e.Began) > want.Pool.SlowStart { // its weight may be low for another reason
				live = slices.DeleteFunc(live, func(s render.Server) bool { return s.Name == e.Server })
			}
		}
		r.handover.ramps.Resume(time.Now(), live, want)
	}
	r.observeLoad(ctx, r.have.backendsWhere(carry.Counts))
	r.readjust(nil)
}
