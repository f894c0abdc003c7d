package lb

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/retry"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// A subject is what a command changes: a backend, a frontend's map, or a frontend's certificates.
type subject struct {
	backend, frontend, certificates string
}

func subjectOf(c render.Command) subject { return subject{backend: c.Backend, frontend: c.Frontend} }

// needsReload is a change that the socket cannot make, however often it is tried.
type needsReload struct{ error }

type socketState struct {
	// failures holds what the socket has not managed to put right.
	failures map[subject]*failure
	// unsure is set when an exchange broke off, and HAProxy may have run any part of it.
	unsure bool
	retry  retry.Schedule
}

type failure struct {
	since time.Time
	tries int
	err   error
	// final is set when the socket is given up on, and a reload is to do the change.
	final bool
}

// sync sends what the socket can do, and reads it back on the same connection.
func (r *reconciler) sync(ctx context.Context) {
	defer r.syncCertificates(ctx)
	backends := slices.Sorted(maps.Keys(r.dirty))
	routes := r.sendableRoutes()
	if len(backends) == 0 && len(routes) == 0 || r.socket.unsure && !r.due(r.socket.retry.At) {
		return
	}
	failed, err := r.send(ctx, backends, routes)
	r.socket.unsure = err != nil

	outcomes := map[subject]error{}
	for _, name := range backends {
		outcomes[subject{backend: name}] = err
	}
	for _, k := range routes {
		outcomes[subject{frontend: k.Listener}] = err
	}
	maps.Copy(outcomes, failed)
	again := false
	for s, err := range outcomes {
		if r.settle(s, err) {
			delete(r.dirty, s.backend)
		} else {
			again = true
		}
	}
	for _, k := range routes {
		if outcomes[subject{frontend: k.Listener}] == nil {
			delete(r.dirtyRoutes, k)
			r.files.stale = true
		}
	}
	if again {
		r.socket.retry.Fail()
		r.wakeBy(r.socket.retry.At)
	} else if err == nil {
		r.socket.retry.Reset()
	}
}

// send returns why each subject that is still wrong is so.
func (r *reconciler) send(ctx context.Context, backends []string, routes []route.ID) (map[subject]error, error) {
	if r.socket.unsure { // or a repeated "add map" would leave two entries
		live, err := r.haproxy.Send(ctx, nil, r.query(backends, routes))
		if err != nil {
			return nil, err
		}
		r.absorb(live, backends, routes, nil)
	}
	plan, err := r.plan(backends, routes)
	failed := map[subject]error{}
	commands := plan.Commands
	if len(plan.Reload) > 0 { // find whose it is
		commands = nil
		for _, name := range backends {
			alone, _ := r.plan([]string{name}, nil)
			commands = append(commands, alone.Commands...)
			if len(alone.Reload) > 0 {
				failed[subject{backend: name}] = needsReload{errors.New(alone.Reload[0])}
			}
		}
		plan, _ = r.plan(nil, routes)
		commands = append(commands, plan.Commands...)
	}
	if err != nil || len(commands) == 0 {
		return failed, err
	}
	var sent set.Set[subject]
	for _, c := range commands {
		sent.Add(subjectOf(c))
	}
	backends = slices.DeleteFunc(slices.Clone(backends), func(name string) bool { return !sent.Has(subject{backend: name}) })
	live, err := r.haproxy.Send(ctx, commands, r.query(backends, routes))
	if err != nil {
		return nil, err
	}
	for _, refusal := range slices.Backward(live.Refused) {
		failed[subjectOf(refusal.Command)] = refusal
		delete(sent, subjectOf(refusal.Command))
	}
	r.absorb(live, backends, routes, sent)

	left, err := r.plan(backends, routes)
	for _, c := range left.Commands {
		if !c.MayFail && failed[subjectOf(c)] == nil { // a delete is tried again at each audit
			failed[subjectOf(c)] = errors.New("HAProxy does not show the effect of: " + c.Line)
		}
	}
	return failed, err
}

// settle notes how an attempt on a subject went, and reports whether the socket is done with it.
func (r *reconciler) settle(s subject, err error) bool {
	if err == nil {
		delete(r.socket.failures, s)
		r.recordRepairs(s)
		return true
	}
	f := r.socket.failures[s]
	if f == nil {
		f = &failure{since: time.Now()}
		r.socket.failures[s] = f
	}
	f.tries = f.tries + 1
	f.err = err
	// A first refusal may come of drift, which the read-back has now shown. Other
	// failures get longer: HAProxy 3 applies a new address only after it replies.
	refused := errors.As(err, new(haproxy.Refusal))
	f.final = f.final || errors.As(err, new(needsReload)) || refused && f.tries > 1 || f.tries > 3 && time.Since(f.since) > time.Second
	if f.final {
		r.after(0)
	}
	return f.final
}

func (r *reconciler) givenUp(s subject) bool {
	f := r.socket.failures[s]
	return f != nil && f.final
}

