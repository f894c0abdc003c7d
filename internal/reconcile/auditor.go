package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// auditBatch is how many backends are read at a time. Changes go out between batches.
const auditBatch = 200

// The auditor reads back all that is ours in HAProxy, and none of the user's own
// sections. It repairs nothing itself: it corrects have, and the syncer does the rest.
type auditor struct {
	*env
	models  *models
	process *process
	placer  *placer
	syncer  *syncer

	// began is when the last round did, and queue holds the backends that it has yet to read.
	began time.Time
	queue []string
	// rounds counts the audits that have read the certificates.
	rounds int
	// sound has the last reading of each backend that was as it is wanted, and soundMaps that of the maps.
	sound     map[string]reading
	soundMaps mapReading
}

// A reading says that HAProxy showed a digest when it had just this backend.
type reading struct {
	have   *render.Backend
	digest haproxy.Digest
}

// auditSome reads the next batch of a round, or begins one if that is due.
func (a *auditor) auditSome(ctx context.Context) {
	if len(a.queue) == 0 {
		if !a.alarm.due(a.began.Add(a.settings.AuditInterval)) {
			return
		}
		a.began = time.Now()
		a.queue = slices.AppendSeq(make([]string, 0, len(a.models.running.backends)), maps.Keys(a.models.running.backends))
		maps.DeleteFunc(a.sound, func(name string, r reading) bool { return r.have != a.models.running.backends[name] })
		if a.inspectMaps(ctx) {
			a.inspectCertificates(ctx)
		}
		a.store.Observe(Problem{Condition: DescriptorsLow, Err: a.checkDescriptors()})
		a.store.Observe(Problem{Condition: LogFailing, Err: a.checkAccessLog()})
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
	if !a.inspectMaps(ctx) || !a.inspect(ctx, a.models.running.backendNames()) {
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

// read asks the current worker. It reports false if there is no answer, which connect looks into, or if someone
// else has reloaded. That must be followed first: the new worker has only the health that was in the files.
func (a *auditor) read(ctx context.Context, q haproxy.Query) (haproxy.Live, bool) {
	q.Info = true
	live, err := a.haproxy.Send(ctx, nil, q)
	replaced := err == nil && live.PID != a.process.worker()
	if replaced {
		a.process.lookSoon()
	}
	return live, err == nil && !replaced
}

// inspect reads backends, and marks those that differ from what is wanted. It reports whether it could.
func (a *auditor) inspect(ctx context.Context, backends []string) bool {
	m := a.models
	query := m.query(backends, nil)
	query.Progress = m.starting.awaitsFirstChecks()
	query.Digests = make([]haproxy.Digest, len(backends))
	for i, name := range backends {
		if last := a.sound[name]; last.have == m.running.backends[name] && !query.Progress {
			query.Digests[i] = last.digest
		}
	}
	live, ok := a.read(ctx, query)
	if !ok {
		return false
	}
	if query.Progress {
		m.starting.noteChecks(live, m.running)
	}

	before := map[string]reading{}
	for i, name := range backends {
		if live.Digests[i] != query.Digests[i] {
			before[name] = reading{have: m.running.backends[name], digest: live.Digests[i]}
		}
	}
	m.absorb(live, slices.Sorted(maps.Keys(before)), nil)
	for name, r := range before {
		a.compare(name, r)
	}
	return true
}

// compare compares a backend that has just been read with what is wanted. The reading has what it was taken to be.
func (a *auditor) compare(name string, before reading) {
	m := a.models
	have := m.running.backends[name]
	if have == nil || m.want.backends[name] == nil {
		return
	}
	sub := subject{backend: name}
	servers := m.serversFor(name)
	switch {
	case !slices.Equal(have.Servers, servers):
		if !m.dirtyBackends.Has(name) && !a.syncer.hasGivenUp(sub) {
			m.dirtyBackends.Add(name)
			want := render.Backend{Name: name, Pool: have.Pool, Servers: servers}
			a.syncer.expectRepair(sub, drift(*before.have, *have, want)...)
		}
	case !isLimited(have.Pool): // a digest does not cover the limits
		a.sound[name] = reading{have: have, digest: before.digest}
	}
}
