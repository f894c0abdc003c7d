package lb

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// compileChanges turns what some changes touched into what HAProxy should run.
func (v view) compileChanges(changes []reconcile.Change, secret []byte) reconcile.Update {
	var update reconcile.Update
	var services set.Set[string]
	var routes set.Set[route.ID]
	for _, c := range changes {
		if c.Settings {
			return v.compileAll(secret)
		}
		if c.Certificates && update.Certificates == nil {
			update.Certificates = v.compileCertificates(secret)
		}
		services.AddAll(c.Services)
		services.AddAll(c.Servers)
		routes.AddAll(c.Routes)
	}

	update.Backends = make(map[string]*render.Backend, len(services))
	for name := range services {
		update.Backends[name] = v.compileService(name, secret)
	}
	update.Routes = make(map[route.ID]string, len(routes))
	for id := range routes {
		update.Routes[id] = v.compileRoute(id)
	}
	return update
}

// compileAll turns the whole store into what HAProxy should run.
func (v view) compileAll(secret []byte) reconcile.Update {
	s := v.settings()
	update := reconcile.Update{
		Frame:        new(s.frame().compile(s.StateDir)),
		Certificates: v.compileCertificates(secret),
		Backends:     map[string]*render.Backend{},
		Routes:       map[route.ID]string{},
	}
	for _, name := range v.serviceNames() {
		if b := v.compileService(name, secret); b != nil {
			update.Backends[name] = b
		}
	}
	for c := range claims.All(v, primary) {
		update.Routes[c.ID] = v.compileRoute(c.ID)
	}
	return update
}

// compile returns the settings for the loop itself.
func (s *setup) compile() reconcile.Settings {
	out := reconcile.Settings{
		ReloadInterval: s.ReloadInterval,
		AuditInterval:  s.AuditInterval,
		MaxOldWorkers:  s.HAProxy.MaxOldWorkers,
		MasterSocket:   s.HAProxy.MasterSocket,
		KeepRunning:    s.HAProxy.KeepRunning,
		FrameTrial:     s.stage(),
	}
	if s.Refused != nil {
		out.RefusedFrame = &reconcile.RefusedFrame{
			Reason:  s.Reason,
			Compile: func() reconcile.Frame { return s.Refused.compile(s.StateDir) },
		}
	}
	return out
}

func (f frame) compile(stateDir string) reconcile.Frame {
	out := reconcile.Frame{Global: render.Global{
		Dir:       stateDir,
		AccessLog: f.AccessLog,
		Snippet:   f.Snippets.Global,
		Defaults:  f.Snippets.Defaults,
	}}
	for _, l := range f.Listeners {
		frontend := l.frontend()
		out.Frontends = append(out.Frontends, frontend)
		if l.Protocol == HTTPS && out.Global.HTTPSPort == 0 {
			out.Global.HTTPSPort = frontend.Bind.Port()
		}
	}
	if f.Exporter != "" {
		out.Frontends = append(out.Frontends, exporter(f.Exporter).frontend())
	}
	return out
}

func (v view) compileCertificates(secret []byte) *certs.Pool {
	pool := &certs.Pool{Secret: secret}
	for c := range certificates.All(v, primary) {
		pool.Offers = append(pool.Offers, certs.Offer{
			Bundle:   c.Bundle,
			Owner:    c.Owner,
			Name:     c.Name,
			Listener: c.Listener,
			Serves:   c.hosts(),
			Fallback: c.fallbackRank(),
		})
	}
	return pool
}

// fallbackRank is a certificate's claim to the clients that no other fits.
func (c *certificate) fallbackRank() int {
	switch {
	case c.Default && c.Owner == configOwner:
		return 3
	case c.Default:
		return 2
	case c.Owner == configOwner:
		return 1
	default:
		return 0
	}
}

// compileRoute returns the value of a map entry, or "" if nobody claims it.
func (v view) compileRoute(id route.ID) string {
	decision, ok := v.routes().Lookup(id)
	if !ok {
		return ""
	}
	return decision.Target.Value()
}

// compileService returns the backend for a service, or nil if no definition is in force.
func (v view) compileService(name string, secret []byte) *render.Backend {
	d := v.definition(name)
	if d == nil {
		return nil
	}
	return v.compileBackend(&d.Service, secret)
}

func (v view) compileBackend(s *Service, secret []byte) *render.Backend {
	listeners := v.settings().loadedListeners()
	pool := s.pool(listeners, v.cookieSecret(secret))
	pool.Rules = v.routes().BackendRules(s.routing(listeners), compileRoutes(v.routesOf(s.Name)))
	return &render.Backend{Name: s.Name, Pool: pool, Servers: compileServers(v.present(s.Name), pool.Check != nil)}
}

func compileServers(rows []*endpoint, checked bool) []render.Server {
	holders := addressHolders(rows)
	servers := make([]render.Server, 0, len(rows))
	for _, e := range rows {
		if !e.Target.IsValid() {
			continue
		}
		s := render.Server{
			Name:       e.Server,
			Address:    e.Target,
			Weight:     e.Weight,
			Backup:     e.Backup,
			Generation: e.Generation,
			Down:       checked && e.Health != passing,
		}
		if !e.enabled() {
			s.Admin = render.Maint
		} else if holders[e.Target] != e { // it is draining, or another has its address
			s.Weight = 0
		}
		servers = append(servers, s)
	}
	slices.SortFunc(servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) })
	return servers
}

// addressHolders picks one live endpoint for each address, so that the address gets one share of the traffic.
func addressHolders(rows []*endpoint) map[netip.AddrPort]*endpoint {
	holders := make(map[netip.AddrPort]*endpoint, len(rows))
	for _, e := range rows {
		if !e.live() || !e.Target.IsValid() {
			continue
		}
		if rival := holders[e.Target]; rival == nil || e.outranks(rival) {
			holders[e.Target] = e
		}
	}
	return holders
}

// outranks reports whether e gets an address that it shares: the latest to claim it does, once it has passed its check.
func (e *endpoint) outranks(rival *endpoint) bool {
	if passes := e.Health == passing; passes != (rival.Health == passing) {
		return passes
	}
	return e.Claimed > rival.Claimed
}