// plan diffs just the given backends and routes. It goes by the settings
// that HAProxy runs, whatever a coming reload will make of them.
func (r *reconciler) plan(backends []string, routes []route.ID) (render.Plan, error) {
	from := render.Config{Global: r.have.global}
	to := render.Config{Global: r.have.global}
	if len(routes) > 0 {
		had := map[route.ID]string{}
		wanted := map[route.ID]string{}
		for _, k := range routes {
			if value, ok := r.have.routes[k]; ok {
				had[k] = value
			}
			if value, ok := r.want.routes[k]; ok {
				wanted[k] = value
			}
		}
		from = r.have.frame(had)
		to = r.have.frame(wanted)
	}
	for _, name := range backends {
		if have, want := r.have.backends[name], r.want.backends[name]; have != nil && want != nil {
			from.Backends = append(from.Backends, *have)
			to.Backends = append(to.Backends, render.Backend{Name: name, Pool: have.Pool, Servers: r.serversFor(name)})
		}
	}
	return render.Diff(from, to)
}

func (r *reconciler) sendableRoutes() []route.ID {
	var routes []route.ID
	for k := range r.dirtyRoutes {
		if r.have.routes[k] == r.want.routes[k] {
			delete(r.dirtyRoutes, k)
		} else if !r.routeAwaitsReload(k) {
			routes = append(routes, k)
		}
	}
	return routes
}

// routeAwaitsReload reports whether a route must change along with a reload.
// Until then it stays as it is, and so never leads to a backend that is not there.
func (r *reconciler) routeAwaitsReload(k route.ID) bool {
	its := func(f render.Frontend) bool { return f.Name == k.Listener }
	if !slices.ContainsFunc(r.have.frontends, its) || !slices.ContainsFunc(r.want.frontends, its) || r.givenUp(subject{frontend: k.Listener}) {
		return true
	}
	value, wanted := r.want.routes[k]
	if !wanted {
		value = r.have.routes[k]
	}
	return slices.ContainsFunc(render.Backends(value), func(name string) bool { return r.reshaped[name] != "" && r.want.backends[name] != nil })
}

// serversAwaitReload reports whether only a reload can give a backend the servers that it should have.
func (r *reconciler) serversAwaitReload(name string) bool {
	return (r.have.backends[name] == nil) != (r.want.backends[name] == nil) || r.givenUp(subject{backend: name})
}

func (r *reconciler) query(backends []string, routes []route.ID) haproxy.Query {
	q := haproxy.Query{Backends: backends}
	for _, name := range backends {
		if b := r.have.backends[name]; b != nil && isLimited(b.Pool) { // only there does HAProxy show the limits
			q.Stats = append(q.Stats, name)
		}
	}
	for _, k := range routes {
		q.Entries = append(q.Entries, r.entry(k))
	}
	return q
}

func (r *reconciler) entry(k route.ID) haproxy.Entry {
	return haproxy.Entry{Map: r.have.global.MapPath(k.Listener), Key: k.Key}
}

// absorb takes what was read from HAProxy as what it has. The subjects in
// renewed have just accepted all the commands for their wanted generations.
func (r *reconciler) absorb(live haproxy.Live, backends []string, routes []route.ID, renewed set.Set[subject]) {
	for _, k := range routes {
		if value, ok := live.Entries[r.entry(k)]; ok {
			r.have.routes[k] = value
		} else {
			delete(r.have.routes, k)
		}
	}
	var news []healthNews
	for _, name := range backends {
		have, want := r.have.backends[name], r.want.backends[name]
		servers, ok := live.Servers[name]
		if have == nil || want == nil {
			continue
		}
		if !ok {
			delete(r.have.backends, name)
			r.compare(name)
			continue
		}
		// HAProxy does not know of generations, so they carry over from what was sent.
		known, checked := have.Servers, have.Pool.Check != nil
		if renewed.Has(subject{backend: name}) {
			known = want.Servers
		}
		if have.Pool.Snippet != "" {
			servers = slices.DeleteFunc(servers, func(s render.Server) bool { return have.Pool.InSnippet(s.Name) })
		}
		for i := range servers {
			s := &servers[i]
			if k, ok := carry.Find(have.Servers, s.Name); ok { // nor does it show this
				s.Backup = k.Backup
				s.MaxConn = k.MaxConn
			} else if k, ok := carry.Find(want.Servers, s.Name); ok {
				s.Backup = k.Backup
			}
			if k, ok := carry.Find(known, s.Name); ok {
				s.Generation = k.Generation
			}
			if stats, ok := live.Stats[name].Servers[s.Name]; ok && isLimited(have.Pool) {
				s.MaxConn = ownLimit(stats.Limit, have.Pool)
			}
			s.Unchecked = s.Unchecked && checked
			if s.Admin == render.Maint {
				s.Down = checked
			}
		}
		if slices.Equal(servers, want.Servers) {
			servers = want.Servers // one copy serves both
		} else if checked {
			news = append(news, healthOf(name, servers, want.Servers)...)
		}
		r.have.backends[name] = &render.Backend{Name: name, Pool: have.Pool, Servers: servers}
	}
	r.noteHealth(news)
}

// ownLimit returns the [render.Server.MaxConn] for a limit that HAProxy shows.
func ownLimit(shown int, pool render.Pool) int {
	switch shown {
	case pool.MaxConn:
		return 0
	case 0:
		return math.MaxInt32
	default:
		return shown
	}
}
