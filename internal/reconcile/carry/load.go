package carry

import (
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Load makes maxconn and leastconn hold over all workers together. Each worker counts
// only its own connections, so the current one gets limits and weights that allow for the others'.
type Load struct {
	backends map[string]map[string]usage // by backend and server
	// trials has the servers on which the current worker is leaving room for its successor.
	trials map[haproxy.ServerName]limitTrial
}

// usage is what the workers have on one server.
type usage struct {
	old, current work
	// These are about the current worker.
	limit    int
	queued   int    // the requests in its queues that count on this server
	admitted uint64 // all the requests that it has let through
}

type work struct {
	// open is in flight, and most is how much there can be at once if no more requests arrive.
	open, most int
}

// Counts reports whether a pool goes by the connections that its servers have.
func Counts(p render.Pool) bool { return p.MaxConn > 0 || p.Balance == "leastconn" }

// Observe replaces what is known of the backends.
func (l *Load) Observe(backends []string, workers []haproxy.Worker) {
	l.backends = make(map[string]map[string]usage, len(backends))
	for _, backend := range backends {
		servers := map[string]usage{}
		for i, w := range workers {
			stats := w.Stats[backend]
			waiting := stats.Open
			for _, s := range stats.Servers {
				waiting -= s.Open
			}
			for name, s := range stats.Servers {
				u := servers[name]
				own := workOn(s, max(waiting, 0))
				if i == 0 {
					u.current = own
					u.limit = s.Limit
					u.admitted = s.Counts.Begun
					u.queued = s.Queued + (stats.Queued+len(stats.Servers)-1)/len(stats.Servers)
				} else {
					u.old = work{open: u.old.open + own.open, most: u.old.most + own.most}
				}
				servers[name] = u
			}
		}
		l.backends[backend] = servers
	}
}

// workOn allows for the requests that wait in the worker's queues, any of which may get this server.
func workOn(s haproxy.ServerStats, waiting int) work {
	if s.Limit == 0 || strings.HasPrefix(s.Status, "MAINT") {
		return work{open: s.Open, most: s.Open}
	}
	return work{open: s.Open, most: max(s.Open, min(s.Open+waiting, s.Limit))}
}

// Succeed notes that the current worker has become an old one. Until the next Observe, it is taken to use all of its limits.
func (l *Load) Succeed() {
	l.trials = nil
	for _, servers := range l.backends {
		for name, u := range servers {
			servers[name] = usage{old: u.all()}
		}
	}
}

// all is what a further worker must allow for.
func (u usage) all() work {
	return work{open: u.old.open + u.current.open, most: u.old.most + max(u.limit, u.current.most)}
}

// taken is how many places are in use, or spoken for.
func (u usage) taken() int { return u.old.most + u.current.most }

// Shared returns, in order, the backends on which an old worker has anything.
func (l *Load) Shared() []string {
	var shared []string
	for backend, servers := range l.backends {
		for _, u := range servers {
			if u.old.most > 0 {
				shared = append(shared, backend)
				break
			}
		}
	}
	slices.Sort(shared)
	return shared
}

// ForCurrent returns a backend's servers as the current worker should have them.
func (l *Load) ForCurrent(b render.Backend) []render.Server {
	return l.adjust(b, func(server string, u usage) share {
		limit := b.Pool.MaxConn - u.old.most
		if p, ok := l.trials[haproxy.ServerName{Backend: b.Name, Server: server}]; ok {
			limit = min(limit, p.limit)
		}
		return share{limit: limit, others: u.old, own: u.current.open}
	})
}

// ForSuccessor returns a backend's servers as the next worker should start with them.
func (l *Load) ForSuccessor(b render.Backend) []render.Server {
	return l.adjust(b, func(_ string, u usage) share {
		return share{limit: b.Pool.MaxConn - u.all().most, others: u.all()}
	})
}

// A share is one worker's part of a server: its limit, what the other workers have there, and what it has itself.
type share struct {
	limit  int
	others work
	own    int
}

func (l *Load) adjust(b render.Backend, shareOf func(server string, u usage) share) []render.Server {
	usages := l.backends[b.Name]
	if usages == nil {
		return b.Servers
	}
	servers := slices.Clone(b.Servers)
	shares := make([]share, len(servers))
	for i, s := range servers {
		u, known := usages[s.Name]
		if !known {
			continue
		}
		shares[i] = shareOf(s.Name, u)
		// HAProxy has no limit below 1: it takes 0 for none.
		if limit := max(shares[i].limit, 1); limit < b.Pool.MaxConn {
			servers[i].MaxConn = limit
		}
	}
	setAside(b, servers, shares)
	if b.Pool.Balance == "leastconn" {
		level(servers, shares)
	}
	return servers
}

// setAside gives no weight to the servers that other workers could fill: a place that is free
// between two of their requests is spoken for. If that leaves none, it goes by what is open now.
func setAside(b render.Backend, servers []render.Server, shares []share) {
	taken := func(i int) int { return shares[i].others.most }
	if !canSetAside(b, taken) {
		taken = func(i int) int { return shares[i].others.open }
	}
	if !canSetAside(b, taken) {
		return
	}
	for i := range servers {
		if taken(i) >= b.Pool.MaxConn {
			servers[i].Weight = 0
		}
	}
}

// canSetAside reports whether the servers that other workers fill can be given no weight: another
// must have room, and clients must not be tied to a server by a hash. It is given what each has taken.
func canSetAside(b render.Backend, taken func(i int) int) bool {
	if !slices.Contains([]string{"", "roundrobin", "leastconn"}, b.Pool.Balance) {
		return false
	}
	for i, s := range b.Servers {
		if competes(s) && taken(i) < b.Pool.MaxConn {
			return true
		}
	}
	return false
}

func competes(s render.Server) bool {
	return s.Admin == render.Ready && s.Weight > 0 && !s.Down && !s.Backup
}
