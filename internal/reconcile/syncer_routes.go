package reconcile

import (
	"maps"
	"reflect"
	"slices"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
)

// sendableRoutes returns the dirty routes that differ, and need not wait.
func (s *syncer) sendableRoutes() []route.ID {
	m := s.models
	var ready []route.ID
	var waiting set.Set[route.ID]
	for id := range m.dirtyRoutes {
		switch {
		case m.running.routes[id] == m.want.routes[id]:
			delete(m.dirtyRoutes, id)
		case s.routeLacksSomething(id):
			waiting.Add(id)
		default:
			ready = append(ready, id)
		}
	}
	s.delayedRoutes = nil
	s.delaySites(ready, waiting)
	s.delayOverlapping(ready, waiting)

	s.unruled = nil
	for id := range waiting {
		if value := m.want.routes[id]; rules.HasRules(value) {
			for _, backend := range rules.BackendsOf(value) {
				s.unruled.Add(backend)
			}
		}
	}
	return m.withTheirPatterns(slices.DeleteFunc(ready, s.delayedRoutes.Has))
}

// delaySites has all of a site's routes wait if any does, and its patterns or the guard's entries change.
// Those follow from all the routes, so they and the routes change together.
func (s *syncer) delaySites(ready []route.ID, waiting set.Set[route.ID]) {
	if len(waiting) == 0 {
		return
	}
	var stuck, changing set.Set[route.ID]
	for id := range waiting {
		stuck.Add(id.Site())
	}
	for id := range s.models.dirtyRoutes {
		if id.IsOfSite() {
			changing.Add(id.Site())
		}
	}
	for _, id := range ready {
		if stuck.Has(id.Site()) && changing.Has(id.Site()) {
			s.delayedRoutes.Add(id)
			waiting.Add(id)
		}
	}
}

// delayOverlapping keeps back the routes whose change alone would let requests past the rules of one that is waiting:
// a wider route that takes them for now, and a narrower one whose removal would give them to it as it was.
// Likewise a route stays until a new one that takes over some of its requests is there.
func (s *syncer) delayOverlapping(ready []route.ID, waiting set.Set[route.ID]) {
	m := s.models
	if len(waiting) == 0 {
		return
	}
	for id := range waiting {
		if m.running.routes[id] != "" || id.IsOfSite() {
			continue
		}
		for _, wider := range id.Wider() {
			if rules.HasRules(m.want.routes[id]) || m.want.routes[wider] == "" {
				s.delayedRoutes.Add(wider)
			}
		}
	}

	for more := true; more; { // a route that is delayed may delay another
		more = false
		for _, id := range ready {
			if m.want.routes[id] == "" && !id.IsOfSite() && s.removalHarms(id, waiting) && s.delayedRoutes.Add(id) {
				more = true
			}
		}
	}
}

// removalHarms reports whether a route's removal would give restricted requests to a wider one that is out of date,
// or any requests to one that is not there yet.
func (s *syncer) removalHarms(id route.ID, waiting set.Set[route.ID]) bool {
	m := s.models
	return slices.ContainsFunc(id.Wider(), func(wider route.ID) bool {
		outdated := waiting.Has(wider) || s.delayedRoutes.Has(wider) && m.dirtyRoutes.Has(wider)
		isComing := m.running.routes[wider] == "" && m.want.routes[wider] != ""
		return outdated && (isComing || rules.HasRules(m.running.routes[id]) || rules.HasRules(m.want.routes[wider]))
	})
}

// routeAwaitsReload reports whether a route must change along with a reload. Until then it stays as it is.
func (s *syncer) routeAwaitsReload(id route.ID) bool {
	return s.delayedRoutes.Has(id) || s.routeLacksSomething(id)
}

// routeLacksSomething reports whether HAProxy lacks the settings, the lines, a backend or the rules that a route needs.
func (s *syncer) routeLacksSomething(id route.ID) bool {
	m := s.models
	if m.running.frontend(id.Listener) == nil || m.want.frontend(id.Listener) == nil {
		return true
	}
	if s.hasGivenUp(subject{frontend: id.Listener}) {
		return true
	}
	value, wanted := m.want.routes[id]
	if m.frameReason != "" && m.countsOnFrame(id) {
		return true
	}
	needs := rules.NeedsOf(id.Listener, id.Key, value)
	isComing := func(need rules.Need) bool { return m.running.lacks(need) && m.want.hasSection(need.Section) }
	if slices.ContainsFunc(needs, isComing) || len(needs) > 0 && m.foreignReason != "" {
		return true
	}
	if !wanted {
		value = m.running.routes[id]
	} else if rules.HasRules(value) && (m.foreignReason != "" || s.failures[theRules] != nil) {
		return true
	}
	return slices.ContainsFunc(rules.BackendsOf(value), func(name string) bool {
		return m.want.backends[name] != nil && (m.needsReload(name) || m.running.backends[name] == nil)
	})
}

// countsOnFrame reports whether settings that HAProxy has yet to load may be what keeps clients from a route.
// Its own restriction may be moving into a snippet, or its listener may be about to admit fewer clients.
func (m *models) countsOnFrame(id route.ID) bool {
	if rules.HasRules(m.want.routes[id]) || rules.HasRules(m.running.routes[id]) {
		return true
	}
	return m.want.routes[id] != "" && !reflect.DeepEqual(m.running.admission(id.Listener), m.want.admission(id.Listener))
}

// withTheirPatterns returns some routes, and for each pattern among them all those of its site, since their order matters.
func (m *models) withTheirPatterns(ids []route.ID) []route.ID {
	var sites, all set.Set[route.ID]
	for _, id := range ids {
		all.Add(id)
		if !rules.IsPattern(id.Key) || !sites.Add(id.Site()) {
			continue
		}
		for _, key := range m.book.sites[id.Site()] {
			if rules.IsPattern(key) {
				all.Add(route.ID{Listener: id.Listener, Key: key})
			}
		}
	}
	return slices.Collect(maps.Keys(all))
}
