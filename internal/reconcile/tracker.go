package reconcile

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
)

// The tracker follows each change until HAProxy is confirmed to have it. Each is
// judged by itself, so one that the socket can make does not wait behind a reload.
type tracker struct {
	*env
	models   *models
	syncer   *syncer
	existing *existingBackends
	files    *files

	// seen is the last revision taken from the store, and open holds the changes that are not live yet.
	seen uint64
	open []Change
	// unwritten has, for those that wait only for the files, the models' count of edits when HAProxy had them.
	unwritten map[uint64]int
}

func (t *tracker) add(changes []Change) {
	for _, c := range changes {
		if c.Revision != 0 {
			t.seen = c.Revision
			t.open = append(t.open, t.withUnfinished(c))
		}
	}
}

// withUnfinished adds to a snapshot what its owner's last one is still waiting for, since it asks for that again.
func (t *tracker) withUnfinished(c Change) Change {
	if c.Owner == "" {
		return c
	}
	for _, last := range slices.Backward(t.open) {
		if last.Owner != c.Owner {
			continue
		}
		services := maps.Clone(last.Services)
		for _, refused := range t.state.Refused() { // the owner was told of those when it made the snapshot
			delete(services, refused.Service)
		}
		c.Settings = c.Settings || last.Settings
		c.Certificates = c.Certificates || last.Certificates
		c.Rules = c.Rules || last.Rules
		c.Services = c.Services.Union(services)
		c.Servers = c.Servers.Union(last.Servers)
		c.Routes = c.Routes.Union(last.Routes)
		break
	}
	return c
}

// report closes the changes that are live, and returns what the rest are waiting for.
func (t *tracker) report(connected bool, reloadFailure error) Report {
	r := Report{Seen: t.seen, Open: map[uint64]error{}, Foreign: t.models.foreignReason != ""}
	t.open = slices.DeleteFunc(t.open, func(c Change) bool {
		refusal := t.refusal(c)
		switch {
		case t.isPutOff(c):
			r.Open[c.Revision] = nil
		case refusal != nil:
			r.Open[c.Revision] = refusal
		case connected && t.awaitsReload(c):
			r.Open[c.Revision] = reloadFailure
		case !connected || t.awaitsSocket(c) || t.awaitsFiles(c):
			r.Open[c.Revision] = nil
		default:
			delete(t.unwritten, c.Revision)
			t.store.Observe(WentLive{After: time.Since(c.Made)})
			return true
		}
		return false
	})

	for name := range t.models.backendsNeedingReload {
		if t.models.running.backends[name] == nil {
			r.Absent.Add(name)
		}
	}
	for name := range t.models.arriving {
		r.Absent.Add(name)
	}
	if putOff := t.models.putOff; putOff != nil {
		for name := range putOff.Services {
			if t.models.running.backends[name] == nil {
				r.Absent.Add(name)
			}
		}
	}
	r.Behind = maps.Clone(r.Absent)
	for sub := range t.syncer.failures {
		r.Behind.Add(sub.backend)
	}
	return r
}

// isPutOff reports whether a change has a part that waits for a check or a load to end.
func (t *tracker) isPutOff(c Change) bool {
	m := t.models
	putOff := m.putOff
	if putOff == nil {
		return false
	}
	return c.Settings && putOff.Settings ||
		c.Certificates && putOff.Certificates ||
		c.Services.Any(putOff.Services.Has) ||
		c.Servers.Any(m.serversPutOff.Has) ||
		c.Routes.Any(putOff.Routes.Has)
}

func (t *tracker) awaitsSocket(c Change) bool {
	m := t.models
	isDirty := func(name string) bool {
		_, arriving := m.arriving[name]
		return arriving || m.dirtyBackends.Has(name) || t.existing.dirty.Has(name)
	}
	return c.Certificates && m.dirtyCertificates ||
		c.Services.Any(isDirty) ||
		c.Services.Any(t.lacksOwnRules) ||
		c.Servers.Any(isDirty) ||
		t.anyDirtyRoute(c, func(route.ID) bool { return true })
}

// anyDirtyRoute reports whether a route that a change has touched, or an entry of its site, is dirty and passes a test.
func (t *tracker) anyDirtyRoute(c Change, test func(route.ID) bool) bool {
	dirty := t.models.dirtyRoutes
	return c.Routes.Any(func(id route.ID) bool { return dirty.Has(id) && test(id) }) ||
		len(c.Routes) > 0 && dirty.Any(func(id route.ID) bool { return id.IsOfSite() && c.Routes.Has(id.Site()) && test(id) })
}

// awaitsFiles is for a change that HAProxy has. One with rules is live only once someone else's reload could not let
// requests past them. That is so at once for a new service whose requests would get a 404 without it.
func (t *tracker) awaitsFiles(c Change) bool {
	m := t.models
	routeCouldOpen := func(id route.ID) bool {
		value := m.want.routes[id]
		return rules.HasRules(value) &&
			(t.files.mayRoute(id) || slices.ContainsFunc(rules.BackendsOf(value), t.files.mayHaveBackend))
	}
	serviceCouldOpen := func(service string) bool {
		return t.files.mayHaveBackend(service) && rules.HasRules(m.want.rules[rules.Entry{Map: rules.ServiceMap, Key: service}])
	}
	if !c.Rules && !c.Settings || !c.Routes.Any(routeCouldOpen) && !c.Services.Any(serviceCouldOpen) {
		return false
	}
	t.unwritten[c.Revision] = cmp.Or(t.unwritten[c.Revision], m.edits)
	return !t.files.catchUp(t.unwritten[c.Revision])
}

func (t *tracker) lacksOwnRules(service string) bool {
	return t.models.dirtyRules.Has(rules.Entry{Map: rules.ServiceMap, Key: service})
}

func (t *tracker) awaitsReload(c Change) bool {
	m := t.models
	// The first change has the settings, and stands for all that was stored before it.
	anyAwaits := m.frameReason != "" || len(m.frontendsNeedingReload)+len(m.backendsNeedingReload) > 0
	return c.Settings && anyAwaits ||
		c.Reload && m.requests.pending() ||
		(c.Settings || len(c.Services) > 0) && m.foreignReason != "" ||
		c.Certificates && t.syncer.certificatesAwaitReload() ||
		c.Services.Any(m.needsReload) ||
		(t.syncer.hasGivenUp(theRules) || m.frameReason != "") && c.Services.Any(t.lacksOwnRules) ||
		c.Servers.Any(t.syncer.serversAwaitReload) ||
		t.anyDirtyRoute(c, t.syncer.routeAwaitsReload)
}

// refusal returns why HAProxy refused a change, or nil.
func (t *tracker) refusal(c Change) error {
	if frame := t.settings.RefusedFrame; c.Settings && frame != nil {
		return ReloadError{Cause: errors.New(frame.Reason)}
	}
	if len(c.Services) == 0 {
		return nil
	}
	var reasons []string
	for _, refused := range t.state.Refused() {
		if refused.Owner == c.Owner && c.Services.Has(refused.Service) {
			reasons = append(reasons, refused.Service+": "+refused.Reason)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return RefusalError{Reasons: reasons}
}
