package lb

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/carry"
	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

const (
	// forcedPatience is how long a forced reload waits for a harmless moment. Its endpoints are serving already.
	forcedPatience = 10 * time.Second
	// placePatience is how long any reload waits for a place under an endpoint's maxconn.
	placePatience = time.Second
	// restFactor keeps forced reloads to a fifth of the time: each is followed by four times its length without one.
	restFactor = 4
	// momentPoll is how often a reload that is waiting looks again.
	momentPoll = 20 * time.Millisecond
)

// A reloadWait is the wait of one reload for its moment.
type reloadWait struct {
	// owed is when the reload became needed, and parting when the worker was told to leave room for its successor.
	owed, parting time.Time
	nextLook      time.Time
}

// isTimeToReload reports whether the reload that is needed should be made now. If not, a pass will ask again.
func (r *reconciler) isTimeToReload(ctx context.Context, structural bool) bool {
	w := &r.reloads.wait
	if w.owed.IsZero() {
		w.owed = time.Now()
	}
	if !r.due(r.reloads.last.Add(r.reloadSpacing(structural))) || !r.due(r.reloads.retry.at) {
		r.stopParting()
		return false
	}
	if !r.due(w.nextLook) {
		return false
	}
	began := time.Now()
	ready := (structural || r.isCalm(ctx)) && r.hasPlaces(ctx, structural)
	if !ready {
		w.nextLook = r.after(max(momentPoll, 5*time.Since(began), min(time.Since(w.owed)/100, time.Second)))
	}
	return ready
}

// reloadSpacing is the least time since the last reload.
func (r *reconciler) reloadSpacing(structural bool) time.Duration {
	// However fast reloads come, each worker gets to begin every health check.
	spacing := max(r.view.settings().ReloadInterval, min(r.process.firstChecks, 2*time.Second))
	switch {
	case structural:
		return spacing
	case r.onlyFlappersOwed():
		return max(spacing, flapReloadInterval)
	default:
		return max(spacing, min(restFactor*r.reloads.cost, forcedPatience))
	}
}

func (r *reconciler) onlyFlappersOwed() bool {
	for e := range endpoints.all(r.view, byDebt) {
		if !e.flapping(time.Now()) {
			return false
		}
	}
	return true
}

// isCalm reports whether a forced reload would disturb nothing now, or has waited long enough.
func (r *reconciler) isCalm(ctx context.Context) bool {
	patient := time.Since(r.reloads.last) < forcedPatience
	for _, w := range r.surplusWorkers(ctx) {
		if patient || w.open > 0 { // nobody's request is cut for an endpoint that is serving already
			r.stopParting()
			return false
		}
	}
	switch {
	case !r.reloads.wait.parting.IsZero():
		return true // it was, and the reload is under way
	case patient:
		return !r.awaitsCheck(ctx, r.have.backendsWhere(isChecked))
	case time.Since(r.reloads.wait.owed) < r.process.firstChecks+5*momentPoll:
		return !r.awaitsCheck(ctx, slices.Collect(maps.Keys(r.audit.starting))) // let the re-added endpoint in first
	default:
		return true
	}
}

// awaitsCheck reports whether a server of the backends is about to get its first verdict, or to be taken out.
func (r *reconciler) awaitsCheck(ctx context.Context, backends []string) bool {
	live, err := r.haproxy.Send(ctx, nil, haproxy.Query{Backends: backends, Progress: true})
	if err != nil {
		return false // the reload will meet that too
	}
	for _, checks := range r.checksIn(live) {
		if !checks.Judged || !checks.Down && checks.Deciding() {
			return true
		}
	}
	return false
}

// hasPlaces has the current worker give up part of each maxconn, since its successor
// cannot be given less than one. It reports whether it has, or has had long enough to.
func (r *reconciler) hasPlaces(ctx context.Context, structural bool) bool {
	limited := r.have.backendsWhere(isLimited)
	if len(limited) == 0 {
		return true
	}
	w := &r.reloads.wait
	if w.parting.IsZero() {
		w.parting = time.Now()
	}
	r.handover.load.Parting = true
	r.observeLoad(ctx, r.have.backendsWhere(carry.Counts))
	r.sync(ctx)
	r.observeLoad(ctx, r.have.backendsWhere(carry.Counts))
	full := slices.ContainsFunc(limited, func(name string) bool {
		b := r.have.backends[name] // the sync may have found it gone
		return b != nil && r.handover.load.Full(*b)
	})
	waited := time.Since(w.parting) >= placePatience && (structural || time.Since(w.owed) >= forcedPatience)
	return !full || waited
}

// stopParting gives the current worker its whole limits back.
func (r *reconciler) stopParting() {
	r.reloads.wait.parting = time.Time{}
	if r.handover.load.Parting {
		r.handover.load.Parting = false
		r.readjust(nil)
	}
}

func (r *reconciler) endWait() {
	r.stopParting()
	r.reloads.wait = reloadWait{}
}

func isChecked(p render.Pool) bool { return p.Check != nil }
func isLimited(p render.Pool) bool { return p.MaxConn > 0 }
