package carry

import (
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// Ramps finishes the slow starts that HAProxy cannot, by raising the servers' weights step by step.
//
// HAProxy ramps a server that comes up. A new worker would give it its whole weight at once.
type Ramps struct {
	ramps map[string]map[string]ramp // by backend and server
}

type ramp struct {
	server render.Server
	began  time.Time
}

// A ramp begins at a sixteenth of the weight and rises by sixteenths, as HAProxy's own does.
const rampSteps = 16

// Begin ramps a server, as from the given time.
func (r *Ramps) Begin(backend string, s render.Server, began time.Time) {
	if r.ramps == nil {
		r.ramps = map[string]map[string]ramp{}
	}
	if r.ramps[backend] == nil {
		r.ramps[backend] = map[string]ramp{}
	}
	r.ramps[backend][s.Name] = ramp{server: s, began: began}
}

// Inherit takes over the ramps that a worker shows for a backend.
func (r *Ramps) Inherit(now time.Time, old haproxy.Live, b *render.Backend) {
	for _, s := range b.Servers {
		if p := old.Progress[haproxy.ServerName{Backend: b.Name, Server: s.Name}]; p.Ramping {
			r.Begin(b.Name, s, now.Add(-p.Age))
		}
	}
}

// Resume takes up the ramps of an earlier controller: a server that has only part of its weight is that far on.
func (r *Ramps) Resume(now time.Time, live []render.Server, wanted *render.Backend) {
	for _, want := range wanted.Servers {
		s, _ := Find(live, want.Name)
		if s.Address == want.Address && 0 < s.Weight && s.Weight < want.Weight {
			step := (s.Weight*rampSteps + want.Weight - 1) / want.Weight
			elapsed := wanted.Pool.SlowStart / rampSteps * time.Duration(step-1)
			r.Begin(wanted.Name, want, now.Add(-elapsed))
		}
	}
}

// Backends returns the backends that have a ramp.
func (r *Ramps) Backends() []string { return slices.Collect(maps.Keys(r.ramps)) }

// Weigh returns a backend's servers with the weights of the moment, and forgets the ramps that are over.
// One is also over when its server goes down, since HAProxy itself ramps it when it comes back.
func (r *Ramps) Weigh(now time.Time, b render.Backend) []render.Server {
	ramps := r.ramps[b.Name]
	if ramps == nil {
		return b.Servers
	}
	servers := slices.Clone(b.Servers)
	going := map[string]ramp{}
	for i, s := range servers {
		ramp, ok := ramps[s.Name]
		elapsed := now.Sub(ramp.began)
		if !ok || !SameRun(ramp.server, s) || s.Down || s.Weight == 0 || elapsed >= b.Pool.SlowStart {
			continue
		}
		step := 1 + int(rampSteps*elapsed/b.Pool.SlowStart)
		servers[i].Weight = max(s.Weight*step/rampSteps, 1)
		going[s.Name] = ramp
	}
	r.ramps[b.Name] = going
	if len(going) == 0 {
		delete(r.ramps, b.Name)
	}
	return servers
}
