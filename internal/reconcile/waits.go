package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/rules"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// This file has a service's requests wait, from the loss of its last serving endpoint until the next serves.
//
// New requests wait in the frontend, by an entry of a map. One that was on its way to an endpoint when that
// stopped is past there, and would get a 503 at its next try. A stand-in takes it: see [render.StandIn].

type waits struct {
	// until has the deadline of each backend whose requests wait.
	until map[string]time.Time
	// doubted holds the backends that have had a wait begun for a source's word, until that wait and its cause are over.
	doubted set.Set[string]
	// ending holds the services that have an entry only to end their last wait.
	ending set.Set[string]
	// standIns holds the backends that have one in the current worker.
	standIns set.Set[string]
	// queues holds those whose stand-in has yet to take their queue.
	queues set.Set[string]
}

// serves reports whether a backend, which may be nil, has a server for new clients.
func serves(b *render.Backend) bool {
	return b != nil && slices.ContainsFunc(b.Servers, func(s render.Server) bool {
		return s.Admin == render.Ready && s.Weight > 0 && !s.Down
	})
}

// wantWait follows a change to a wanted backend, from one that may be nil.
func (m *models) wantWait(name string, before *render.Backend) {
	want := m.want.backends[name]
	var limit time.Duration
	if want != nil {
		limit = m.latest.Unserved(name)
	}
	m.waitOutDoubt(name, want)
	var parts []rules.Part
	if limit == 0 && !m.waits.doubted.Has(name) {
		delete(m.waits.until, name)
		parts = m.endWait(name)
	} else {
		_, begun := m.waits.until[name]
		// HAProxy may have had a server up whose health the store has yet to hand back.
		served := serves(before) || !begun && before != nil && serves(m.running.backends[name])
		if served && !serves(want) && limit > 0 {
			m.waits.until[name] = time.Now().Add(limit)
		}
		parts = []rules.Part{rules.Wait(name, m.waits.until[name])}
	}
	m.book.use(RuleUser{Waiting: name}, parts, m.want.rules, m.compareRule)
}

// endWait keeps the entry of a backend that no longer waits until HAProxy has been told,
// since one that goes is deleted only later.
func (m *models) endWait(name string) []rules.Part {
	entry := rules.WaitEntry(name)
	if _, _, waits := rules.ParseWait(entry, m.running.rules[entry]); !waits {
		delete(m.waits.ending, name)
		return nil
	}
	m.waits.ending.Add(name)
	return []rules.Part{rules.Wait(name, time.Time{})}
}

// waitOutDoubt begins a wait for a wanted backend whose servers are out until their source confirms them.
// The wait goes on through their health checks. The backend may be nil.
func (m *models) waitOutDoubt(name string, want *render.Backend) {
	var limit time.Duration
	if want != nil && !serves(want) {
		limit = m.latest.DoubtWait(name)
	}
	_, begun := m.waits.until[name]
	switch {
	case limit > 0 && m.waits.doubted.Add(name):
		m.waits.until[name] = time.Now().Add(limit)
	case want == nil || limit == 0 && !begun:
		delete(m.waits.doubted, name)
	}
}

// adoptWait takes over one that an earlier lbctl began, from an entry that HAProxy shows.
func (m *models) adoptWait(e rules.Entry) {
	name, until, ok := rules.ParseWait(e, m.running.rules[e])
	switch _, known := m.waits.until[name]; {
	case !ok || known:
	case m.want.rules[e] == "" && m.want.backends[name] != nil: // its cause has gone meanwhile
		m.waits.standIns.Add(name)
		m.wantWait(name, nil)
	case m.want.rules[e] != "" && !m.dirtyRules.Has(e):
		m.waits.until[name] = until
		m.waits.standIns.Add(name)
		m.wantWait(name, nil)
	}
}

// beginWaits has requests wait where they are to. It comes before the servers are sent, so that none finds no server.
func (s *syncer) beginWaits(ctx context.Context) {
	m := s.models
	s.syncWaits(ctx)
	var commands []render.Command
	var added set.Set[string]
	for name := range m.waits.until {
		if b := m.running.backends[name]; b != nil && !m.waits.standIns.Has(name) {
			frame := render.Config{Global: m.running.global, Frontends: m.running.frontends}
			frame.Runtime.Shapes = m.running.shapes
			commands = append(commands, haproxy.AddStandIn(name, render.StandIn(frame, b.Pool))...)
			added.Add(name)
		}
	}
	if _, err := s.haproxy.Send(ctx, commands, haproxy.Query{}); err == nil {
		m.waits.standIns.AddAll(added)
		m.waits.queues.AddAll(added)
	}
}

// reviewWaits ends the waits whose time is up, or whose backend HAProxy is confirmed to serve.
// It comes after the servers are sent.
func (s *syncer) reviewWaits(ctx context.Context) {
	m := s.models
	for name, until := range m.waits.until {
		if s.alarm.due(until) || serves(m.want.backends[name]) && serves(m.running.backends[name]) {
			delete(m.waits.until, name)
			m.wantWait(name, nil)
		}
	}

	var commands []render.Command
	for name := range m.waits.queues {
		commands = append(commands, haproxy.EmptyQueue(name)...)
	}
	var staying set.Set[string]
	for name := range m.waits.standIns {
		if _, waits := m.waits.until[name]; waits && m.running.backends[name] != nil {
			staying.Add(name)
		} else {
			commands = append(commands, haproxy.RemoveServer(name, haproxy.StandIn)...)
		}
	}
	if _, err := s.haproxy.Send(ctx, commands, haproxy.Query{}); err == nil {
		m.waits.standIns = staying
		m.waits.queues = nil
	}
	s.syncWaits(ctx)
	for name := range m.waits.ending {
		m.wantWait(name, nil)
	}
}

// syncWaits sends just the entries for them. One that fails stays dirty, and is then sent with the other rules.
func (s *syncer) syncWaits(ctx context.Context) {
	var entries []rules.Entry
	for e := range s.models.dirtyRules {
		if e.IsWait() && s.models.running.rules[e] != "" {
			entries = append(entries, e)
		}
	}
	if len(entries) > 0 {
		_ = s.exchangeRules(ctx, s.ruleCommands(entries), entries)
	}
}
