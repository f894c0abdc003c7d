package reconcile

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

// models holds what is wanted, what HAProxy is confirmed to have, and what their difference needs.
type models struct {
	*env
	want, running model
	// frame is the store's frame, and framer makes the wanted model's from it.
	frame  Frame
	framer framer
	book   *rulebook
	// inventory is the current one's inventory. What follows from it, and from the snippets, is nil until it is asked for.
	inventory worker.Inventory
	vacancies *Vacancies
	mentioned set.Set[string]
	// failedPlacings counts the tries in a row to give this worker new services.
	failedPlacings int

	// What may differ, and is for the socket to put right:
	dirtyBackends     set.Set[string]
	dirtyRoutes       set.Set[route.ID]
	dirtyRules        set.Set[rules.Entry]
	dirtyCertificates bool
	arriving          map[string]worker.Identity // the backends that are wanted and not yet running
	leaving           set.Set[string]            // the backends that are running and no longer wanted

	// What HAProxy has and nobody needs, each with the time since when:
	vacated    map[string]time.Time // backends
	staleRules map[rules.Entry]time.Time

	// What does differ, and needs a reload, each with the reason:
	backendsNeedingReload  map[string]string // those that are new, gone, have other settings, or lack lines for their rules
	frontendsNeedingReload map[string]string // those that lack lines for their routes
	frameReason            string
	// foreignReason is set while the running config is not known to be the running model's.
	foreignReason string

	// putOff has what changed while a config was checked or loaded, and is not in want yet. It is nil if nothing did.
	putOff *Change
	// serversPutOff holds the backends for which that goes even for their servers.
	serversPutOff set.Set[string]
	// changedInLoad holds the backends whose servers have changed since the next worker's files were written.
	changedInLoad set.Set[string]

	// unwritten is whether the files lack a change.
	unwritten bool
	// edits rises whenever either model may have changed.
	edits    int
	overlay  overlay
	waits    waits
	requests reloadRequests
	starting startWatch
	scouts   scouts
	// understudies has those of the current worker, each with the end of its ejection.
	understudies map[haproxy.ServerName]time.Time
	// withRoles holds the wanted backends whose check asks for a role.
	withRoles set.Set[string]
}

func newModels(e *env) *models {
	return &models{
		env:                    e,
		arriving:               map[string]worker.Identity{},
		vacated:                map[string]time.Time{},
		staleRules:             map[rules.Entry]time.Time{},
		backendsNeedingReload:  map[string]string{},
		frontendsNeedingReload: map[string]string{},
		waits:                  waits{until: map[string]time.Time{}},
		starting:               startWatch{since: map[string]time.Time{}},
		scouts:                 scouts{byName: map[string]*scout{}},
	}
}

// update takes the store's changes into want.
func (m *models) update(u Update) {
	if u.Certificates != nil {
		m.framer.certificates = *u.Certificates
		m.forgetReplacedCertificates()
	}
	if u.Frame != nil {
		m.frame = *u.Frame
		before := m.want.backends
		m.want, m.book = newModel(u)
		for name := range m.want.backends {
			m.wantWait(name, before[name])
		}
		m.reframe()
		return
	}

	if u.Certificates != nil {
		m.wantCertificates()
	}
	m.book.enter(u, m.want, m.compareRoute, m.compareRule)
	for name, b := range u.Backends {
		m.wantBackend(name, b)
		delete(m.book.reshaped, name)
	}
	for section := range m.book.reshaped {
		m.compareShape(section)
	}
	m.book.reshaped = nil
}

