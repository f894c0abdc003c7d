package lb

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/retry"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// shutdownGrace is how long work in flight has to finish when Run ends.
const shutdownGrace = 30 * time.Second

// The reconciler is the one goroutine that talks to HAProxy. It keeps two
// models, what the store wants and what HAProxy is confirmed to have, and
// remembers where they may differ, so that a change costs only what it touches.
type reconciler struct {
	store    *store
	history  *history
	progress *progress
	problems *problems
	haproxy  haproxy.Client

	// view is the state of the store from which want was compiled.
	view       view
	want, have model
	// guest is what must be known of the user's own config, if there is one.
	guest *render.Guest
	// What may differ, and is for the socket to put right:
	dirty       set.Set[string] // backends
	dirtyRoutes set.Set[route.ID]
	// What does differ, and needs a reload, with the reason:
	reshaped map[string]string // backends that are new, gone, or have other settings
	reframed string            // frontends and global settings

	// seen is the last revision taken from the store, and open holds the changes that are not live yet.
	seen Revision
	open []change

	process      processState
	socket       socketState
	reloads      reloadState
	handover     handoverState
	audit        auditState
	files        fileState
	certificates certificateState
	// refusals spaces the new trials of what HAProxy refused, and turn picks the next.
	refusals retry.Schedule
	turn     int
	// nextCount is when to count the work on draining endpoints.
	nextCount time.Time
	// wakeAt is when the next pass is due if nothing changes.
	wakeAt time.Time
}

func newReconciler(c *Controller) *reconciler {
	r := &reconciler{
		store:    c.store,
		history:  c.history,
		progress: &c.progress,
		problems: c.problems,
		haproxy:  haproxy.Client{Host: c.host},
		reshaped: map[string]string{},
		process:  processState{retry: retry.New(100*time.Millisecond, 10*time.Second)},
		socket:   socketState{retry: retry.New(2*time.Millisecond, time.Second), failures: map[subject]*failure{}},
		reloads:  reloadState{retry: retry.New(time.Second, 30*time.Second)},
		refusals: retry.New(time.Second, 30*time.Second),
		audit:    auditState{repairs: map[subject][]Record{}, starting: map[string]time.Time{}},
	}
	r.forgetWorkers()
	return r
}

func (r *reconciler) run(ctx context.Context) error {
	// A pass is not cut short, which could leave a reload half done. Each step has its own timeout.
	work := context.WithoutCancel(ctx)
	timer := time.NewTimer(0)
	defer timer.Stop()
	defer r.forgetWorkers()
	for ctx.Err() == nil {
		if err := r.pass(work); err != nil {
			return err
		}
		timer.Reset(time.Until(r.wakeAt))
		select {
		case <-ctx.Done():
		case <-r.store.wake:
		case <-timer.C:
		}
	}
	return r.shutdown(work)
}

// pass does all that is due. The steps on the path from an event to traffic come first.
func (r *reconciler) pass(ctx context.Context) error {
	r.wakeAt = time.Now().Add(time.Hour)
	r.refresh()
	if err := r.connect(ctx); err != nil {
		return err
	}
	if r.process.connected {
		r.sync(ctx)
		r.publish()
		r.countDrains(ctx)
		r.carryOn(ctx)
		r.watchStarting(ctx)
		r.auditSome(ctx)
		r.writeBehind()
		r.reloadIfDue(ctx)
		r.retryRefused(ctx)
	}
	r.expire()
	r.publish()
	return nil
}

// due reports whether t has come. If it has not, a pass will run then.
func (r *reconciler) due(t time.Time) bool {
	if !t.After(time.Now()) {
		return true
	}
	r.wakeBy(t)
	return false
}

// after returns the time that is d from now, and sees that a pass runs by then.
func (r *reconciler) after(d time.Duration) time.Time {
	t := time.Now().Add(d)
	r.wakeBy(t)
	return t
}

func (r *reconciler) wakeBy(t time.Time) {
	if t.Before(r.wakeAt) {
		r.wakeAt = t
	}
}

// refresh takes the store's changes, and compiles what they touched.
func (r *reconciler) refresh() {
	var changes []change
	r.view, changes = r.store.take()
	var services set.Set[string]
	var redefined []string
	everything := slices.ContainsFunc(changes, func(c change) bool { return c.settings })
	if everything {
		r.recompile()
	} else if slices.ContainsFunc(changes, func(c change) bool { return c.certificates }) {
		r.forgetRefusals()
		r.wantCertificates()
	}
	for _, c := range changes {
		for name := range c.services {
			services.Add(name)
			redefined = append(redefined, name)
		}
		for name := range c.servers {
			services.Add(name)
		}
		for k := range c.routes {
			r.wantRoute(k)
		}
		if c.settings || len(c.services) > 0 {
			r.reloads.reconsider()
		}
		if c.revision != 0 {
			r.seen, r.open = c.revision, append(r.open, r.withUnfinished(c))
		}
	}
	if !everything {
		for name := range services {
			r.wantBackend(name)
		}
	}
	// What needs no reload, HAProxy has as good as accepted.
	if (everything || len(redefined) > 0) && r.process.connected && r.process.foreign == "" && r.reframed == "" {
		r.prove(slices.DeleteFunc(redefined, func(name string) bool { return r.reshaped[name] != "" }))
	}
}

