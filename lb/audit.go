package lb

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// auditBatch is how many backends are read at a time. Changes go out between batches.
const auditBatch = 50

// The audit reads back all that is ours in HAProxy, and none of the user's own
// sections. It repairs nothing itself: it corrects have, and sync does the rest.
type auditState struct {
	began time.Time
	// queue holds the backends that this round has yet to read.
	queue []string
	// repairs holds the records of drift that is not put right yet.
	repairs map[subject][]Record

	// starting holds the backends to watch closely, each with the time of its last change.
	starting map[string]time.Time
	nextPoll time.Time
}

func (r *reconciler) auditSome(ctx context.Context) {
	if len(r.audit.queue) == 0 {
		interval := r.view.settings().AuditInterval
		if !r.due(r.audit.began.Add(interval)) {
			return
		}
		r.audit.began = time.Now()
		r.audit.queue = slices.Sorted(maps.Keys(r.have.backends))
		r.inspectMaps(ctx)
	}
	n := min(auditBatch, len(r.audit.queue))
	batch := r.audit.queue[:n]
	r.audit.queue = r.audit.queue[n:]
	if !r.inspect(ctx, batch) {
		r.audit.queue = nil
	}
	r.after(0)
}

// inspect reads backends, and marks those that differ from what is wanted. It reports whether it could.
func (r *reconciler) inspect(ctx context.Context, backends []string) bool {
	before := make([]*render.Backend, len(backends))
	for i, name := range backends {
		before[i] = r.have.backends[name]
	}
	live, err := r.haproxy.Send(ctx, nil, r.query(backends, nil))
	if err != nil {
		return false // connect reports an HAProxy that cannot be reached
	}
	r.absorb(live, backends, nil, nil)
	for i, name := range backends {
		have := r.have.backends[name]
		servers := r.serversFor(name)
		if have == nil || r.want.backends[name] == nil || slices.Equal(have.Servers, servers) {
			continue
		}
		want := render.Backend{Name: name, Pool: have.Pool, Servers: servers}
		if s := (subject{backend: name}); !r.dirty.Has(name) && !r.givenUp(s) {
			r.audit.repairs[s] = append(r.audit.repairs[s], drift(*before[i], *have, want)...)
			r.dirty.Add(name)
			r.after(0)
		}
	}
	return true
}

// drift describes the servers that someone else has changed since they were last read.
func drift(last, live, want render.Backend) []Record {
	var names set.Set[string]
	for _, s := range slices.Concat(live.Servers, want.Servers) {
		names.Add(s.Name)
	}
	var records []Record
	for _, name := range slices.Sorted(maps.Keys(names)) {
		was := describe(last, name)
		is := describe(live, name)
		should := describe(want, name)
		if slices.Equal(is, was) || slices.Equal(is, should) {
			continue
		}
		if len(is) > 1 && len(should) > 1 { // say only what differs
			both := slices.Clone(is)
			is = slices.DeleteFunc(is, func(s string) bool { return slices.Contains(should, s) })
			should = slices.DeleteFunc(should, func(s string) bool { return slices.Contains(both, s) })
		}
		id, _, _ := strings.Cut(name, ownerSeparator)
		records = append(records, repair(live.Name, id, strings.Join(is, ", "), strings.Join(should, ", ")))
	}
	return records
}

func describe(b render.Backend, server string) []string {
	s, ok := carry.Find(b.Servers, server)
	if !ok {
		return []string{"absent"}
	}
	checks := "checks on"
	switch {
	case s.Unchecked:
		checks = "checks off"
	case b.Pool.Check == nil && s.Down:
		checks = "marked down"
	case b.Pool.Check == nil:
		checks = "marked up"
	}
	words := []string{"address " + s.Address.String(), fmt.Sprint("weight ", s.Weight), "state " + s.Admin.String(), checks}
	if isLimited(b.Pool) {
		words = append(words, fmt.Sprint("maxconn ", cmp.Or(s.MaxConn, b.Pool.MaxConn)))
	}
	return words
}

func repair(service, id, before, after string) Record {
	return Record{
		Kind:    KindRepaired,
		Service: service,
		ID:      id,
		Cause:   "audit",
		Message: "was " + before + "; now " + after,
	}
}

// inspectMaps reads every map, and marks the entries that differ from what is wanted. It reports whether it could.
func (r *reconciler) inspectMaps(ctx context.Context) bool {
	var q haproxy.Query
	for _, f := range r.have.frontends {
		q.Maps = append(q.Maps, r.have.global.MapPath(f.Name))
	}
	live, err := r.haproxy.Send(ctx, nil, q)
	if err != nil {
		return false
	}
	if r.mapsAreAsKnown(q, live) {
		return true
	}
	last := r.have.routes
	r.have.routes = make(map[route.ID]string, len(last))
	for i, f := range r.have.frontends {
		for key, value := range live.Maps[q.Maps[i]] {
			r.have.routes[route.ID{Listener: f.Name, Key: key}] = value
		}
	}
	for _, routes := range []map[route.ID]string{last, r.have.routes} {
		for k := range routes {
			if is, should := r.have.routes[k], r.want.routes[k]; is != should && r.dirtyRoutes.Add(k) {
				s := subject{frontend: k.Listener}
				r.audit.repairs[s] = append(r.audit.repairs[s], repair("", "", describeRoute(k, is), describeRoute(k, should)))
				r.after(0)
			}
		}
	}
	return true
}

// mapsAreAsKnown is the usual case, and costs no memory. Whatever differs from want in have is marked already.
func (r *reconciler) mapsAreAsKnown(q haproxy.Query, live haproxy.Live) bool {
	count := 0
	for i, f := range r.have.frontends {
		for key, value := range live.Maps[q.Maps[i]] {
			if known, ok := r.have.routes[route.ID{Listener: f.Name, Key: key}]; !ok || known != value {
				return false
			}
			count++
		}
	}
	return count == len(r.have.routes)
}

func describeRoute(k route.ID, value string) string {
	if value == "" {
		return fmt.Sprintf("no route %s on %s", k.Key, k.Listener)
	}
	return fmt.Sprintf("route %s on %s to %s", k.Key, k.Listener, value)
}

func (r *reconciler) recordRepairs(s subject) {
	r.history.add(r.audit.repairs[s]...)
	delete(r.audit.repairs, s)
}