// updateServers takes only the servers of an update, for the backends that are wanted already. It puts off the rest.
func (m *models) updateServers(u Update) {
	if m.putOff == nil {
		m.putOff = &Change{}
		m.serversPutOff = nil
	}
	for _, c := range u.Changes {
		m.putOff.include(c)
	}
	for name, b := range u.Backends {
		switch want := m.want.backends[name]; {
		case want == nil || b == nil || !m.canChangeNow(want):
			m.serversPutOff.Add(name)
		case m.putOff.Services.Has(name) && hasEntrants(want.Servers, b.Servers):
			m.serversPutOff.Add(name)
			m.wantBackend(name, &render.Backend{Name: name, Pool: want.Pool, Servers: withoutEntrants(want.Servers, b.Servers)})
		case !slices.Equal(want.Servers, b.Servers):
			m.wantBackend(name, &render.Backend{Name: name, Pool: want.Pool, Servers: b.Servers})
		}
	}
}

// canChangeNow is false during a load for a backend whose requests the next worker could not park. It may be nil.
func (m *models) canChangeNow(b *render.Backend) bool {
	return m.phase != loading || b == nil || worker.CanPark(b.Pool.Mode == render.TCP, b.Pool.Snippet)
}

// accept tells the store that HAProxy runs some definitions, and so the frame, unless that is in doubt.
func (m *models) accept(services []string) {
	if m.foreignReason == "" && m.frameReason == "" {
		m.observe(Accepted{Services: services})
	}
}

// setBase takes what has been read of the user's own config, and reports whether that has changed.
func (m *models) setBase(base *worker.BaseConfig) bool {
	if reflect.DeepEqual(base, m.framer.base) {
		return false
	}
	m.framer.base = base
	m.reframe()
	return true
}

func (m *models) reframe() {
	m.framer.setFrame(&m.want, m.frame)
	m.mentioned = nil
	m.markUnwritten()
	m.compareAll()
}

func (m *models) wantBackend(name string, b *render.Backend) {
	if snippetOf(b) != snippetOf(m.want.backends[name]) {
		m.mentioned = nil
	}
	if m.phase == loading {
		m.changedInLoad.Add(name)
	}
	before := m.want.backends[name]
	if b == nil {
		delete(m.want.backends, name)
	} else {
		m.want.backends[name] = b
	}
	m.wantWait(name, before)
	m.compare(name)
}

func (m *models) compareRoute(id route.ID) {
	m.dirtyRoutes.Add(id)
	m.markUnwritten()
}

// compareShape notes whether a section needs a reload for the lines that it is to have.
func (m *models) compareShape(section string) {
	if _, isFrontend := rules.ListenerOf(section); !isFrontend {
		m.compare(section)
		return
	}
	delete(m.frontendsNeedingReload, section)
	if reason := m.running.shapeReason(section, m.want); reason != "" {
		m.frontendsNeedingReload[section] = reason
	}
}

func (m *models) wantCertificates() {
	m.framer.setCertificates(&m.want)
	m.dirtyCertificates = true
	m.markUnwritten()
}

// refuseCertificate leaves a certificate out, and reports false if it was out already.
func (m *models) refuseCertificate(id string) bool {
	if !m.framer.refused.Add(id) {
		return false
	}
	m.wantCertificates()
	return true
}

func (m *models) forgetReplacedCertificates() {
	for id := range m.framer.refused {
		if !m.framer.certificates.Has(id) {
			delete(m.framer.refused, id)
			m.store.Observe(CertificateRefused{ID: id})
		}
	}
}

// compare notes what a backend needs: a look from the socket, and perhaps a reload.
func (m *models) compare(name string) {
	have, want := m.running.backends[name], m.want.backends[name]
	m.markUnwritten()

	delete(m.backendsNeedingReload, name)
	delete(m.arriving, name)
	delete(m.leaving, name)
	switch id, reason := m.reloadReason(name, want); {
	case reason != "":
		m.backendsNeedingReload[name] = reason
	case have == nil && want != nil:
		m.arriving[name] = id
	case have != nil && want == nil:
		m.leaving.Add(name)
	}
	delete(m.withRoles, name)
	if want != nil && hasRole(want.Pool) {
		m.withRoles.Add(name)
	}
	delete(m.dirtyBackends, name)
	if have != nil && want != nil {
		m.dirtyBackends.Add(name)
		m.starting.note(want)
		m.overlay.rampReadded(have, want)
	}
	m.overlay.adjust(name, have, want)
}

