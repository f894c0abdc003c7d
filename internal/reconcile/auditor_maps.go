package reconcile

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
)

// A mapReading says that HAProxy showed some digests when its maps were just as the models had them.
type mapReading struct {
	edits   int
	digests []haproxy.Digest
}

// inspectMaps reads every map, and marks the entries that differ from what is wanted. It reports whether it could.
func (a *auditor) inspectMaps(ctx context.Context) bool {
	var q haproxy.Query
	for _, f := range a.models.running.frontends {
		q.Maps = append(q.Maps, worker.MapPath(a.models.running.global.Dir, f.Name))
		q.Maps = append(q.Maps, a.patternLists(f.Name)...)
	}
	for _, name := range append([]string{worker.SpareMap, worker.CheckMap, worker.ParkMap}, rules.Maps...) {
		q.Maps = append(q.Maps, a.haproxy.Path(name))
	}
	q.Digests = make([]haproxy.Digest, len(q.Maps))
	known := a.soundMaps.edits == a.models.edits && copy(q.Digests, a.soundMaps.digests) > 0
	live, ok := a.read(ctx, q)
	if !ok || slices.Equal(live.Digests, q.Digests) {
		return ok
	}
	a.soundMaps = mapReading{}
	if known { // the answer lacks those that have not changed
		return a.inspectMaps(ctx)
	}

	a.syncer.parked = len(live.Maps[a.haproxy.Path(worker.ParkMap)]) > 0 // for a controller that has died since
	a.inspectHomes(live)
	a.inspectRules(live)
	a.inspectRoutes(live)
	if m := a.models; len(m.dirtyRoutes)+len(m.dirtyRules)+len(m.vacated) == 0 && !a.placer.unsure {
		a.soundMaps = mapReading{edits: m.edits, digests: live.Digests}
	}
	return true
}

// patternLists returns the paths of the lists of patterns that a frontend has loaded.
func (a *auditor) patternLists(frontend string) (paths []string) {
	for _, list := range rules.PatternLists(a.models.running.shapes[rules.ListenerSection(frontend)]) {
		paths = append(paths, a.haproxy.Path(worker.PatternFile(frontend, list)))
	}
	return paths
}

// inspectHomes leaves the repair to a reload, since there is no telling whose servers a spare has been given.
func (a *auditor) inspectHomes(live haproxy.Live) {
	m := a.models
	sameHomes := maps.Equal(live.Maps[a.haproxy.Path(worker.SpareMap)], m.inventory.Homes)
	sameChecks := maps.Equal(live.Maps[a.haproxy.Path(worker.CheckMap)], m.inventory.Checks)
	if (!sameHomes || !sameChecks) && !a.placer.unsure && m.foreignReason == "" {
		m.foreignReason = "someone else changed the maps of the backends that were added at run time"
		a.alarm.soon()
	}
}

func (a *auditor) inspectRules(live haproxy.Live) {
	m := a.models
	entries := func(yield func(rules.Entry, string) bool) {
		for _, name := range rules.Maps {
			for key, value := range live.Maps[a.haproxy.Path(name)] {
				if !yield(rules.Entry{Map: name, Key: key}, value) {
					return
				}
			}
		}
	}
	for _, e := range correct(&m.running.rules, entries) {
		m.adoptWait(e)
		_, stale := m.staleRules[e]
		known := stale || m.dirtyRules.Has(e) || m.foreignReason != ""
		m.compareRule(e)
		if is, should := m.running.rules[e], m.want.rules[e]; is != should && should != "" && !known {
			a.syncer.expectRepair(theRules, ruleDrift(e, is, should))
		}
		a.alarm.soon()
	}
}

func (a *auditor) inspectRoutes(live haproxy.Live) {
	m := a.models
	entries := func(yield func(route.ID, string) bool) {
		for _, f := range m.running.frontends {
			for key, value := range live.Maps[worker.MapPath(m.running.global.Dir, f.Name)] {
				if !yield(route.ID{Listener: f.Name, Key: key}, value) {
					return
				}
			}
			for _, list := range a.patternLists(f.Name) {
				for pattern, value := range live.Maps[list] {
					if !yield(route.ID{Listener: f.Name, Key: rules.PatternKey(pattern)}, value) {
						return
					}
				}
			}
		}
	}
	for _, id := range correct(&m.running.routes, entries) {
		if is, should := m.running.routes[id], m.want.routes[id]; is != should && m.dirtyRoutes.Add(id) {
			a.syncer.expectRepair(subject{frontend: id.Listener}, routeDrift(id, is, should))
		}
	}
}

// correct makes a map of the running model what HAProxy shows, and returns the keys that were wrong.
// In the usual case there are none, and it finds that out with no copy.
func correct[K comparable](have *map[K]string, live iter.Seq2[K, string]) (wrong []K) {
	count := 0
	for key, value := range live {
		count++
		if was, ok := (*have)[key]; !ok || was != value {
			wrong = append(wrong, key)
		}
	}
	if len(wrong) == 0 && count == len(*have) {
		return nil
	}
	now := maps.Collect(live)
	for key := range *have {
		if _, ok := now[key]; !ok {
			wrong = append(wrong, key)
		}
	}
	*have = now
	return wrong
}