func (r *reconciler) recompile() {
	r.forgetRefusals()
	r.want = r.view.compile(r.store.secret, r.guest, r.certificates.refused)
	r.files.stale = true
	r.nextCount = time.Time{}
	r.compareAll()
}

func (r *reconciler) wantBackend(name string) {
	if b := r.view.backend(name, r.store.secret); b != nil {
		r.want.backends[name] = b
	} else {
		delete(r.want.backends, name)
	}
	r.compare(name)
	if endpoints.First(r.view, byDrain, name) != nil {
		r.nextCount = time.Time{}
	}
}

func (r *reconciler) wantRoute(k route.ID) {
	if decision, ok := r.view.routes().Lookup(k); ok {
		r.want.routes[k] = decision.Target.Value()
	} else {
		delete(r.want.routes, k)
	}
	r.dirtyRoutes.Add(k)
	r.files.stale = true
}

// compare notes what a backend needs: a look from the socket, and perhaps a reload.
func (r *reconciler) compare(name string) {
	r.files.stale = true
	have, want := r.have.backends[name], r.want.backends[name]
	delete(r.reshaped, name)
	if reason := reloadReason(poolOf(have), poolOf(want)); reason != "" {
		r.reshaped[name] = reason
	}
	delete(r.dirty, name)
	if have != nil && want != nil {
		r.dirty.Add(name)
		r.noteStarting(want)
		r.rampReadded(have, want)
	}
	r.adjust(name)
}

// poolOf returns a config with just the settings of a backend, which may be nil.
func poolOf(b *render.Backend) render.Config {
	if b == nil {
		return render.Config{}
	}
	return render.Config{Backends: []render.Backend{{Name: b.Name, Pool: b.Pool}}}
}

func (r *reconciler) compareAll() {
	r.reframed = reloadReason(r.have.frame(nil), r.want.frame(nil))
	r.certificates.dirty = true
	clear(r.reshaped)
	for _, m := range []model{r.have, r.want} {
		for name := range m.backends {
			r.compare(name)
		}
		for k := range m.routes {
			r.dirtyRoutes.Add(k)
		}
	}
}

func reloadReason(from, to render.Config) string {
	plan, err := render.Diff(from, to)
	if err != nil { // the reload will report it
		return err.Error()
	}
	return strings.Join(plan.Reload, "; ")
}

// expire runs the store's timers.
func (r *reconciler) expire() {
	if e := endpoints.First(r.view, byTimer); e != nil && r.due(e.Due) {
		_, _ = r.store.update(origin{}, (*txn).expire)
		r.after(0)
	}
}

// publish tells those who wait which changes are live.
func (r *reconciler) publish() {
	out := report{
		ready:   r.process.served,
		seen:    r.seen,
		open:    map[Revision]error{},
		haproxy: r.haproxyStatus(),
		trouble: r.process.trouble,
	}
	out.foreign = r.process.foreign != ""
	still := r.open[:0]
	for _, c := range r.open {
		socket, reload := r.awaits(c)
		refusal := r.refusal(c)
		if !socket && !reload && refusal == nil {
			r.history.stats.applied(time.Since(c.made))
			continue
		}
		still = append(still, c)
		out.open[c.revision] = refusal
		if reload && refusal == nil {
			out.open[c.revision] = r.reloads.err
		}
	}
	clear(r.open[len(still):])
	r.open = still
	for name := range r.reshaped {
		if r.have.backends[name] == nil {
			out.absent.Add(name)
		}
	}
	out.behind = maps.Clone(out.absent)
	for s := range r.socket.failures {
		out.behind.Add(s.backend)
	}
	r.progress.publish(out)
}

// awaits reports what a change is still waiting for.
func (r *reconciler) awaits(c change) (socket, reload bool) {
	if !r.process.connected {
		return true, false
	}
	foreign := r.process.foreign != ""
	reload = c.settings && r.reframed != "" || foreign && (c.settings || len(c.services) > 0)
	if c.certificates {
		socket = r.certificates.dirty
		reload = reload || r.certificatesAwaitReload()
	}
	for name := range c.services {
		socket = socket || r.dirty.Has(name)
		reload = reload || r.reshaped[name] != ""
	}
	for name := range c.servers {
		socket = socket || r.dirty.Has(name)
		reload = reload || r.serversAwaitReload(name)
	}
	for k := range c.routes {
		socket = socket || r.dirtyRoutes.Has(k)
		reload = reload || r.dirtyRoutes.Has(k) && r.routeAwaitsReload(k)
	}
	return socket, reload
}

func (r *reconciler) shutdown(ctx context.Context) error {
	r.store.close()
	r.refresh()
	if r.process.connected {
		r.stopParting()
		r.sync(ctx)
		r.publish()
		r.writeNow()
	}
	r.files.join()
	r.forgetWorkers()
	if h := r.view.settings().HAProxy; h.KeepRunning || h.MasterSocket != "" || !r.haproxy.Running() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	if err := r.haproxy.Shutdown(ctx); err != nil {
		return fmt.Errorf("stop HAProxy: %w", err)
	}
	return nil
}
