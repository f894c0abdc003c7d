package lb

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

const (
	// forcedPatience is how long a forced reload waits for a harmless moment. Its endpoints are serving already.
	forcedPatience = 10 * time.Second
	// placePatience is how long any other reload waits for a place under an endpoint's maxconn.
	placePatience = time.Second
	// longestTrial bounds the time for which a worker's limits are lowered to see whether its queues still move.
	longestTrial = 4 * time.Second
	// restFactor keeps forced reloads to a fifth of the time: each is followed by four times its length without one.
	restFactor = 4
	// momentPoll is how often a reload that is waiting looks again.
	momentPoll = 20 * time.Millisecond
)

// A reloadWait is the wait of one reload for its moment.
type reloadWait struct {
	// owed is when the reload became needed, and ready when only a place under maxconn was still wanting.
	owed, ready time.Time
	// parting is when the worker was told to leave room for its successor, and tried is whether that has failed once.
	parting  time.Time
	tried    bool
	nextLook time.Time
}

// isTimeToReload reports whether the reload that is needed should be made now. If not, a pass will ask again.
func (r *reconciler) isTimeToReload(ctx context.Context, structural bool) bool {
	w := &r.reloads.wait
	if w.owed.IsZero() {
		w.owed = time.Now()
	}
	if !r.due(r.reloads.last.Add(r.reloadSpacing(structural))) || !r.due(r.reloads.retry.At) {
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
	for e := range endpoints.All(r.view, byPendingReload) {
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

// awaitsCheck reports whether a server of the backends is about to get its first verdict, or may be on its way out.
func (r *reconciler) awaitsCheck(ctx context.Context, backends []string) bool {
	live, err := r.haproxy.Send(ctx, nil, haproxy.Query{Backends: backends, Progress: true})
	if err != nil {
		return false // the reload will meet that too
	}
	for _, checks := range checksIn(live, r.have) {
		if !checks.Judged || !checks.Down && (checks.Against > 0 || checks.Deciding()) {
			return true
		}
	}
	return false
}

func (r *reconciler) endWait() {
	r.stopParting()
	r.reloads.wait = reloadWait{}
}

func isChecked(p render.Pool) bool { return p.Check != nil }
func isLimited(p render.Pool) bool { return p.MaxConn > 0 }
