package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/render"
)

// This file keeps changes going out while HAProxy checks or loads a config, which can take seconds.
// The slow call gets a goroutine, and the loop's own goroutine makes smaller passes until it returns.

// loadPatience is how long a load may keep changes waiting. To make one meanwhile, the next worker must park requests.
// A change that takes a server out never waits, since that server may be about to stop.
const loadPatience = 100 * time.Millisecond

// A phase is what HAProxy is busy with, and so which changes must be put off.
type phase int

const (
	idle     phase = iota
	checking       // HAProxy is checking a config, so a change that would need a check of its own must wait
	loading        // HAProxy is loading a config, so only servers may change
)

// alongside calls slow on the side, and turn whenever there is something to do, until slow returns.
func (l *Loop) alongside(p phase, slow, turn func()) {
	l.phase = p
	defer func() { l.phase = idle }()
	defer l.alarm.soon()

	done := make(chan struct{})
	go func() {
		defer close(done)
		slow()
	}()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-done:
			return
		case <-l.store.Changed():
		case <-timer.C:
		}
		l.alarm.clear()
		if l.process.isUsable() {
			turn()
		}
		timer.Reset(time.Until(l.alarm.at))
	}
}

// duringCheck runs a check of the config, and makes the changes that the phase allows.
func (l *Loop) duringCheck(ctx context.Context, p phase, check func()) {
	l.alongside(p, check, func() {
		l.takeChanges()
		l.sync(ctx)
		l.publish()
		l.auditor.scout(ctx)
		l.drains.count(ctx, l.haproxy.Count)
		l.handover.carryOn(ctx, l.pacer.limits.areLowered())
		l.auditor.watchStarting(ctx)
		l.files.writeIfDue()
	})
}

// duringLoad runs a reload of a model, and changes the servers of the worker that is still serving.
// It reports whether it has had the next worker park its requests, until that has the same changes.
func (l *Loop) duringLoad(ctx context.Context, next model, load func()) (parked bool) {
	if !l.models.inventory.Lua || !l.models.want.allowsLua() {
		load()
		return false
	}
	l.haproxy.OfferParking()
	defer l.haproxy.WithdrawParking()

	began := time.Now()
	seen := l.tracker.seen
	var told []string
	l.alongside(loading, load, func() {
		l.takeChanges()
		out := l.models.takenOutOf(next)
		awaited := l.tracker.seen != seen || len(slices.Collect(l.latest.Drains())) > 0
		if !parked && len(out) == 0 && (!l.alarm.due(began.Add(loadPatience)) || !awaited) {
			return
		}
		if !parked || !slices.Equal(out, told) {
			if !l.haproxy.Park(out) {
				return
			}
			parked = true
			told = out
		}
		l.syncer.syncChangedInLoad(ctx)
		l.publish()
		l.drains.count(ctx, l.process.countInLoad)
		l.auditor.watchStarting(ctx)
	})
	return parked
}

// takenOutOf returns, as BACKEND/SERVER, those that a model has in rotation and that have left it since it began to load.
func (m *models) takenOutOf(next model) (out []string) {
	for name := range m.changedInLoad {
		if next.backends[name] == nil || m.want.backends[name] == nil {
			continue
		}
		for _, loaded := range next.backends[name].Servers {
			wanted, _ := carry.Find(m.want.backends[name].Servers, loaded.Name)
			stays := carry.SameRun(loaded, wanted) && wanted.Weight > 0
			if loaded.Admin != render.Maint && !stays {
				out = append(out, name+"/"+loaded.Name)
			}
		}
	}
	slices.Sort(out)
	return out
}

// mustPutOff reports whether an update has more in it than the phase allows.
// Once one has been put off, so are those that follow, since they were compiled with its definitions.
func (l *Loop) mustPutOff(u Update) bool {
	m := l.models
	if l.phase == idle {
		return false
	}
	if m.putOff != nil || u.Frame != nil || u.Certificates != nil {
		return true
	}
	if l.phase == loading {
		mustWait := func(b *render.Backend) bool { return !m.canChangeNow(b) }
		return len(u.Routes)+len(u.Rules) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(u.Backends)), mustWait)
	}
	for _, c := range u.Changes {
		for name := range c.Services {
			if _, reason := m.reloadReason(name, u.Backends[name]); reason != "" || m.needsReload(name) {
				return true
			}
		}
	}
	return false
}
