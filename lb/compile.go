package lb

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// A model is a render.Config, kept so that one backend or route is cheap to change.
type model struct {
	global    render.Global
	frontends []render.Frontend // without their routes
	backends  map[string]*render.Backend
	routes    map[route.ID]string
}

func (m model) clone() model {
	m.backends = maps.Clone(m.backends)
	m.routes = maps.Clone(m.routes)
	return m
}

// backendsWhere returns, in order, the backends whose settings pass a test.
func (m model) backendsWhere(test func(render.Pool) bool) []string {
	var names []string
	for name, b := range m.backends {
		if test(b.Pool) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// frame returns the global settings and the frontends, with the given routes and no certificates.
func (m model) frame(routes map[route.ID]string) render.Config {
	c := m.withRoutes(routes)
	for i, f := range c.Frontends {
		if f.TLS != nil {
			c.Frontends[i].TLS = &render.TLS{Default: render.Certificate{ID: "any"}}
		}
	}
	return c
}

func (m model) withRoutes(routes map[route.ID]string) render.Config {
	c := render.Config{Global: m.global, Frontends: slices.Clone(m.frontends)}
	byName := map[string]map[string]string{}
	for i, f := range c.Frontends {
		c.Frontends[i].Routes = map[string]string{}
		byName[f.Name] = c.Frontends[i].Routes
	}
	for k, value := range routes {
		if entries := byName[k.Listener]; entries != nil {
			entries[k.Key] = value
		}
	}
	return c
}

func (m model) config() render.Config {
	c := m.withRoutes(m.routes)
	c.Backends = make([]render.Backend, 0, len(m.backends))
	for _, b := range m.backends {
		c.Backends = append(c.Backends, *b)
	}
	return c
}

// compile turns the whole store into what HAProxy should run, less the certificates that it has refused.
func (v view) compile(secret []byte, guest *render.Guest, refused set.Set[string]) model {
	m := model{backends: map[string]*render.Backend{}, routes: map[route.ID]string{}}
	m.setFrame(v.settings().Config, guest)
	for _, name := range v.serviceNames() {
		if b := v.backend(name, secret); b != nil {
			m.backends[name] = b
		}
	}
	for c := range claims.All(v, primary) {
		decision, _ := v.routes().Lookup(c.ID)
		m.routes[c.ID] = decision.Target.Value()
	}
	m.setCertificates(v, secret, refused)
	return m
}

func (m *model) setFrame(config Config, guest *render.Guest) {
	m.global = render.Global{
		Dir:       config.StateDir,
		Guest:     guest,
		AccessLog: config.AccessLog,
		Snippet:   config.Snippets.Global,
		Defaults:  config.Snippets.Defaults,
	}
	m.global.Confinement = haproxy.Confinement(m.global)
	m.frontends = nil
	for _, l := range config.Listeners {
		f := l.frontend()
		m.frontends = append(m.frontends, f)
		if l.Protocol == HTTPS {
			m.global.HTTPSPort = cmp.Or(m.global.HTTPSPort, f.Bind.Port())
		}
	}
	if config.HAProxy.Exporter != "" {
		m.frontends = append(m.frontends, exporter(config.HAProxy.Exporter).frontend())
	}
}

// backend returns the backend for a service, or nil if no definition is in force.
func (v view) backend(service string, secret []byte) *render.Backend {
	d := v.definition(service)
	if d == nil {
		return nil
	}
	return v.backendOf(&d.Service, secret)
}

func (v view) backendOf(service *Service, secret []byte) *render.Backend {
	listeners := v.settings().loadedListeners()
	b := &render.Backend{Name: service.Name, Pool: service.pool(listeners, v.cookieSecret(secret))}
	b.Pool.Rules = v.routes().BackendRules(service.routing(listeners), compileRoutes(v.routesOf(service.Name)))
	rows := v.present(service.Name)
	holders := addressHolders(rows)
	b.Servers = make([]render.Server, 0, len(rows))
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
			Down:       b.Pool.Check != nil && e.Health != passing,
		}
		if !e.enabled() {
			s.Admin = render.Maint
		} else if holders[e.Target] != e { // it is draining, or another has its address
			s.Weight = 0
		}
		b.Servers = append(b.Servers, s)
	}
	slices.SortFunc(b.Servers, func(a, b render.Server) int { return strings.Compare(a.Name, b.Name) })
	return b
}

// present returns a service's endpoints, less those that were removed.
func (v view) present(service string) []*endpoint {
	var rows []*endpoint
	for e := range endpoints.All(v, primary, service) {
		if !e.Removed {
			rows = append(rows, e)
		}
	}
	return rows
}

// addressHolders picks one live endpoint for each address, so that the address
// gets one share of the traffic. It is the latest to claim it, once that one has passed its check.
func addressHolders(rows []*endpoint) map[netip.AddrPort]*endpoint {
	holders := make(map[netip.AddrPort]*endpoint, len(rows))
	for _, e := range rows {
		if !e.live() || !e.Target.IsValid() {
			continue
		}
		rival := holders[e.Target]
		if rival == nil {
			holders[e.Target] = e
		} else if passes := e.Health == passing; passes == (rival.Health == passing) && e.Claimed > rival.Claimed || passes && rival.Health != passing {
			holders[e.Target] = e
		}
	}
	return holders
}

func (s Service) pool(listeners route.Listeners, secret []byte) render.Pool {
	p := render.Pool{
		Mode:       s.mode(listeners),
		Balance:    string(cmp.Or(s.Balance, RoundRobin)),
		HashHeader: s.HashHeader,
		Check:      s.Health.check(),
		HTTP2:      s.Protocol == HTTP2 || s.Protocol == GRPC,
		SendProxy:  s.SendProxy,
		MaxConn:    s.MaxConn,
		SlowStart:  s.SlowStart,
		Timeouts:   render.Timeouts(s.Timeouts),
		Retries:    s.Retries,
		Replay:     string(cmp.Or(s.Replay, ReplayIdempotent)),
		Snippet:    s.Snippet,
	}
	if s.TLS != nil {
		p.ServerTLS = &render.ServerTLS{Name: s.TLS.ServerName, CAFile: s.TLS.CAFile, Insecure: s.TLS.Insecure}
	}
	if s.Sticky.Cookie != "" {
		if s.Sticky.Secret != "" {
			secret = []byte(s.Sticky.Secret)
		}
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(s.Name))
		p.Cookie = &render.Cookie{Name: s.Sticky.Cookie, Key: hex.EncodeToString(mac.Sum(nil)[:16])}
	}
	return p
}

func (h Health) check() *render.Check {
	if h.Type == HealthNone {
		return nil
	}
	if h.Type == HealthHTTP || h.asksHTTP() {
		h.Path = cmp.Or(h.Path, "/")
	}
	return &render.Check{
		Path:     h.Path,
		Method:   strings.ToUpper(h.Method),
		Host:     h.Host,
		Status:   strings.ReplaceAll(h.Status, " ", ""),
		Body:     h.Body,
		Port:     h.Port,
		Interval: cmp.Or(h.Interval, 2*time.Second),
		Timeout:  h.Timeout,
		Rise:     cmp.Or(h.Rise, 1),
		Fall:     cmp.Or(h.Fall, 2),
	}
}
