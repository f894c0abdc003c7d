package reconcile

import (
	"cmp"
	"math"
	"slices"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// query asks for all that is needed to compare some backends and routes.
func (m *models) query(backends []string, routes []route.ID) haproxy.Query {
	q := haproxy.Query{Backends: backends}
	for _, name := range backends {
		if b := m.running.backends[name]; b != nil && isLimited(b.Pool) { // only its counters show the limits
			q.Stats = append(q.Stats, name)
		}
	}
	for _, id := range routes {
		if e := m.entry(id); !rules.IsPattern(id.Key) {
			q.Entries = append(q.Entries, e)
		} else if !slices.Contains(q.Maps, e.Map) { // a pattern cannot be looked up by itself
			q.Maps = append(q.Maps, e.Map)
		}
	}
	return q
}

func (m *models) entry(id route.ID) haproxy.Entry {
	if rules.IsPattern(id.Key) {
		list, pattern := rules.ParsePatternKey(id.Key)
		return haproxy.Entry{Map: m.haproxy.Path(worker.PatternFile(id.Listener, list)), Key: pattern}
	}
	return haproxy.Entry{Map: worker.MapPath(m.running.global.Dir, id.Listener), Key: id.Key}
}

// absorbRoutes takes the map entries that were read from HAProxy as what it has.
func (m *models) absorbRoutes(live haproxy.Live, routes []route.ID) {
	var lists set.Set[string]
	for _, id := range routes {
		e := m.entry(id)
		delete(m.running.routes, id)
		if value := cmp.Or(live.Entries[e], live.Maps[e.Map][e.Key]); value != "" {
			m.running.routes[id] = value
		}
		if rules.IsPattern(id.Key) && lists.Add(e.Map) {
			m.absorbPatterns(id.Listener, live.Maps[e.Map])
		}
	}
}

// absorbPatterns takes all of a list, which has copies if an exchange broke off while its patterns moved.
func (m *models) absorbPatterns(listener string, list map[string]string) {
	for pattern, value := range list {
		id := route.ID{Listener: listener, Key: rules.PatternKey(pattern)}
		if m.running.routes[id] != value {
			m.running.routes[id] = value
			m.dirtyRoutes.Add(id)
		}
	}
}

// absorb takes the servers that were read from HAProxy as what it has, and tells the store of their
// health. The backends in renewed have just accepted all the commands for their wanted generations.
func (m *models) absorb(live haproxy.Live, backends []string, renewed set.Set[subject]) {
	var news HealthChanged
	for _, name := range backends {
		have, want := m.running.backends[name], m.want.backends[name]
		if have == nil || want == nil {
			continue
		}
		if _, exists := live.Servers[name]; !exists {
			delete(m.running.backends, name)
			delete(m.inventory.Fingerprints, name)
			m.compare(name)
			continue
		}

		isRenewed := renewed.Has(subject{backend: name})
		servers := m.completeServers(live, have, want, isRenewed)
		if slices.Equal(servers, want.Servers) {
			servers = want.Servers // one copy serves both
		} else if isChecked(have.Pool) {
			news = append(news, healthOf(name, servers, want.Servers)...)
		}
		if !slices.Equal(servers, have.Servers) || have != want {
			m.running.backends[name] = &render.Backend{Name: name, Pool: have.Pool, Servers: servers}
		}
		if isRenewed {
			m.wantScouts(have, m.running.backends[name])
		}
	}
	m.tellHealth(news)
}

// completeServers returns our servers in a backend that was read, with what HAProxy does not show filled in.
func (m *models) completeServers(live haproxy.Live, have, want *render.Backend, renewed bool) []render.Server {
	servers := live.Servers[have.Name]
	isHelper := func(s render.Server) bool { return m.isHelper(have.Name, s) }
	if slices.ContainsFunc(servers, isHelper) {
		servers = slices.DeleteFunc(slices.Clone(servers), isHelper)
	}
	if have.Pool.Snippet != "" {
		servers = slices.DeleteFunc(servers, func(s render.Server) bool { return worker.InSnippet(have.Pool.Snippet, s.Name) })
	}
	// HAProxy does not know of generations, so they carry over from what was last sent.
	sent := have.Servers
	if renewed {
		sent = want.Servers
	}

	checked := isChecked(have.Pool)
	for i := range servers {
		s := &servers[i]
		if known, ok := carry.Find(have.Servers, s.Name); ok {
			s.Backup = known.Backup
			s.MaxConn = known.MaxConn
			s.Socket = known.Socket
		} else if wanted, ok := carry.Find(want.Servers, s.Name); ok {
			s.Backup = wanted.Backup
			s.Socket = wanted.Socket
		}
		if known, ok := carry.Find(sent, s.Name); ok {
			s.Generation = known.Generation
		}
		if stats, ok := live.Stats[have.Name].Servers[s.Name]; ok && isLimited(have.Pool) {
			s.MaxConn = ownLimit(stats.Limit, have.Pool)
		}
		s.Unchecked = s.Unchecked && checked
		if s.Admin == render.Maint {
			s.Down = checked
		}
	}
	return servers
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

// healthOf returns the servers whose checks say otherwise than the wanted ones do.
// It believes a server only while it is the very one that is wanted, and is being checked.
func healthOf(backend string, live, wanted []render.Server) HealthChanged {
	var news HealthChanged
	for _, s := range live {
		w, ok := carry.Find(wanted, s.Name)
		same := ok && s.Generation == w.Generation && s.Address == w.Address
		checked := s.Admin != render.Maint && !s.Unchecked
		if same && checked && s.Down != w.Down {
			news = append(news, Health{Backend: backend, Server: s})
		}
	}
	return news
}

func (m *models) tellHealth(news HealthChanged) {
	if len(news) > 0 {
		m.store.Observe(news)
	}
}
