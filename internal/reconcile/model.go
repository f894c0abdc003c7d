package reconcile

import (
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/certs"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// A model is a [render.Config], kept so that one backend or route is cheap to change.
// Its backends and its list of frontends are shared between models: to change one, put a copy.
type model struct {
	global    render.Global
	frontends []render.Frontend // without their routes
	backends  map[string]*render.Backend
	routes    map[route.ID]string
	rules     map[rules.Entry]string
	// shapes has what each section has lines for, by its name. To change one, put a copy.
	shapes map[string][]string
	kinds  []render.Pool
}

// newModel returns a model with no frame, for an update that has everything, and the book that its rules come from.
func newModel(u Update) (model, *rulebook) {
	m := model{
		backends: u.Backends,
		routes:   make(map[route.ID]string, len(u.Routes)),
		rules:    map[rules.Entry]string{},
		shapes:   map[string][]string{},
	}
	book := newRulebook()
	book.enter(u, m, func(route.ID) {}, func(rules.Entry) {})
	book.reshaped = nil
	return m, book
}

func (m model) clone() model {
	m.backends = maps.Clone(m.backends)
	m.routes = maps.Clone(m.routes)
	m.rules = maps.Clone(m.rules)
	m.shapes = maps.Clone(m.shapes)
	return m
}

func (m model) backendNames() []string { return slices.Sorted(maps.Keys(m.backends)) }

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

func isChecked(p render.Pool) bool { return p.Check != nil }
func isLimited(p render.Pool) bool { return p.MaxConn > 0 }
func isRamped(p render.Pool) bool  { return p.SlowStart > 0 }

// lacks reports whether it has the section of a need, and that has no lines for it.
func (m model) lacks(need rules.Need) bool {
	return m.hasSection(need.Section) && !rules.Shape(m.shapes[need.Section]).Has(need.Name)
}

func (m model) hasSection(name string) bool {
	listener, isFrontend := rules.ListenerOf(name)
	return m.backends[name] != nil || isFrontend && m.frontend(listener) != nil
}

// shapeReason says why it needs a reload for a section to have the lines that another model's has, or is empty.
func (m model) shapeReason(section string, want model) string {
	name := rules.Shape(m.shapes[section]).Lacks(want.shapes[section])
	if name == "" || !m.hasSection(section) || !want.hasSection(section) {
		return ""
	}
	return rules.Need{Section: section, Name: name}.Reason()
}

// frontend returns the frontend with a name, or nil.
func (m model) frontend(name string) *render.Frontend {
	for i := range m.frontends {
		if m.frontends[i].Name == name {
			return &m.frontends[i]
		}
	}
	return nil
}

// admission returns the settings that may decide which clients a listener lets in. That is all but the ones known not to.
func (m model) admission(listener string) render.Config {
	f := *m.frontend(listener)
	f.HSTS, f.ServerHeader, f.ClientTimeout, f.ErrorPages, f.Challenges = 0, "", 0, nil, false
	if f.TLS != nil {
		f.TLS = &render.TLS{}
	}
	return render.Config{Global: render.Global{Defaults: m.global.Defaults}, Frontends: []render.Frontend{f}}
}

// config returns the whole model.
func (m model) config() render.Config {
	c := m.withRoutes(m.routes)
	c.Backends = make([]render.Backend, 0, len(m.backends))
	for _, b := range m.backends {
		c.Backends = append(c.Backends, *b)
	}

	runtime := worker.Runtime[render.Pool]{
		Shapes:   maps.Clone(m.shapes),
		Rules:    map[string]map[string]string{},
		Profiles: m.profileObstacle() == "",
		Spares:   m.spareObstacle() == "",
		Kinds:    m.kinds,
		Lua:      m.allowsLua(),
	}
	for _, name := range rules.Maps {
		runtime.Rules[name] = map[string]string{}
	}
	for e, value := range m.rules {
		runtime.Rules[e.Map][e.Key] = value
	}
	c.Runtime = runtime
	return c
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
	byListener := map[string]map[string]string{}
	for i, f := range c.Frontends {
		c.Frontends[i].Routes = map[string]string{}
		byListener[f.Name] = c.Frontends[i].Routes
	}
	for id, value := range routes {
		if entries := byListener[id.Listener]; entries != nil {
			entries[id.Key] = value
		}
	}
	return c
}

// A framer completes the store's frame with what only the loop knows.
type framer struct {
	// base is what must be known of the user's own config, if there is one.
	base         *worker.BaseConfig
	certificates certs.Pool
	// refused holds the IDs of the certificates that passed our checks, and not HAProxy's.
	refused set.Set[string]
}

func (f *framer) setFrame(m *model, frame Frame) {
	m.global = frame.Global
	m.global.Base = f.base
	m.global.Confinement = haproxy.Confinement(m.global)
	m.frontends = frame.Frontends
	m.kinds = frame.Kinds
	f.setCertificates(m)
}

func (f *framer) setCertificates(m *model) {
	m.frontends = slices.Clone(m.frontends)
	for i, frontend := range m.frontends {
		if frontend.TLS != nil {
			m.frontends[i].TLS = f.certificates.For(frontend.Name, f.refused)
		}
	}
}
