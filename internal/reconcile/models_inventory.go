package reconcile

import (
	"maps"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

const reasonForeign = "HAProxy was not running the present config"

// setInventory takes the worker's. The backends in it that are not in have are there to be swept.
func (m *models) setInventory(inv worker.Inventory) {
	clear(m.haproxy.Homes)
	maps.Copy(m.haproxy.Homes, inv.Homes)
	inv.Homes = m.haproxy.Homes // one map serves both
	m.inventory = inv
	m.running.shapes = inv.Shapes // and here
	m.vacancies = nil

	clear(m.vacated)
	for _, services := range []map[string]string{inv.Fingerprints, inv.Homes} {
		for name := range services {
			if m.running.backends[name] == nil {
				m.vacated[name] = time.Now()
			}
		}
	}
}

// followInventory takes an inventory that was read anew, and has the services that it lacks placed again.
// It reports false if a service has other settings than it had.
func (m *models) followInventory(inv worker.Inventory) bool {
	same := true
	for name := range m.running.backends {
		fingerprint, ok := inv.Fingerprints[name]
		if !ok {
			delete(m.running.backends, name)
		}
		same = same && (!ok || fingerprint == m.inventory.Fingerprints[name])
	}
	m.setInventory(inv)
	m.compareAll()
	return same
}

// adopt assumes that an adopted HAProxy runs the wanted model, but for where its stamp or inventory differs.
func (m *models) adopt(running, wanted string, inv worker.Inventory) {
	m.running = m.want.clone()
	m.mentioned = nil
	m.foreignReason = ""
	if running != wanted || !m.fits(inv) {
		m.foreignReason = reasonForeign
	}
	maps.DeleteFunc(m.running.backends, func(name string, _ *render.Backend) bool {
		if inv.Fingerprints[name] != "" {
			return false
		}
		// A backend that we never loaded may be the user's own, by the same name.
		return running == wanted || running == "" || m.state.Acceptance(name) == Untried
	})
	m.setInventory(inv)
	m.compareAll()
}

// fits reports whether each service in an inventory has the settings that are wanted, or can go with no reload.
func (m *models) fits(inv worker.Inventory) bool {
	for name, fingerprint := range inv.Fingerprints {
		b := m.want.backends[name]
		if b == nil && m.reloadPolicy().obstacle(name) != "" {
			return false
		}
		if b != nil && render.Identify(m.want.global, *b, nil).Fingerprint != fingerprint {
			return false
		}
	}
	return true
}

func (m *models) reloadPolicy() reloadPolicy {
	if m.mentioned == nil {
		m.mentioned = snippetWords(m.running, m.want)
	}
	return reloadPolicy{running: m.running, want: m.want, offer: m.inventory.Offer, mentioned: m.mentioned}
}

// leaveToReload is for a service that the socket has found no backend for.
func (m *models) leaveToReload(name, obstacle string) {
	delete(m.arriving, name)
	m.backendsNeedingReload[name] = isNew(name, obstacle)
}

func (m *models) notePlaced(p haproxy.Placement) {
	m.inventory.Fingerprints[p.Service] = p.Fingerprint
	if len(p.Shape) > 0 {
		m.inventory.Shapes[p.Service] = p.Shape
	}
	if p.Backend != p.Service {
		m.inventory.Homes[p.Service] = p.Backend
	}
	if check := p.Check(); check != "" {
		m.inventory.Checks[p.Backend] = check
	}
	m.vacated[p.Service] = time.Now() // until it is confirmed
	m.vacancies = nil
}

func (m *models) noteSwept(name string) {
	delete(m.inventory.Checks, m.inventory.Backend(name))
	delete(m.inventory.Homes, name)
	delete(m.inventory.Shapes, name)
	delete(m.inventory.Fingerprints, name)
	delete(m.vacated, name)
	m.vacancies = nil
}

func (m *models) currentVacancies() Vacancies {
	if m.vacancies == nil {
		m.vacancies = new(vacanciesOf(m.inventory))
	}
	v := *m.vacancies
	v.Mentioned = m.reloadPolicy().mentioned
	return v
}
