package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/render"
)

// A subject is what a command changes: a backend, a frontend's map, or a frontend's certificates.
type subject struct {
	backend, frontend, certificates string
}

func subjectOf(c render.Command) subject { return subject{backend: c.Backend, frontend: c.Frontend} }

// needsReload is a change that the socket cannot make, however often it is tried.
type needsReload struct{ error }

// The syncer sends what the socket can change, and reads it back on the same connection.
type syncer struct {
	*env
	models *models

	// failures holds what the socket has not managed to put right.
	failures map[subject]*failure
	// repairs holds what the audit found, until it is put right.
	repairs map[subject]Repaired
	// unsure is set when an exchange broke off, and HAProxy may have run any part of it.
	unsure   bool
	attempts wake.Backoff
	// delayedRoutes could be sent, but must wait for others that cannot.
	delayedRoutes set.Set[route.ID]
	// unruled holds the backends with a route whose rules wait for a reload. No server may enter those meanwhile.
	unruled set.Set[string]
	// parked is set while the worker keeps requests waiting, until it has what changed while it loaded.
	parked bool
	// nextSweep is when to look for entries of rules that have expired.
	nextSweep time.Time
}

type failure struct {
	since time.Time
	tries int
	err   error
	// final is set when the socket is given up on, and a reload is to make the change.
	final bool
}

func newSyncer(e *env, m *models) *syncer {
	return &syncer{
		env:      e,
		models:   m,
		failures: map[subject]*failure{},
		repairs:  map[subject]Repaired{},
		attempts: wake.NewBackoff(2*time.Millisecond, time.Second),
	}
}

// sync puts right all that is dirty, and needs no reload. Routes come last, since they count on the rest.
func (s *syncer) sync(ctx context.Context) {
	s.beginWaits(ctx)
	s.syncCertificates(ctx)
	s.syncRules(ctx)
	s.syncServersAndRoutes(ctx, slices.Sorted(maps.Keys(s.models.dirtyBackends)), s.sendableRoutes(), nil)
	s.reviewWaits(ctx)
	s.reviewUnderstudies(ctx)
}

// unpark has a worker serve the requests that it has parked, unless the last exchange may have left it behind.
func (s *syncer) unpark(ctx context.Context) {
	behind := s.unsure && len(s.models.dirtyBackends) > 0
	if s.parked && !behind {
		s.parked = !s.haproxy.Unpark(ctx)
	}
}

// syncChangedInLoad sends the servers that have changed since a load began, with some verdicts on their health.
// It leaves alone the other backends, whose checks may have been paused for the load.
func (s *syncer) syncChangedInLoad(ctx context.Context, verdicts ...render.Command) {
	m := s.models
	backends := slices.Sorted(maps.Keys(m.changedInLoad))
	backends = slices.DeleteFunc(backends, func(name string) bool { return !m.dirtyBackends.Has(name) })
	s.beginWaits(ctx)
	s.syncServersAndRoutes(ctx, backends, nil, verdicts)
	s.reviewWaits(ctx)
}

func (s *syncer) syncServersAndRoutes(ctx context.Context, backends []string, routes []route.ID, verdicts []render.Command) {
	if len(backends) == 0 && len(routes) == 0 {
		return
	}
	if s.unsure && !s.alarm.due(s.attempts.At) {
		return
	}
	failed, err := s.send(ctx, backends, routes, verdicts)
	s.unsure = err != nil

	outcomes := map[subject]error{}
	for _, name := range backends {
		outcomes[subject{backend: name}] = err
	}
	for _, id := range routes {
		outcomes[subject{frontend: id.Listener}] = err
	}
	maps.Copy(outcomes, failed)

	again := false
	for sub, outcome := range outcomes {
		if s.settle(sub, outcome) {
			delete(s.models.dirtyBackends, sub.backend)
		} else {
			again = true
		}
	}
	for _, id := range routes {
		if outcomes[subject{frontend: id.Listener}] == nil {
			delete(s.models.dirtyRoutes, id)
			s.models.markUnwritten()
		}
	}
	if again {
		s.attempts.Fail()
		s.alarm.by(s.attempts.At)
	} else if err == nil {
		s.attempts.Reset()
	}
}

