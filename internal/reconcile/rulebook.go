package reconcile

import (
	"time"

	"github.com/lbctl/lbctl/internal/route"
	"github.com/lbctl/lbctl/internal/rules"
)

// RuleUser is a route, a service, its waiting requests, the challenges of ACME or the hosts of verifiers,
// as a user of the maps of rules.
type RuleUser struct {
	Route            route.ID
	Service, Waiting string
	ACME, LoginHosts bool
}

// A rulebook works out which entries are wanted: those of each part that has a user.
type rulebook struct {
	parts map[RuleUser][]rules.Part
	users map[string]int // by the part's ID
}

func newRulebook() rulebook {
	return rulebook{parts: map[RuleUser][]rules.Part{}, users: map[string]int{}}
}

// use replaces the parts of a user, and changes the wanted entries to match. It tells changed of each.
func (b rulebook) use(user RuleUser, parts []rules.Part, wanted map[rules.Entry]string, changed func(rules.Entry)) {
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
	isOwn := e.Map == rules.RuleMap && m.running.backends[e.Key] != nil
	return m.foreignReason != "" || m.needsReload(e.Key) || isOwn && m.frameReason != ""
}
