package reconcile

import (
	"context"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
)

const (
	// forcedPatience is how long a forced reload waits for a harmless moment. Its endpoints are serving already.
	forcedPatience = 10 * time.Second
	// flapInterval is the least time between reloads that only flapping endpoints force.
	flapInterval = 10 * time.Second
	// stallPause is the wait after a reload that closed every port for a while, and then failed.
	stallPause = 5 * time.Minute
	// restFactor keeps forced reloads to a fifth of the time: each is followed by four times its length without one.
	restFactor = 4
	// momentPoll is how often a reload that is waiting looks again.
	momentPoll = 20 * time.Millisecond
)

// The pacer picks the moment for a reload. One that the config needs is "structural",
// and waits very little. One that only re-adds force can wait for a moment that harms nobody.
type pacer struct {
	*env
	models  *models
	process *process

	limits     connLimits
	oldWorkers oldWorkers
	// last is when the last reload ended, and loadTime is how long HAProxy took over the last load.
	last     time.Time
	loadTime time.Duration
	// attempts spaces the reloads that fail.
	attempts wake.Backoff
	// needed is when the reload that is waiting became needed.
	needed   time.Time
	nextLook time.Time
}

func newPacer(e *env, m *models, p *process, s *syncer, h *handover) *pacer {
	return &pacer{
		env:        e,
		models:     m,
		process:    p,
		limits:     connLimits{models: m, syncer: s, handover: h},
		oldWorkers: oldWorkers{env: e},
		attempts:   wake.NewBackoff(time.Second, 30*time.Second),
	}
}

// isTime reports whether the reload that is needed should be made now. If not, a pass will ask again.
func (p *pacer) isTime(ctx context.Context, structural bool) bool {
	if p.needed.IsZero() {
		p.needed = time.Now()
	}
	if !p.alarm.due(p.last.Add(p.spacing(structural))) || !p.alarm.due(p.attempts.At) {
		p.limits.restore()
		return false
	}
	if !p.alarm.due(p.nextLook) {
		return false
	}

	began := time.Now()
	if (structural || p.isCalm(ctx)) && p.limits.reserveSlots(ctx, structural, p.needed) {
		return true
	}
	patience := min(time.Since(p.needed)/100, time.Second)
	p.nextLook = p.alarm.after(max(momentPoll, 5*time.Since(began), patience))
	return false
}

// spacing is the least time since the last reload.
func (p *pacer) spacing(structural bool) time.Duration {
	// However fast reloads come, each worker gets to begin every health check.
	spacing := max(p.settings.ReloadInterval, min(p.process.firstChecks, 2*time.Second))
	switch {
	case structural:
		return spacing
	case p.allAreFlapping():
		return max(spacing, flapInterval)
	default:
		return max(spacing, min(restFactor*p.loadTime, forcedPatience))
	}
}

func (p *pacer) allAreFlapping() bool {
	for r := range p.state.Readds() {
		if !r.Flapping {
			return false
		}
	}
	return true
}

// isCalm reports whether a forced reload would disturb nothing now, or has waited long enough.
func (p *pacer) isCalm(ctx context.Context) bool {
	patient := time.Since(p.last) < forcedPatience
	for _, w := range p.oldWorkers.surplus(ctx) {
		if patient || w.open > 0 { // nobody's request is cut for an endpoint that is serving already
			p.limits.restore()
			return false
		}
	}
	switch {
	case p.limits.areLowered():
		return true // it was calm, and the reload is under way
	case patient:
		return !p.awaitsCheck(ctx, p.models.running.backendsWhere(isChecked))
	case time.Since(p.needed) < p.process.firstChecks+5*momentPoll:
		return !p.awaitsCheck(ctx, p.models.starting.backends()) // let the re-added endpoint in first
	default:
		return true
	}
}

// awaitsCheck reports whether a server of the backends is about to get its first verdict, or may be on its way out.
func (p *pacer) awaitsCheck(ctx context.Context, backends []string) bool {
	live, err := p.haproxy.Send(ctx, nil, haproxy.Query{Backends: backends, Progress: true})
	if err != nil {
		return false // the reload will meet that too
	}
	for _, checks := range checksIn(live, p.models.running) {
		leaving := !checks.Down && (checks.Against > 0 || checks.Deciding())
		if !checks.Judged || leaving {
			return true
		}
	}
	return false
}

// noteReload notes that a reload has just ended, whoever made it and however it went.
func (p *pacer) noteReload() { p.last = time.Now() }

func (p *pacer) noteLoadTime(took time.Duration) { p.loadTime = took }

// backOff puts off the reload that follows a failure. One that stalled is not repeated lightly.
func (p *pacer) backOff(stalled bool) {
	p.attempts.Fail()
	if stalled {
		p.attempts.At = time.Now().Add(stallPause)
	}
}

func (p *pacer) stopBackingOff() { p.attempts.Reset() }

// endWait ends the wait of one reload, and gives the current worker its whole limits back if they were lowered.
func (p *pacer) endWait() {
	p.limits.restore()
	p.limits.forget()
	p.needed = time.Time{}
	p.nextLook = time.Time{}
}
