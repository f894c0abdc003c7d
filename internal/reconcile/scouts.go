package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

// This file has a new server checked at once, by a scout: see [haproxy.AddScout]. When that passes, the server is let in.
// Nothing depends on a scout. Without it, the server's own check does the same a little later.

const (
	// maxScouts keeps a large batch from doubling its commands and checks.
	maxScouts = 32
	// A scout is first read after scoutPoll, then less often as it ages, and is given up after scoutLife.
	scoutPoll = 4 * time.Millisecond
	scoutLife = 2 * time.Second
)

// A scout stands for one run of a server.
type scout struct {
	backend string
	of      render.Server
	// sent is zero until HAProxy has been given it.
	sent time.Time
}

type scouts struct {
	// byName has those of the current worker. No endpoint can have such a name.
	byName   map[string]*scout
	count    int
	nextPoll time.Time
}

// wantScouts notes the servers that have just entered a backend, and need only pass one check.
func (m *models) wantScouts(before, now *render.Backend) {
	if !isChecked(now.Pool) || now.Pool.Check.Rise > 1 {
		return
	}
	for _, s := range now.Servers {
		old, _ := carry.Find(before.Servers, s.Name)
		if s.Admin == render.Ready && s.Down && !carry.SameRun(old, s) && len(m.scouts.byName) < maxScouts {
			m.scouts.count++
			m.scouts.byName[fmt.Sprint(":check-", m.scouts.count)] = &scout{backend: now.Name, of: s}
		}
	}
}

// isHelper reports whether a server is a stand-in, a scout or an understudy, and so no endpoint's.
func (m *models) isHelper(backend string, s render.Server) bool {
	_, isUnderstudy := m.understudies[haproxy.ServerName{Backend: backend, Server: s.Name}]
	isStandIn := s.Name == haproxy.StandIn && m.waits.standIns.Has(backend)
	return isStandIn || isUnderstudy || m.scouts.byName[s.Name] != nil
}

// awaits reports whether the run that a scout stands for is still in HAProxy, and down.
func (m *models) awaits(s *scout) bool {
	b := m.running.backends[s.backend]
	if b == nil {
		return false
	}
	now, _ := carry.Find(b.Servers, s.of.Name)
	return carry.SameRun(now, s.of) && now.Down
}

// scout sends the new scouts, and acts on what the others have found.
func (a *auditor) scout(ctx context.Context) {
	a.sendScouts(ctx)
	if s := a.models.scouts; len(s.byName) > 0 && a.alarm.due(s.nextPoll) {
		a.readScouts(ctx)
	}
}

func (a *auditor) sendScouts(ctx context.Context) {
	m := a.models
	var commands []render.Command
	for _, name := range slices.Sorted(maps.Keys(m.scouts.byName)) {
		switch s := m.scouts.byName[name]; {
		case !s.sent.IsZero():
		case m.awaits(s):
			commands = append(commands, haproxy.AddScout(m.running.global, *m.running.backends[s.backend], name, s.of)...)
			s.sent = time.Now()
		default:
			delete(m.scouts.byName, name)
		}
	}
	if len(commands) > 0 {
		_, _ = a.haproxy.Send(ctx, commands, haproxy.Query{}) // a reading then shows which are there
		m.scouts.nextPoll = time.Now().Add(scoutPoll)
	}
}

// readScouts lets in the servers whose scouts have passed, and takes out the scouts that have no more to tell.
func (a *auditor) readScouts(ctx context.Context) {
	m := a.models
	var backends, done set.Set[string]
	for _, s := range m.scouts.byName {
		backends.Add(s.backend)
	}
	names := slices.Sorted(maps.Keys(backends))
	live, _ := a.read(ctx, haproxy.Query{Backends: names, Progress: true})

	var passes, removals []render.Command
	youngest := scoutLife
	for _, name := range slices.Sorted(maps.Keys(m.scouts.byName)) {
		s := m.scouts.byName[name]
		check, isThere := live.Progress[haproxy.ServerName{Backend: s.backend, Server: name}]
		isUseful := isThere && m.awaits(s) && time.Since(s.sent) < scoutLife
		if isUseful && !check.Judged {
			youngest = min(youngest, time.Since(s.sent))
			continue
		}
		if isUseful && !check.Failed {
			passes = append(passes, haproxy.PassCheck(s.backend, s.of.Name)...)
		}
		removals = append(removals, haproxy.RemoveServer(s.backend, name)...)
		done.Add(name)
	}
	if len(removals) > 0 {
		_, _ = a.haproxy.Send(ctx, append(passes, removals...), haproxy.Query{}) // the audit takes out any that is left
		a.inspect(ctx, names)
	}
	maps.DeleteFunc(m.scouts.byName, func(name string, _ *scout) bool { return done.Has(name) })
	m.scouts.nextPoll = a.alarm.after(max(youngest/4, time.Millisecond))
}
