package reconcile

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/render"
)

// auditBatch is how many backends are read at a time. Changes go out between batches.
const auditBatch = 50

// The auditor reads back all that is ours in HAProxy, and none of the user's own
// sections. It repairs nothing itself: it corrects have, and the syncer does the rest.
type auditor struct {
	*env
	models  *models
	process *process
	syncer  *syncer

	// began is when the last round did, and queue holds the backends that it has yet to read.
	began time.Time
	queue []string
}

// auditSome reads the next batch of a round, or begins one if that is due.
func (a *auditor) auditSome(ctx context.Context) {
	if len(a.queue) == 0 {
		if !a.alarm.due(a.began.Add(a.settings.AuditInterval)) {
			return
		}
		a.began = time.Now()
		a.queue = a.models.have.backendNames()
		a.inspectMaps(ctx)
		a.store.Observe(Problem{Condition: DescriptorsLow, Err: a.checkDescriptors()})
	}
	batch := a.queue[:min(auditBatch, len(a.queue))]
	a.queue = a.queue[len(batch):]
	if !a.inspect(ctx, batch) {
		a.queue = nil
	}
	a.alarm.soon()
}

// auditAll does a whole round at once, and reports whether it could.
func (a *auditor) auditAll(ctx context.Context) bool {
	if !a.inspectMaps(ctx) || !a.inspect(ctx, a.models.have.backendNames()) {
		return false
	}
	a.began = time.Now()
	return true
}

// beginAgain has a new round begin at once.
func (a *auditor) beginAgain() {
	a.began = time.Time{}
	a.queue = nil
}

// noteLoad puts off a first round, since a new worker has had no time to drift.
func (a *auditor) noteLoad() {
	if a.began.IsZero() {
		a.began = time.Now()
	}
}

// watchStarting reads the backends in which a server is waiting for its first check.
func (a *auditor) watchStarting(ctx context.Context) {
	w := &a.models.starting
	if len(w.since) == 0 || !a.alarm.due(w.nextPoll) {
		return
	}
	backends, pause := w.next(a.models.want)
	a.inspect(ctx, backends)
	w.nextPoll = a.alarm.after(pause)
}

// inspect reads backends, and marks those that differ from what is wanted. It reports whether it could.
func (a *auditor) inspect(ctx context.Context, backends []string) bool {
	m := a.models
	before := make([]*render.Backend, len(backends))
	for i, name := range backends {
		before[i] = m.have.backends[name]
	}
	query := m.query(backends, nil)
	query.Progress = m.starting.awaitsFirstChecks()
	live, err := a.haproxy.Send(ctx, nil, query)
	if err != nil {
		return false // connect reports an HAProxy that cannot be reached
	}
	if query.Progress {
		m.starting.noteChecks(live, m.have)
	}
	m.absorb(live, backends, nil)

	for i, name := range backends {
		have := m.have.backends[name]
		servers := m.serversFor(name)
		if have == nil || m.want.backends[name] == nil || slices.Equal(have.Servers, servers) {
			continue
		}
		sub := subject{backend: name}
		if m.dirtyBackends.Has(name) || a.syncer.hasGivenUp(sub) {
			continue
		}
		want := render.Backend{Name: name, Pool: have.Pool, Servers: servers}
		m.dirtyBackends.Add(name)
		a.syncer.expectRepair(sub, drift(*before[i], *have, want)...)
	}
	return true
}

// inspectMaps reads every map, and marks the entries that differ from what is wanted. It reports whether it could.
func (a *auditor) inspectMaps(ctx context.Context) bool {
	m := a.models
	var q haproxy.Query
	for _, f := range m.have.frontends {
		q.Maps = append(q.Maps, m.have.global.MapPath(f.Name))
	}
	live, err := a.haproxy.Send(ctx, nil, q)
	if err != nil {
		return false
	}
	entries := func(yield func(route.ID, string) bool) {
		for i, f := range m.have.frontends {
			for key, value := range live.Maps[q.Maps[i]] {
				if !yield(route.ID{Listener: f.Name, Key: key}, value) {
					return
				}
			}
		}
	}
	if sameRoutes(entries, m.have.routes) { // whatever differs from want in have is marked already
		return true
	}

	last := m.have.routes
	m.have.routes = maps.Collect(entries)
	for _, routes := range []map[route.ID]string{last, m.have.routes} {
		for id := range routes {
			is, should := m.have.routes[id], m.want.routes[id]
			if is == should || m.dirtyRoutes.Has(id) {
				continue
			}
			m.dirtyRoutes.Add(id)
			a.syncer.expectRepair(subject{frontend: id.Listener}, routeDrift(id, is, should))
		}
	}
	return true
}

// sameRoutes is true in the usual case, and finds that out with no copy of the maps.
func sameRoutes(live iter.Seq2[route.ID, string], known map[route.ID]string) bool {
	count := 0
	for id, value := range live {
		if was, ok := known[id]; !ok || was != value {
			return false
		}
		count++
	}
	return count == len(known)
}
