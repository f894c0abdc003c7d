package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/render"
)

// maxPlacings is how many exchanges in a row may break off before new services are left to a reload.
const maxPlacings = 8

// The placer gives each new service a backend in the running worker, and takes back those of the services that have gone.
type placer struct {
	*env
	models *models

	// unsure is set when an exchange broke off, so that the inventory must be read again.
	unsure    bool
	attempts  wake.Backoff
	nextSweep time.Time
}

func newPlacer(e *env, m *models) *placer {
	return &placer{env: e, models: m, attempts: wake.NewBackoff(2*time.Millisecond, time.Second)}
}

// isSure reports whether the inventory is known, and reads it if it is not.
func (p *placer) isSure(ctx context.Context) bool {
	if p.unsure && p.alarm.due(p.attempts.At) {
		inv, err := p.haproxy.Inventory(ctx)
		p.noteExchange(err)
		if err == nil && !p.models.followInventory(inv) {
			p.models.foreignReason = reasonForeign
		}
	}
	return !p.unsure
}

func (p *placer) noteExchange(err error) {
	p.unsure = err != nil
	if err == nil {
		p.attempts.Reset()
		return
	}
	p.attempts.Fail()
	p.alarm.by(p.attempts.At)
}

// place gives backends to the services that are arriving. The syncer then fills them, and adds their routes.
// With final, those that it finds no room for are left to a reload.
func (p *placer) place(ctx context.Context, final bool) {
	m := p.models
	if !p.isSure(ctx) || len(m.arriving) == 0 {
		return
	}
	var commands []render.Command
	var placed []string
	free := m.inventory.FreeSpares()
	for _, name := range slices.Sorted(maps.Keys(m.arriving)) {
		placement, obstacle := p.choose(name, free)
		if obstacle != "" {
			if final {
				m.leaveToReload(name, obstacle)
			}
			continue
		}
		if m.inventory.Fingerprints[name] == "" { // or else it is back, and its backend has yet to be swept
			commands = append(commands, p.haproxy.Place(placement)...)
			m.notePlaced(placement)
		}
		placed = append(placed, name)
	}
	if len(placed) == 0 {
		return
	}

	live, err := p.haproxy.Send(ctx, commands, haproxy.Query{Backends: placed})
	p.noteExchange(err)
	if err != nil {
		m.failedPlacings++
		return
	}
	m.failedPlacings = 0
	p.confirm(placed, live)
}

// choose finds room for a service, or says why there is none.
func (p *placer) choose(name string, free map[string][]string) (placement haproxy.Placement, obstacle string) {
	m := p.models
	id := m.arriving[name]
	placement = haproxy.Placement{Service: name, Pool: m.want.backends[name].Pool, Identity: id, Backend: name}
	placement.Shape = m.want.shapes[name]
	_, vacated := m.vacated[name]
	switch {
	case m.failedPlacings >= maxPlacings:
		obstacle = "the socket could not add it"
	case m.inventory.Fingerprints[name] == id.Fingerprint:
	case vacated:
		obstacle = "one with other settings is still in use"
	case m.inventory.Adds:
	case len(free[id.Profile]) == 0:
		obstacle = noSpareLeft
	default:
		placement.Backend = free[id.Profile][0]
		free[id.Profile] = free[id.Profile][1:]
	}
	return placement, obstacle
}

// confirm takes the backends that HAProxy shows into have, with whatever servers they were left with.
func (p *placer) confirm(placed []string, live haproxy.Live) {
	m := p.models
	for _, refusal := range slices.Backward(live.Refused) {
		m.leaveToReload(refusal.Backend, refusal.Error())
	}
	var arrived []string
	for _, name := range placed {
		if _, exists := live.Servers[name]; !exists && !m.needsReload(name) {
			m.leaveToReload(name, "HAProxy does not show it")
		}
		if m.needsReload(name) {
			m.inventory.Fingerprints[name] = "unknown"
			continue
		}
		m.running.backends[name] = &render.Backend{Name: name, Pool: m.want.backends[name].Pool}
		delete(m.vacated, name)
		arrived = append(arrived, name)
	}
	m.absorb(live, arrived, nil)
	for _, name := range arrived {
		m.compare(name)
	}
	m.accept(arrived)
}
