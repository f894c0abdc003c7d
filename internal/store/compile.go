package store

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/compile"
	"github.com/lbctl/lbctl/internal/reconcile"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/lb/spec"
	"github.com/lbctl/lbctl/render"
)

// compileChanges turns what some changes touched into what HAProxy should run. It adds to each the routes that it bears on.
func (v View) compileChanges(changes []reconcile.Change, secret []byte) reconcile.Update {
	for i := range changes { // each is live only once its routes are, whatever the others have changed
		if c := &changes[i]; !c.Settings {
			v.widen(c)
		}
	}
	return v.compileTouched(changes, secret)
}

// compileTouched is compileChanges for changes that have their routes.
func (v View) compileTouched(changes []reconcile.Change, secret []byte) reconcile.Update {
	var update reconcile.Update
	var services, redefined set.Set[string]
	var routes set.Set[route.ID]
	for _, c := range changes {
		if c.Settings {
			return v.CompileAll(secret)
		}
		if c.Certificates && update.Certificates == nil {
			update.Certificates = v.compileCertificates(secret)
		}
		services.AddAll(c.Services)
		services.AddAll(c.Servers)
		redefined.AddAll(c.Services)
		routes.AddAll(c.Routes)
	}
	update.Backends = make(map[string]*render.Backend, len(services))
	for name := range services {
		update.Backends[name] = v.compileService(name, secret)
	}
	v.compileRouting(&update, redefined, routes)
	compileCookies(&update)
	if slices.ContainsFunc(changes, func(c reconcile.Change) bool { return c.LoginHosts }) {
		update.Rules[reconcile.RuleUser{LoginHosts: true}] = v.loginEntries()
	}
	return update
}

// widen adds to a change the routes that lead to its services, since their entries cover those services' rules,
// and the entries that change along with its routes.
func (v View) widen(c *reconcile.Change) {
	for name := range c.Services {
		for _, claim := range v.Routing().Leading(name) {
			c.Routes.Add(claim.ID)
		}
		for _, claim := range v.Routing().ClaimsBy(name) { // a split that has no usable share falls back to it
			c.Routes.Add(claim.ID)
		}
	}
	c.Routes = v.Routing().Affected(c.Routes)
}

// CompileAll turns the whole store into what HAProxy should run. The view must not be a transaction's.
func (v View) CompileAll(secret []byte) reconcile.Update {
	s := v.Setup()
	update := reconcile.Update{
		Frame:        new(s.frame().compile(s.StateDir)),
		Certificates: v.compileCertificates(secret),
		Backends:     map[string]*render.Backend{},
	}
	var services set.Set[string]
	for _, name := range v.serviceNames() {
		if v.hasBackend(name) {
			services.Add(name)
		}
	}
	var backends sync.WaitGroup // the two halves take about as long, and HAProxy's start waits for both
	backends.Go(func() {
		for name := range services {
			update.Backends[name] = v.compileService(name, secret)
		}
	})
	var routes set.Set[route.ID]
	for c := range claims.All(v, primary) {
		routes.Add(c.Entry())
		routes.Add(c.Site())
	}
	v.compileRouting(&update, services, routes)
	update.Rules[reconcile.RuleUser{LoginHosts: true}] = v.loginEntries()
	if len(s.unserved) > 0 && !v.HasOwnConfig() { // so that a source's first service needs no reload
		update.Rules[reconcile.RuleUser{Sources: true}] = []rules.Part{v.standIns()}
	}
	backends.Wait()
	compileCookies(&update)
	return update
}

// compileCookies gives an update the entries by which a split knows the sticky cookies of its backends.
func compileCookies(update *reconcile.Update) {
	for name, b := range update.Backends {
		if parts := compile.Cookies(b); len(parts) > 0 || update.Frame == nil {
			update.Rules[reconcile.RuleUser{Cookies: name}] = parts
		}
	}
}

