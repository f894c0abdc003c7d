package carry

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Load makes maxconn and leastconn hold over all workers together. Each worker counts
// only its own connections, so the current one gets limits and weights that allow for the others'.
type Load struct {
	backends map[string]map[string]usage // by backend and server
	// Parting has the current worker leave part of each limit to its successor.
	Parting bool
}

// usage is what the workers have on one server.
type usage struct {
	old, current work
	// limit is the current worker's.
	limit int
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
				u, its := servers[name], workOn(s, max(waiting, 0))
				if i == 0 {
					u.current, u.limit = its, s.Limit
				} else {
					u.old = work{open: u.old.open + its.open, most: u.old.most + its.most}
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
	l.Parting = false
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

// Shared returns, in order, the backends on which an old worker has anything.
func (l *Load) Shared() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.backends)), func(backend string) bool {
		for _, u := range l.backends[backend] {
			if u.old.most > 0 {
				return false
			}
		}
		return true
	})
}

// Full reports whether a backend has a server with no place under its limit for a further worker.
// A limit of 1 cannot be shared, so there the best that can be had is a moment with nothing in flight.
func (l *Load) Full(b render.Backend) bool {
	return slices.ContainsFunc(b.Servers, func(s render.Server) bool {
		u := l.backends[b.Name][s.Name]
		switch {
		case b.Pool.MaxConn == 0 || s.Admin == render.Maint:
			return false
		case b.Pool.MaxConn == 1:
			return u.old.most+u.current.most > 0
		default:
			return u.all().most >= b.Pool.MaxConn
		}
	})
}

// ForCurrent returns a backend's servers as the current worker should have them.
func (l *Load) ForCurrent(b render.Backend) []render.Server {
	return l.adjust(b, func(u usage) (limit, elsewhere, here int) {
		limit = b.Pool.MaxConn - u.old.most
		if l.Parting { // it keeps what it uses and half of the rest, but leaves at least one
			limit = min((limit+u.current.most)/2, limit-1)
		}
		return limit, u.old.open, u.current.open
	})
}

// ForSuccessor returns them as the next worker should start with them.
func (l *Load) ForSuccessor(b render.Backend) []render.Server {
	return l.adjust(b, func(u usage) (limit, elsewhere, here int) {
		return b.Pool.MaxConn - u.all().most, u.all().open, 0
	})
}

// adjust takes, for each server, the worker's limit, and the connections that other workers and this one have on it.
func (l *Load) adjust(b render.Backend, share func(usage) (limit, elsewhere, here int)) []render.Server {
	usages := l.backends[b.Name]
	if usages == nil {
		return b.Servers
	}
	servers := slices.Clone(b.Servers)
	elsewhere, here := make([]int, len(servers)), 0
	for i, s := range servers {
		u, known := usages[s.Name]
		if !known {
			continue
		}
		limit, others, own := share(u)
		// HAProxy has no limit below 1: it takes 0 for none.
		if limit = max(limit, 1); limit < b.Pool.MaxConn {
			servers[i].MaxConn = limit
		}
		if competes(s) {
			elsewhere[i] = others
			here += own
		}
	}
	if b.Pool.Balance == "leastconn" {
		level(servers, elsewhere, here)
	}
	return servers
}

func competes(s render.Server) bool {
	return s.Admin == render.Ready && s.Weight > 0 && !s.Down && !s.Backup
}

// leastHorizon keeps one or two old connections from deciding where a burst of new ones goes.
const leastHorizon = 16

// level reweights servers so that a worker's own connections even out those that the servers have elsewhere.
//
// Weights can do that exactly for only one number of connections, the horizon.
// It is the number that would even things out or, once the worker has those, a quarter more than it has.
func level(servers []render.Server, elsewhere []int, here int) {
	var weights, others, busiest float64
	for i, s := range servers {
		if competes(s) {
			weights += float64(s.Weight)
			others += float64(elsewhere[i])
			busiest = max(busiest, float64(elsewhere[i])/float64(s.Weight))
		}
	}
	if others == 0 {
		return
	}
	horizon := max(busiest*weights-others, 1.25*float64(here), others/4, leastHorizon)
	perWeight := (others + horizon) / weights
	shares, top := make([]float64, len(servers)), 100
	for i, s := range servers {
		shares[i] = perWeight*float64(s.Weight) - float64(elsewhere[i])
		top = max(top, s.Weight)
	}
	scale := float64(top) / slices.Max(shares)
	for i, s := range servers {
		if s.Weight > 0 {
			servers[i].Weight = max(int(math.Round(shares[i]*scale)), 1)
		}
	}
}
