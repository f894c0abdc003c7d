package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/render"
)

// This file sees that no ejection outlasts lbctl. Each ejected server has an understudy, which
// HAProxy lets in by itself a while after the ejection should have ended, and the files lack the ejection.

// understudyGrace is how late lbctl may be in ending an ejection.
const understudyGrace = 10 * time.Second

// reviewUnderstudies gives the current worker one for each ejection, and no other. It comes after the servers are sent.
func (s *syncer) reviewUnderstudies(ctx context.Context) {
	m := s.models
	var commands []render.Command
	wanted := map[haproxy.ServerName]time.Time{}
	for e := range s.latest.Ejections() {
		b := m.running.backends[e.Backend]
		if b == nil {
			continue
		}
		name := haproxy.ServerName{Backend: e.Backend, Server: haproxy.Understudy(e.Server.Name)}
		wanted[name] = e.Until
		if !m.understudies[name].Equal(e.Until) {
			delay := time.Until(e.Until) + understudyGrace
			commands = append(commands, haproxy.AddUnderstudy(m.running.global, *b, e.Server, delay)...)
			m.markUnwritten() // a reload's files have the ejection
		}
	}
	for name := range m.understudies {
		if _, stays := wanted[name]; !stays {
			commands = append(commands, haproxy.RemoveServer(name.Backend, name.Server)...)
		}
	}
	if len(commands) == 0 {
		return
	}
	if _, err := s.haproxy.Send(ctx, commands, haproxy.Query{}); err == nil {
		m.understudies = wanted
	}
}

// withoutEjections returns the wanted servers of each backend that has any ejected, as they would be otherwise.
func (m *models) withoutEjections() map[string][]render.Server {
	restored := map[string][]render.Server{}
	for e := range m.latest.Ejections() {
		want := m.want.backends[e.Backend]
		if want == nil {
			continue
		}
		if restored[e.Backend] == nil {
			restored[e.Backend] = slices.Clone(want.Servers)
		}
		if i, ok := carry.Index(want.Servers, e.Server.Name); ok {
			restored[e.Backend][i].Weight = e.Server.Weight
			restored[e.Backend][i].Admin = render.Ready
		}
	}
	return restored
}
