package reconcile

import (
	"maps"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/inventory"
	"github.com/lbctl/lbctl/render"
)

const reasonForeign = "HAProxy was not running the present config"

// setInventory takes the worker's. The backends in it that are not in have are there to be swept.
func (m *models) setInventory(inv inventory.Inventory) {
	clear(m.haproxy.Homes)
	maps.Copy(m.haproxy.Homes, inv.Homes)
	inv.Homes = m.haproxy.Homes // one map serves both
	m.worker = inv
	m.vacancies = nil

	clear(m.vacated)
	for _, services := range []map[string]string{inv.Fingerprints, inv.Homes} {
		for name := range services {
			if m.have.backends[name] == nil {
				m.vacated[name] = time.Now()
			}
		}
	}
}

// followInventory takes one that was read anew, and has the services that it lacks placed again.
// It reports false if a service has other settings than it had.
func (m *models) followInventory(inv inventory.Inventory) bool {
	same := true
	for name := range m.have.backends {
		fingerprint, ok := inv.Fingerprints[name]
		if !ok {
			delete(m.have.backends, name)
		}
		same = same && (!ok || fingerprint == m.worker.Fingerprints[name])
	}
	m.setInventory(inv)
	m.compareAll()
	return same
}

// suppose takes want for what an adopted HAProxy has, as far as its stamp and its inventory allow.
func (m *models) suppose(running, wanted string, inv inventory.Inventory) {
	m.have = m.want.clone()
	m.mentioned = nil
	m.foreignReason = ""
	if running != wanted || !m.fits(inv) {
		m.foreignReason = reasonForeign
	}
	maps.DeleteFunc(m.have.backends, func(name string, _ *render.Backend) bool {
		if inv.Fingerprints[name] != "" {
			return false
		}
		// A backend that we never loaded may be the user's own, by the same name.
		return running == wanted || running == "" || m.state.Trial(name) == Untried
	})
	m.setInventory(inv)
	m.compareAll()
}

// fits reports whether each service in an inventory has the settings that are wanted, or can go with no reload.
func (m *models) fits(inv inventory.Inventory) bool {
	for name, fingerprint := range inv.Fingerprints {
		b := m.want.backends[name]
		if b == nil && m.judge().obstacle(name) != "" {
			return false
		}
		if b != nil && render.Identify(m.want.global, *b).Fingerprint != fingerprint {
			return false
		}
	}
	return true
}

func (m *models) judge() judge {
	if m.mentioned == nil {
		m.mentioned = snippetWords(m.have, m.want)
	}
	return judge{have: m.have, want: m.want, offer: m.worker.Offer, mentioned: m.mentioned}
}

// leaveToReload is for a service that the socket has found no backend for.
func (m *models) leaveToReload(name, obstacle string) {
	delete(m.arriving, name)
	m.backendsNeedingReload[name] = isNew(name, obstacle)
}

func (m *models) notePlaced(p haproxy.Placement) {
	m.worker.Fingerprints[p.Service] = p.Fingerprint
	if p.Backend != p.Service {
		m.worker.Homes[p.Service] = p.Backend
	}
	if check := p.Check(); check != "" {
		m.worker.Checks[p.Backend] = check
	}
	m.vacated[p.Service] = time.Now() // until it is confirmed
	m.vacancies = nil
}

func (m *models) noteSwept(name string) {
	delete(m.worker.Checks, m.worker.Backend(name))
	delete(m.worker.Homes, name)
	delete(m.worker.Fingerprints, name)
	delete(m.vacated, name)
	m.vacancies = nil
}

func (m *models) currentVacancies() Vacancies {
	if m.vacancies == nil {
		m.vacancies = new(vacanciesOf(m.worker))
	}
	return *m.vacancies
}
