package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

const (
	// maxRuleChanges is how many entries are sent at once. A reload is quicker for more.
	maxRuleChanges = 5000
	// ruleGrace is how long an entry outlasts its last route. A request that has looked that up may wait for its body.
	ruleGrace = 2 * time.Minute
	// sweepBatch is how many are deleted at a time. Changes go out between batches.
	sweepBatch = 200
)

// theRules is the subject of the commands that change the maps of rules.
var theRules = subject{}

// syncRules adds the entries that routes are about to count on, and deletes those that none does any more.
func (s *syncer) syncRules(ctx context.Context) {
	entries := s.sendableRules()
	if len(entries) == 0 {
		s.settle(theRules, nil)
		return
	}
	if s.hasGivenUp(theRules) || s.failures[theRules] != nil && !s.alarm.due(s.attempts.At) {
		return
	}
	if !s.settle(theRules, s.sendRules(ctx, entries)) {
		s.attempts.Fail()
		s.alarm.by(s.attempts.At)
	}
}

// sendableRules returns the entries of rules, ordered so that none comes before another that it refers to.
func (s *syncer) sendableRules() []rules.Entry {
	m := s.models
	var entries []rules.Entry
	for e := range m.dirtyRules {
		if !m.ruleAwaitsReload(e) {
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 {
		entries = s.expiredRules()
	}
	slices.SortFunc(entries, func(a, b rules.Entry) int {
		return cmp.Or(slices.Index(rules.Maps, a.Map)-slices.Index(rules.Maps, b.Map), cmp.Compare(a.Key, b.Key))
	})
	return entries
}

// expiredRules returns some entries to delete. There are none while a route or an entry has yet to change, and may count on them.
func (s *syncer) expiredRules() (expired []rules.Entry) {
	m := s.models
	waiting := len(m.dirtyRoutes)+len(m.dirtyRules) > 0 || m.foreignReason != ""
	if waiting || len(m.staleRules) == 0 || !s.alarm.due(s.nextSweep) {
		return nil
	}
	for e, since := range m.staleRules {
		if time.Since(since) >= ruleGrace && len(expired) < sweepBatch {
			expired = append(expired, e)
		}
	}
	if len(expired) < sweepBatch {
		s.nextSweep = s.alarm.after(ruleGrace / 4)
	}
	return expired
}

func (s *syncer) sendRules(ctx context.Context, entries []rules.Entry) error {
	m := s.models
	if reason := rulesReloadReason(entries, m.want.rules, m.inventory.Offer); reason != "" {
		return needsReload{errors.New(reason)}
	}
	if s.failures[theRules] != nil { // read first, or a repeated "add map" would leave two entries
		if err := s.exchangeRules(ctx, nil, entries); err != nil {
			return err
		}
	}
	if err := s.exchangeRules(ctx, s.ruleCommands(entries), entries); err != nil {
		return err
	}
	if left := s.ruleCommands(entries); len(left) > 0 {
		return noEffect(left[0])
	}
	return nil
}

// rulesReloadReason says why a worker cannot take some entries over the socket, or is empty.
func rulesReloadReason(entries []rules.Entry, wanted map[rules.Entry]string, offer worker.Offer) string {
	if len(entries) > maxRuleChanges {
		return fmt.Sprintf("more than %d entries of rules changed", maxRuleChanges)
	}
	for _, e := range entries {
		r := rules.RequirementOf(e, wanted[e])
		if r != "" && !offer.Lines.Has(string(r)) && (!offer.Lua || !r.LuaMeets()) {
			return r.Reason()
		}
	}
	return ""
}

func (s *syncer) ruleCommands(entries []rules.Entry) (commands []render.Command) {
	for _, e := range entries {
		have, want := s.models.running.rules[e], s.models.want.rules[e]
		verb := "set"
		switch {
		case have == want:
			continue
		case have == "":
			verb = "add"
		case want == "":
			verb = "del"
		}
		commands = append(commands, haproxy.MapCommand(verb, s.ruleEntry(e), want))
	}
	return commands
}

func (s *syncer) ruleEntry(e rules.Entry) haproxy.Entry {
	return haproxy.Entry{Map: s.haproxy.Path(e.Map), Key: e.Key}
}

// exchangeRules sends commands, and takes what HAProxy then shows of some entries as what it has.
func (s *syncer) exchangeRules(ctx context.Context, commands []render.Command, entries []rules.Entry) error {
	m := s.models
	var q haproxy.Query
	for _, e := range entries {
		if asked := s.ruleEntry(e); e.Map != rules.RewriteMap {
			q.Entries = append(q.Entries, asked)
		} else if !slices.Contains(q.Maps, asked.Map) {
			q.Maps = append(q.Maps, asked.Map)
		}
	}
	live, err := s.haproxy.Send(ctx, commands, q)
	if err != nil {
		return err
	}
	for _, e := range entries {
		delete(m.running.rules, e)
		asked := s.ruleEntry(e)
		if value := cmp.Or(live.Entries[asked], live.Maps[asked.Map][e.Key]); value != "" {
			m.running.rules[e] = value
		}
		m.compareRule(e)
	}
	return nil
}
