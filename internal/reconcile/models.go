package reconcile

import (
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// models holds what is wanted, what HAProxy is confirmed to have, and what their difference needs.
type models struct {
	*env
	want, have model
	// frame is the store's, and framer makes want's from it.
	frame  Frame
	framer framer

	// What may differ, and is for the socket to put right:
	dirtyBackends     set.Set[string]
	dirtyRoutes       set.Set[route.ID]
	dirtyCertificates bool

	// What does differ, and needs a reload, each with the reason:
	backendsNeedingReload map[string]string // those that are new, gone, or have other settings
	frameReason           string
	// foreignReason is set while the running config is not known to be have's.
	foreignReason string

	// unwritten is whether the files lack a change.
	unwritten bool
	overlay   overlay
	starting  startWatch
}

func newModels(e *env) *models {
	return &models{
		env:                   e,
		backendsNeedingReload: map[string]string{},
		starting:              startWatch{since: map[string]time.Time{}},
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
		m.want = model{backends: u.Backends, routes: u.Routes}
		m.reframe()
		return
	}

	if u.Certificates != nil {
		m.wantCertificates()
	}
	for id, value := range u.Routes {
		m.wantRoute(id, value)
	}
	for name, b := range u.Backends {
		m.wantBackend(name, b)
	}
}

// setBase takes what has been read of the user's own config, and reports whether that has changed.
func (m *models) setBase(base *render.Guest) bool {
	if reflect.DeepEqual(base, m.framer.base) {
		return false
	}
	m.framer.base = base
	m.reframe()
	return true
}

func (m *models) reframe() {
	m.framer.setFrame(&m.want, m.frame)
	m.unwritten = true
	m.compareAll()
}

func (m *models) wantBackend(name string, b *render.Backend) {
	if b == nil {
		delete(m.want.backends, name)
	} else {
		m.want.backends[name] = b
	}
	m.compare(name)
}

func (m *models) wantRoute(id route.ID, value string) {
	if value == "" {
		delete(m.want.routes, id)
	} else {
		m.want.routes[id] = value
	}
	m.dirtyRoutes.Add(id)
	m.unwritten = true
}

func (m *models) wantCertificates() {
	m.framer.setCertificates(&m.want)
	m.dirtyCertificates = true
	m.unwritten = true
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
	have, want := m.have.backends[name], m.want.backends[name]
	m.unwritten = true

	delete(m.backendsNeedingReload, name)
	if reason := reloadReason(settingsOf(have), settingsOf(want)); reason != "" {
		m.backendsNeedingReload[name] = reason
	}
	delete(m.dirtyBackends, name)
	if have != nil && want != nil {
		m.dirtyBackends.Add(name)
		m.starting.note(want)
		m.overlay.rampReadded(have, want)
	}
	m.overlay.adjust(name, have, want)
}

func (m *models) compareAll() {
	m.frameReason = reloadReason(m.have.frame(nil), m.want.frame(nil))
	m.dirtyCertificates = true
	clear(m.backendsNeedingReload)
	for _, side := range []model{m.have, m.want} {
		for name := range side.backends {
			m.compare(name)
		}
		for id := range side.routes {
			m.dirtyRoutes.Add(id)
		}
	}
}

func (m *models) needsReload(backend string) bool {
	return m.backendsNeedingReload[backend] != ""
}

func (m *models) markUnwritten()     { m.unwritten = true }
func (m *models) markWritten()       { m.unwritten = false }
func (m *models) doubtCertificates() { m.dirtyCertificates = true }

// suppose takes want for what an adopted HAProxy has, as far as the stamps of its config and of the wanted one allow.
func (m *models) suppose(running, wanted string) {
	m.have = m.want.clone()
	m.foreignReason = ""
	if running != wanted {
		m.foreignReason = "HAProxy was not running the present config"
		// A backend that we never loaded may be the user's own, by the same name.
		maps.DeleteFunc(m.have.backends, func(name string, _ *render.Backend) bool {
			return running == "" || m.state.Trial(name) == Untried
		})
	}
	m.compareAll()
}

// markLoaded notes that a new worker has loaded a model, so that nothing differs.
func (m *models) markLoaded(loaded model) {
	m.have = loaded
	m.dirtyBackends = nil
	m.dirtyRoutes = nil
	m.dirtyCertificates = false
	clear(m.backendsNeedingReload)
	m.frameReason = ""
	m.foreignReason = ""
	m.unwritten = false
}

// settingsOf returns a config with just the settings of a backend, which may be nil.
func settingsOf(b *render.Backend) render.Config {
	if b == nil {
		return render.Config{}
	}
	return render.Config{Backends: []render.Backend{{Name: b.Name, Pool: b.Pool}}}
}

func reloadReason(from, to render.Config) string {
	plan, err := render.Diff(from, to)
	if err != nil { // the reload will report it
		return err.Error()
	}
	return strings.Join(plan.Reload, "; ")
}