// compileRouting gives an update the entries of some routes, and the rules of those and of some services.
func (v View) compileRouting(update *reconcile.Update, services set.Set[string], routes set.Set[route.ID]) {
	compiler := route.NewCompiler(v.Routing())
	update.Routes = make(map[route.ID]string, len(routes))
	update.Rules = make(map[reconcile.RuleUser][]rules.Part, len(routes)+len(services))
	update.Sites = map[route.ID]map[string]string{}
	for id := range routes {
		update.Routes[id], update.Rules[reconcile.RuleUser{Route: id}] = compiler.Route(id)
		if id == id.Site() {
			update.Sites[id], update.Rules[reconcile.RuleUser{Site: id}] = compiler.Site(id)
		}
	}
	if update.Certificates != nil {
		update.Rules[reconcile.RuleUser{ACME: true}] = v.challenges()
	}
	for name := range services {
		parts := compiler.Service(name)
		if v.hasBackend(name) && v.Waits(name) {
			parts = append(parts, v.standIns())
		}
		update.Rules[reconcile.RuleUser{Service: name}] = parts
	}
}

// standIns returns the part that lets the requests of every HTTP listener wait again.
func (v View) standIns() rules.Part {
	var names []string
	for _, l := range v.Setup().LoadedListeners() {
		if l.Mode() == render.HTTP {
			names = append(names, l.Name)
		}
	}
	return rules.StandIns(names)
}

// compileService returns the backend for a service, or nil if no definition is in force, or the backend is the user's.
func (v View) compileService(name string, secret []byte) *render.Backend {
	if !v.hasBackend(name) {
		return nil
	}
	return v.compileBackend(v.Service(name), secret)
}

func (v View) hasBackend(service string) bool {
	d := v.Definition(service)
	return d != nil && !d.Service.IsExisting()
}

// eagerInterval is how often an endpoint is checked that is not up, if requests may be waiting for it.
const eagerInterval = 200 * time.Millisecond

func (v View) compileBackend(s *spec.Service, secret []byte) *render.Backend {
	listeners := v.Setup().LoadedListeners()
	pool := compile.Pool(*s, listeners, v.cookieSecret(secret))
	pool.ErrorPages = v.Routing().BackendPages(v.routed(s), compile.Routes(v.routesOf(s.Name)))
	if check := pool.Check; check != nil && v.unserved(s.Name) > 0 && check.Interval > eagerInterval {
		check.DownInterval = eagerInterval
	}
	servers := compileServers(v.Present(s.Name), pool)
	if t := v.Trial(s.Name); t.Divides() {
		t.weigh(servers)
	}
	return &render.Backend{Name: s.Name, Pool: pool, Servers: servers}
}

func compileServers(rows []*Endpoint, pool render.Pool) []render.Server {
	holders := AddressHolders(rows)
	servers := make([]render.Server, 0, len(rows))
	for _, e := range rows {
		if !e.Target.IsValid() {
			continue
		}
		s := render.Server{
			Name:       e.Server,
			Address:    e.serverAddress(),
			Socket:     e.Socket(),
			Weight:     e.Weight,
			Backup:     e.Backup,
			Generation: e.Generation,
			Down:       pool.Check != nil && e.Health != Passing,
		}
		if !e.enabled() || e.Ejected() && pool.Cookie != nil { // a weight of 0 would leave it its sticky clients
			s.Admin = render.Maint
		} else if holders[e.Target] != e || e.Ejected() { // it is draining, or another has its address
			s.Weight = 0
		}
		servers = append(servers, s)
	}
	slices.SortFunc(servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) })
	return servers
}

// AddressHolders picks one live endpoint for each address, so that the address gets one share of the traffic.
func AddressHolders(rows []*Endpoint) map[netip.AddrPort]*Endpoint {
	holders := make(map[netip.AddrPort]*Endpoint, len(rows))
	for _, e := range rows {
		if !e.Live() || !e.Target.IsValid() {
			continue
		}
		if rival := holders[e.Target]; rival == nil || e.outranks(rival) {
			holders[e.Target] = e
		}
	}
	return holders
}

// outranks reports whether e gets an address that it shares: the latest to claim it does, once it has passed its check.
func (e *Endpoint) outranks(rival *Endpoint) bool {
	if passes := e.Health == Passing; passes != (rival.Health == Passing) {
		return passes
	}
	return e.Claimed > rival.Claimed
}
