package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
)

// RuleUser is a route, a site, a service, its waiting requests, its sticky cookies, the challenges of ACME,
// the hosts of verifiers or the sources' defaults, as a user of the maps of rules.
type RuleUser struct {
	Route, Site               route.ID
	Service, Waiting, Cookies string
	ACME, LoginHosts, Sources bool
}

// A rulebook keeps a model's routes, rules and shapes. The entries that are wanted are those of each part
// that has a user, and the lines that are wanted are those that some route or service needs.
type rulebook struct {
	parts map[RuleUser][]rules.Part
	users map[string]int // by the part's ID
	needs map[rules.Need]int
	// sites has the keys of each site's entries, by its root.
	sites map[route.ID][]string
	// reshaped holds the sections whose shapes have changed, until someone clears it.
	reshaped set.Set[string]
}

func newRulebook() *rulebook {
	return &rulebook{
		parts: map[RuleUser][]rules.Part{},
		users: map[string]int{},
		needs: map[rules.Need]int{},
		sites: map[route.ID][]string{},
	}
}

// enter takes the routes and rules of an update into a model, and tells of each that may have changed.
func (b *rulebook) enter(u Update, m model, routeChanged func(route.ID), ruleChanged func(rules.Entry)) {
	setRoute := func(id route.ID, value string) {
		if old := m.routes[id]; old != value {
			b.replaceNeeds(m, rules.NeedsOf(id.Listener, id.Key, old), rules.NeedsOf(id.Listener, id.Key, value))
			m.routes[id] = value
			if value == "" {
				delete(m.routes, id)
			}
			routeChanged(id)
		}
	}
	for id, value := range u.Routes {
		setRoute(id, value)
	}
	for root, entries := range u.Sites {
		keys := slices.Collect(maps.Keys(entries))
		for _, key := range slices.Concat(b.sites[root], keys) {
			setRoute(route.ID{Listener: root.Listener, Key: key}, entries[key])
		}
		b.sites[root] = keys
		if len(keys) == 0 {
			delete(b.sites, root)
		}
	}
	for user, parts := range u.Rules {
		own := rules.Entry{Map: rules.ServiceMap, Key: user.Service}
		before := m.rules[own]
		b.replaceNeeds(m, needsOf(b.parts[user]), needsOf(parts))
		b.use(user, parts, m.rules, ruleChanged)
		b.replaceNeeds(m, rules.NeedsOf("", "", before), rules.NeedsOf("", "", m.rules[own]))
	}
}

func needsOf(parts []rules.Part) (needs []rules.Need) {
	for _, p := range parts {
		needs = append(needs, p.Needs...)
	}
	return needs
}

// replaceNeeds counts some needs in and others out, and changes a model's shapes to match.
func (b *rulebook) replaceNeeds(m model, gone, come []rules.Need) {
	for _, need := range come {
		if b.needs[need]++; b.needs[need] == 1 {
			m.shapes[need.Section] = rules.Shape(m.shapes[need.Section]).With(need.Name)
			b.reshaped.Add(need.Section)
		}
	}
	for _, need := range gone {
		if b.needs[need]--; b.needs[need] > 0 {
			continue
		}
		delete(b.needs, need)
		m.shapes[need.Section] = rules.Shape(m.shapes[need.Section]).Without(need.Name)
		if len(m.shapes[need.Section]) == 0 {
			delete(m.shapes, need.Section)
		}
		b.reshaped.Add(need.Section)
	}
}

// use replaces the parts of a user, and changes the wanted entries to match. It tells changed of each.
func (b *rulebook) use(user RuleUser, parts []rules.Part, wanted map[rules.Entry]string, changed func(rules.Entry)) {
	for _, p := range parts {
		b.users[p.ID]++
		if b.users[p.ID] > 1 {
			continue
		}
		for e, value := range p.Entries() {
			wanted[e] = value
			changed(e)
		}
	}
	for _, p := range b.parts[user] {
		b.users[p.ID]--
		if b.users[p.ID] > 0 {
			continue
		}
		delete(b.users, p.ID)
		for e, value := range p.Entries() {
			if wanted[e] == value { // or else a new part has the key
				delete(wanted, e)
				changed(e)
			}
		}
	}

	delete(b.parts, user)
	if len(parts) > 0 {
		b.parts[user] = parts
	}
}

// compareRule notes what an entry needs: to be sent, or to be deleted in a while.
func (m *models) compareRule(e rules.Entry) {
	have, had := m.running.rules[e]
	want, wanted := m.want.rules[e]
	delete(m.dirtyRules, e)
	delete(m.staleRules, e)
	switch {
	case wanted && have != want:
		m.dirtyRules.Add(e)
	case had && !wanted:
		m.staleRules[e] = time.Now()
	}
	m.markUnwritten()
}

// ruleAwaitsReload reports whether an entry must stay as it is for now. A service's own changes along with the settings.
func (m *models) ruleAwaitsReload(e rules.Entry) bool {
	isOwn := e.Map == rules.ServiceMap
	return m.foreignReason != "" || isOwn && (m.needsReload(e.Key) || m.running.backends[e.Key] != nil && m.frameReason != "")
}