// send returns why each subject that is still wrong is so.
func (s *syncer) send(
	ctx context.Context, backends []string, routes []route.ID, verdicts []render.Command,
) (map[subject]error, error) {
	m := s.models
	if s.unsure { // read first, or a repeated "add map" would leave two entries
		live, err := s.haproxy.Send(ctx, nil, m.query(backends, routes))
		if err != nil {
			return nil, err
		}
		m.absorbRoutes(live, routes)
		m.absorb(live, backends, nil)
	}
	commands, failed, err := s.commands(backends, routes)
	commands = append(commands, verdicts...)
	if err != nil || len(commands) == 0 {
		return failed, err
	}

	var sent set.Set[subject]
	for _, c := range commands {
		sent.Add(subjectOf(c))
	}
	backends = slices.DeleteFunc(slices.Clone(backends), func(name string) bool { return !sent.Has(subject{backend: name}) })
	live, err := s.haproxy.Send(ctx, commands, m.query(backends, routes))
	if err != nil {
		return nil, err
	}
	for _, refusal := range slices.Backward(live.Refused) { // so that each subject keeps its first
		failed[subjectOf(refusal.Command)] = refusal
		delete(sent, subjectOf(refusal.Command))
	}
	m.absorbRoutes(live, routes)
	m.absorb(live, backends, sent)

	left, err := s.plan(backends, routes)
	for _, c := range left.Commands {
		if !c.MayFail && failed[subjectOf(c)] == nil { // a delete is tried again at each audit
			failed[subjectOf(c)] = noEffect(c)
		}
	}
	return failed, err
}

func noEffect(c render.Command) error {
	return errors.New("HAProxy does not show the effect of: " + rules.Redact(c.Line))
}

// commands returns the commands for some backends and routes, and the backends that the socket cannot wholly change.
func (s *syncer) commands(backends []string, routes []route.ID) ([]render.Command, map[subject]error, error) {
	failed := map[subject]error{}
	plan, err := s.plan(backends, routes)
	if len(plan.Reload) == 0 {
		return plan.Commands, failed, err
	}

	// Plan each backend alone, to find which needs the reload.
	var commands []render.Command
	for _, name := range backends {
		alone, _ := s.plan([]string{name}, nil)
		commands = append(commands, alone.Commands...)
		if len(alone.Reload) > 0 {
			failed[subject{backend: name}] = needsReload{errors.New(alone.Reload[0])}
		}
	}
	plan, _ = s.plan(nil, routes)
	return append(commands, plan.Commands...), failed, nil
}

// plan diffs just the given backends and routes. It goes by the settings
// that HAProxy runs, whatever a coming reload will make of them.
func (s *syncer) plan(backends []string, routes []route.ID) (render.Plan, error) {
	m := s.models
	from := render.Config{Global: m.running.global}
	to := from
	if len(routes) > 0 {
		from = m.running.frame(pick(m.running.routes, routes))
		to = m.running.frame(pick(m.want.routes, routes))
	}
	from.Runtime.NamesPools = m.inventory.NamesPools
	var keptOut []string
	for _, name := range backends {
		have := m.running.backends[name]
		if have == nil || m.want.backends[name] == nil {
			continue
		}
		servers := m.serversFor(name)
		if s.unruled.Has(name) && hasEntrants(have.Servers, servers) {
			servers = withoutEntrants(have.Servers, servers)
			keptOut = append(keptOut, "an endpoint of "+name+" must not serve before the new rules of its routes are in force")
		}
		from.Backends = append(from.Backends, *have)
		to.Backends = append(to.Backends, render.Backend{Name: name, Pool: have.Pool, Servers: servers})
	}
	plan, err := render.Diff(from, to)
	plan.Reload = append(plan.Reload, keptOut...)
	return plan, err
}

func pick(all map[route.ID]string, ids []route.ID) map[route.ID]string {
	some := map[route.ID]string{}
	for _, id := range ids {
		if value, ok := all[id]; ok {
			some[id] = value
		}
	}
	return some
}
