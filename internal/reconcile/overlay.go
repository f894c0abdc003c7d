package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/render"
)

// The overlay is the weights and limits that lie over the wanted model for a while: those
// of a slow start, and those that allow for the work that old workers still have in flight.
type overlay struct {
	ramps carry.Ramps
	load  carry.Load
	// adjusted has the servers of the backends that are, for now, not as they are wanted.
	adjusted map[string][]render.Server
}

// adjust works out the weights and limits that the current worker should have for a backend. Either side may be nil.
func (o *overlay) adjust(name string, have, want *render.Backend) {
	b := render.Backend{Name: name}
	if have != nil && want != nil {
		b.Pool = have.Pool
		b.Servers = want.Servers
	}
	wanted := b.Servers
	b.Servers = o.ramps.Weigh(time.Now(), b)
	b.Servers = o.load.ForCurrent(b)

	delete(o.adjusted, name)
	if !slices.Equal(b.Servers, wanted) {
		o.set(name, b.Servers)
	}
}

func (o *overlay) set(name string, servers []render.Server) {
	if o.adjusted == nil {
		o.adjusted = map[string][]render.Server{}
	}
	o.adjusted[name] = servers
}

// rampReadded begins the slow start of servers that come back without ever having been out, which HAProxy cannot see.
func (o *overlay) rampReadded(have, want *render.Backend) {
	if !isRamped(have.Pool) || isChecked(have.Pool) {
		return
	}
	for _, s := range want.Servers {
		old, ok := carry.Find(have.Servers, s.Name)
		if ok && old.Admin != render.Maint && old.Generation != s.Generation {
			o.ramps.Begin(want.Name, s, time.Now())
		}
	}
}

// serversFor returns the servers that the current worker should have in a backend.
func (m *models) serversFor(name string) []render.Server {
	if servers, ok := m.overlay.adjusted[name]; ok {
		return servers
	}
	if want := m.want.backends[name]; want != nil {
		return want.Servers
	}
	return nil
}

// readjust works out anew the given backends, and all that are adjusted or ramping. It marks those that change.
func (m *models) readjust(backends ...string) {
	adjusted := slices.Collect(maps.Keys(m.overlay.adjusted))
	for _, name := range slices.Concat(backends, m.overlay.ramps.Backends(), adjusted) {
		have := m.running.backends[name]
		before := m.serversFor(name)
		m.overlay.adjust(name, have, m.want.backends[name])
		if have != nil && !slices.Equal(before, m.serversFor(name)) {
			m.dirtyBackends.Add(name)
			m.alarm.soon()
		}
	}
}
