package reconcile

import (
	"context"
	"time"
)

const (
	// placePatience is how long a structural reload waits for a place under an endpoint's maxconn.
	placePatience = time.Second
	// longestTrial bounds the time for which a worker's limits are lowered to see whether its queues still move.
	longestTrial = 4 * time.Second
)

// places sees that the next worker gets a place under each endpoint's maxconn. It frees one by "parting": lowering
// the current worker's limit. It never does so at the risk of a request, since passing the limit by one does less harm.
type places struct {
	models   *models
	syncer   *syncer
	handover *handover

	// wanted is when only a place was still wanting, and parted is when the limits were lowered.
	wanted, parted time.Time
	// tried is whether parting has failed once for this reload.
	tried bool
}

func (p *places) isParting() bool { return !p.parted.IsZero() }

// areFree reports whether each place is, or a reload that has been needed since some time has waited long enough.
func (p *places) areFree(ctx context.Context, structural bool, needed time.Time) bool {
	limited := p.models.have.backendsWhere(isLimited)
	if len(limited) == 0 {
		return true
	}
	if p.wanted.IsZero() {
		p.wanted = time.Now()
	}
	overdue := time.Since(needed) >= forcedPatience
	trial := longestTrial
	if structural {
		overdue = time.Since(p.wanted) >= placePatience
		trial = longestTrial / 2
	}

	p.handover.observeAllLoad(ctx)
	if !p.isParting() {
		full, inherited := p.fullServers()
		if !overdue && (inherited || full && p.tried) {
			return false
		}
		p.beginParting(ctx, limited)
	}

	pending, failed := p.tryPartings(time.Since(p.parted) >= trial)
	if pending > 0 {
		return false
	}
	if full, _ := p.fullServers(); !overdue && (full || failed > 0) {
		p.tried = true
		p.stopParting()
		return false
	}
	return true
}

func (p *places) beginParting(ctx context.Context, limited []string) {
	load := &p.models.overlay.load
	p.parted = time.Now()
	for _, name := range limited {
		load.Part(time.Now(), *p.models.have.backends[name], !p.tried)
	}
	p.models.readjust(limited...)
	p.syncer.sync(ctx)
	p.handover.observeAllLoad(ctx)
	load.Lowered()
}

// stopParting gives the current worker its whole limits back.
func (p *places) stopParting() {
	if p.isParting() {
		p.parted = time.Time{}
		p.models.overlay.load.RestoreAll()
		p.models.readjust()
	}
}

// forget is for when a reload's wait is over. It restores nothing.
func (p *places) forget() {
	p.wanted = time.Time{}
	p.parted = time.Time{}
	p.tried = false
}

// fullServers is [carry.Load.Full] for all backends.
func (p *places) fullServers() (full, inherited bool) {
	for _, b := range p.models.have.backends {
		if isLimited(b.Pool) {
			isFull, isInherited := p.models.overlay.load.Full(*b)
			full = full || isFull
			inherited = inherited || isInherited
		}
	}
	return full, inherited
}

// tryPartings is [carry.Load.Try] for all backends.
func (p *places) tryPartings(final bool) (pending, failed int) {
	for _, name := range p.models.have.backendsWhere(isLimited) {
		going, ended := p.models.overlay.load.Try(time.Now(), *p.models.have.backends[name], final)
		pending += going
		failed += ended
	}
	p.models.readjust()
	return pending, failed
}
