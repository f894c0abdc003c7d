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

// connLimits sees that the next worker gets a place under each endpoint's maxconn. It frees one by lowering
// the current worker's limit. It never does so at the risk of a request, since passing the limit by one does less harm.
type connLimits struct {
	models   *models
	syncer   *syncer
	handover *handover

	// began is when the reload had only these limits left to wait for, and lowered is when the limits were lowered.
	began, lowered time.Time
	// tried is whether lowering them has failed once for this reload.
	tried bool
}

func (p *connLimits) areLowered() bool { return !p.lowered.IsZero() }

// reserveSlots takes the next step towards a place on each server. It reports
// whether all are free, or a reload that has been needed since some time has waited long enough.
func (p *connLimits) reserveSlots(ctx context.Context, structural bool, needed time.Time) bool {
	limited := p.models.running.backendsWhere(isLimited)
	if len(limited) == 0 {
		return true
	}
	if p.began.IsZero() {
		p.began = time.Now()
	}
	overdue := time.Since(needed) >= forcedPatience
	trial := longestTrial
	if structural {
		overdue = time.Since(p.began) >= placePatience
		trial = longestTrial / 2
	}

	p.handover.observeAllLoad(ctx)
	if !p.areLowered() {
		full, blocked := p.fullServers()
		if !overdue && (blocked || full && p.tried) {
			return false
		}
		p.lower(ctx, limited)
	}

	pending, failed := p.judgeTrials(time.Since(p.lowered) >= trial)
	if pending > 0 {
		return false
	}
	if full, _ := p.fullServers(); !overdue && (full || failed > 0) {
		p.tried = p.tried || failed > 0
		p.restore()
		return false
	}
	return true
}

func (p *connLimits) lower(ctx context.Context, limited []string) {
	load := &p.models.overlay.load
	p.lowered = time.Now()
	for _, name := range limited {
		load.Part(time.Now(), *p.models.running.backends[name], !p.tried)
	}
	p.models.readjust(limited...)
	p.syncer.sync(ctx)
	p.handover.observeAllLoad(ctx)
	load.Lowered()
}

// restore gives the current worker its whole limits back.
func (p *connLimits) restore() {
	if p.areLowered() {
		p.lowered = time.Time{}
		p.models.overlay.load.RestoreAll()
		p.models.readjust()
	}
}

// forget is for when a reload's wait is over. It restores nothing.
func (p *connLimits) forget() {
	p.began = time.Time{}
	p.lowered = time.Time{}
	p.tried = false
}

// fullServers is [carry.Load.Full] for all backends.
func (p *connLimits) fullServers() (full, blocked bool) {
	for _, b := range p.models.running.backends {
		if isLimited(b.Pool) {
			isFull, isBlocked := p.models.overlay.load.Full(*b)
			full = full || isFull
			blocked = blocked || isBlocked
		}
	}
	return full, blocked
}

// judgeTrials is [carry.Load.Try] for all backends.
func (p *connLimits) judgeTrials(final bool) (pending, failed int) {
	for _, name := range p.models.running.backendsWhere(isLimited) {
		going, ended := p.models.overlay.load.Try(time.Now(), *p.models.running.backends[name], final)
		pending += going
		failed += ended
	}
	p.models.readjust()
	return pending, failed
}
