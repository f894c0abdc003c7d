package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

const rolePoll = 250 * time.Millisecond

// roles follows the servers whose check asks for a role, and closes the connections of a primary that has been demoted.
// HAProxy's own on-marked-down would also close them at a drain, and would miss those of old workers.
type roles struct {
	*env
	models  *models
	auditor *auditor

	// told has what the store has been told of each run.
	told     map[run]bool
	nextPoll time.Time
}

// A run is one process behind a server.
type run struct {
	haproxy.ServerName
	generation uint64
}

func hasRole(p render.Pool) bool { return p.Check != nil && p.Check.Role != "" }

// watch reads their backends, if that is due.
func (r *roles) watch(ctx context.Context) {
	m := r.models
	if len(m.withRoles) == 0 || !r.alarm.due(r.nextPoll) {
		return
	}
	r.nextPoll = r.alarm.after(rolePoll)
	backends := slices.Sorted(maps.Keys(m.withRoles))
	live, ok := r.auditor.read(ctx, haproxy.Query{Backends: backends, Progress: true})
	if !ok {
		return
	}

	var news RolesChanged
	found := map[run]bool{}
	for name, checks := range checksIn(live, m.running) {
		b := m.running.backends[name.Backend]
		server, _ := carry.Find(b.Servers, name.Server)
		id := run{ServerName: name, generation: server.Generation}
		standby := hasRole(b.Pool) && checks.Down && checks.WrongStatus
		told, isKnown := r.told[id]
		switch {
		case isKnown && (told == standby || !checks.Judged):
			found[id] = told
		case !checks.Judged:
		case standby && b.Pool.Check.Role == spec.Primary && r.haproxy.Cut(ctx, name) != nil: // the next look tries again
		default:
			found[id] = standby
			news = append(news, Role{Backend: name.Backend, Server: server, Standby: standby})
		}
	}
	r.told = found
	if len(news) > 0 {
		r.store.Observe(news)
		r.auditor.inspect(ctx, backends)
	}
}
