package lb

import (
	"context"
	"time"

	"github.com/lbctl/lbctl/internal/reconcile/carry"
)

// hasPlaces reports whether the next worker can have a place under each maxconn, or the reload has waited long enough for that.
// A place is freed by lowering the current worker's limit, but never at the risk of a request: passing the limit by one does less harm.
func (r *reconciler) hasPlaces(ctx context.Context, structural bool) bool {
	if len(r.have.backendsWhere(isLimited)) == 0 {
		return true
	}
	w := &r.reloads.wait
	if w.ready.IsZero() {
		w.ready = time.Now()
	}
	overdue := time.Since(w.owed) >= forcedPatience
	trial := longestTrial
	if structural {
		overdue = time.Since(w.ready) >= placePatience
		trial = longestTrial / 2
	}
	r.observeLoad(ctx, r.have.backendsWhere(carry.Counts))
	if w.parting.IsZero() {
		if full, inherited := r.fullServers(); !overdue && (inherited || full && w.tried) {
			return false
		}
		r.beginParting(ctx, !w.tried)
	}

	pending, failed := r.tryPartings(time.Since(w.parting) >= trial)
	if pending > 0 {
		return false
	}
	if full, _ := r.fullServers(); !overdue && (full || failed > 0) {
		w.tried = true
		r.stopParting()
		return false
	}
	return true
}

func (r *reconciler) beginParting(ctx context.Context, queues bool) {
	limited := r.have.backendsWhere(isLimited)
	r.reloads.wait.parting = time.Now()
	for _, name := range limited {
		r.handover.load.Part(time.Now(), *r.have.backends[name], queues)
	}
	r.readjust(limited)
	r.sync(ctx)
	r.observeLoad(ctx, r.have.backendsWhere(carry.Counts))
	r.handover.load.Lowered()
}

// stopParting gives the current worker its whole limits back.
func (r *reconciler) stopParting() {
	if !r.reloads.wait.parting.IsZero() {
		r.reloads.wait.parting = time.Time{}
		r.handover.load.RestoreAll()
		r.readjust(nil)
	}
}

// fullServers is [carry.Load.Full] for all backends.
func (r *reconciler) fullServers() (full, inherited bool) {
	for _, b := range r.have.backends {
		if isLimited(b.Pool) {
			isFull, isInherited := r.handover.load.Full(*b)
			full = full || isFull
			inherited = inherited || isInherited
		}
	}
	return full, inherited
}

// tryPartings is [carry.Load.Try] for all backends.
func (r *reconciler) tryPartings(final bool) (pending, failed int) {
	for _, name := range r.have.backendsWhere(isLimited) {
		going, ended := r.handover.load.Try(time.Now(), *r.have.backends[name], final)
		pending = pending + going
		failed = failed + ended
	}
	r.readjust(nil)
	return pending, failed
}