// reloadReason says why HAProxy would need a reload to have a backend as given, or not at all, or is empty.
// For one that it lacks and can be given, it also returns the identity.
func (m *models) reloadReason(name string, want *render.Backend) (id worker.Identity, reason string) {
	have := m.running.backends[name]
	if (have == nil) == (want == nil) || m.foreignReason != "" || m.inventory.Fingerprints == nil {
		return id, cmp.Or(diffReason(settingsOf(have), settingsOf(want)), m.running.shapeReason(name, m.want))
	}
	if want == nil {
		if obstacle := m.reloadPolicy().obstacle(name); obstacle != "" {
			return id, wasRemoved(name, obstacle)
		}
		return id, ""
	}
	id, obstacle := m.reloadPolicy().arrival(want)
	if obstacle != "" {
		return id, isNew(name, obstacle)
	}
	return id, ""
}

func (m *models) compareAll() {
	m.frameReason = diffReason(m.running.frame(nil), m.want.frame(nil))
	m.dirtyCertificates = true
	m.forgetDifferences()
	for _, f := range m.want.frontends {
		m.compareShape(rules.ListenerSection(f.Name))
	}
	for _, side := range []model{m.running, m.want} {
		for name := range side.backends {
			m.compare(name)
		}
		for id := range side.routes {
			m.dirtyRoutes.Add(id)
		}
		for e := range side.rules {
			m.compareRule(e)
		}
	}
}

func (m *models) forgetDifferences() {
	clear(m.backendsNeedingReload)
	clear(m.frontendsNeedingReload)
	clear(m.arriving)
	clear(m.staleRules)
	m.leaving = nil
	m.dirtyRules = nil
}

func (m *models) needsReload(backend string) bool {
	return m.backendsNeedingReload[backend] != ""
}

// lacks reports whether HAProxy has yet to get the wanted settings of a backend.
func (m *models) lacks(backend string) bool {
	return m.needsReload(backend) || m.running.backends[backend] == nil
}

func (m *models) markUnwritten() {
	m.unwritten = true
	m.edits++
}

func (m *models) markWritten()       { m.unwritten = false }
func (m *models) doubtCertificates() { m.dirtyCertificates = true }

// markLoaded notes that a new worker has loaded a model, so that nothing differs.
func (m *models) markLoaded(loaded model, inv worker.Inventory) {
	m.running = loaded
	m.failedPlacings = 0
	m.edits++
	m.setInventory(inv)
	m.mentioned = nil
	m.dirtyBackends = nil
	m.dirtyRoutes = nil
	m.dirtyCertificates = false
	m.forgetDifferences()
	m.frameReason = ""
	m.foreignReason = ""
	m.unwritten = false
	m.forgetHelpers()
	for name := range m.changedInLoad {
		m.compareRule(rules.WaitEntry(name))
	}
}

// forgetHelpers is for a new worker, which has none of the servers that lbctl adds for its own ends.
func (m *models) forgetHelpers() {
	m.waits.standIns = nil
	m.understudies = nil
	clear(m.scouts.byName)
}

func snippetOf(b *render.Backend) string {
	if b == nil {
		return ""
	}
	return b.Pool.Snippet
}

// settingsOf returns a config with just the settings of a backend, which may be nil.
func settingsOf(b *render.Backend) render.Config {
	if b == nil {
		return render.Config{}
	}
	return render.Config{Backends: []render.Backend{{Name: b.Name, Pool: b.Pool}}}
}

func diffReason(from, to render.Config) string {
	plan, err := render.Diff(from, to)
	if err != nil { // the reload will report it
		return err.Error()
	}
	return strings.Join(plan.Reload, "; ")
}
