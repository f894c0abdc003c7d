package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/meter"
	"github.com/lbctl/lbctl/internal/replica"
	"github.com/lbctl/lbctl/internal/traffic"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/lb/spec"
)

const (
	// A watch looks this often at first, which bounds what a bad release can fail, and five times less often in the end.
	trialPoll = 10 * time.Millisecond
	// It lasts for at least shortestWatch. A service has no traffic once it has had no request for quietAfter.
	shortestWatch = time.Second
	quietAfter    = 3 * time.Second
	// So many requests with no sign of a fault are enough, unless the watch is a slow one.
	enoughRequests = 50
)

// A watch compares a service's new endpoints with its old ones, through one step of a trial.
type watch struct {
	replica.TrialStep
	trial *Trial
	began time.Time
	// before has the service's figures from then.
	before meter.Figures
}

// watchTrial returns nil when a step is over, and has shown no fault. A release that is worse loses its share at once.
func (s *Store) watchTrial(ctx context.Context, step replica.TrialStep) error {
	_ = s.meter.ReadService(ctx, step.Service) // the next look fails likewise
	w := watch{TrialStep: step, trial: s.View().Trial(step.Service), began: time.Now(), before: s.meter.Of(step.Service)}
	for {
		asked := time.Now()
		unread := s.meter.ReadService(ctx, step.Service)
		v := s.View()
		if t := v.Trial(step.Service); t == nil || w.trial == nil || t.Deploy != step.Deploy {
			return errNoTrial
		}
		evidence, isOver := w.look(v, s.meter.Of(step.Service))
		switch {
		case evidence != "":
			s.note("lbctl deploy", func(tx *txn) { tx.withdrawShare(step.Service) })
			return replica.BadRelease{Evidence: evidence}
		case isOver && unread == nil:
			return nil
		case unread != nil && time.Since(w.began) > step.Watch+readingPatience:
			return fmt.Errorf("its traffic cannot be read: %w", unread)
		}
		pause := min(max(time.Since(w.began)/100, trialPoll), 5*trialPoll)
		if !wake.Pause(ctx, max(pause, min(5*time.Since(asked), 10*trialPoll))) {
			return context.Cause(ctx)
		}
	}
}

func (tx *txn) withdrawShare(service string) {
	if t := tx.Trial(service); t != nil {
		tx.putTrial(new(*t), 0)
	}
}

// look returns how the new endpoints are clearly worse, if they are, or else whether the step is over.
func (w watch) look(v View, figures meter.Figures) (evidence string, isOver bool) {
	now := time.Now()
	sampleOf := func(server string) traffic.Sample {
		return figures.Servers[server].Above(now, w.before.Servers[server].Total())
	}
	var old, all traffic.Sample
	for _, server := range w.trial.Old {
		old = old.Plus(sampleOf(server))
	}
	fresh := slices.DeleteFunc(slices.Clone(v.Present(w.Service)), func(e *Endpoint) bool { return !w.trial.IsNew(e.Server) })
	for _, e := range fresh {
		all = all.Plus(sampleOf(e.Server))
	}

	const others = "the old ones"
	if evidence = traffic.BadRelease.Evidence(all, old, others); evidence != "" {
		return evidence, true
	}
	isMended := traffic.BadRelease.Evidence(old, all, "") != "" // then each moment more costs requests
	isClear := (all.Requests >= enoughRequests || isMended) && !traffic.BadRelease.Suspects(all, old)
	for _, e := range fresh {
		if evidence = traffic.BadRelease.Evidence(sampleOf(e.Server), old, others); evidence != "" {
			return "on " + e.ID + ", " + evidence, true
		}
		if fault := v.faultOnTrial(e); fault != "" {
			return e.ID + " " + fault, true
		}
		isClear = isClear && !traffic.BadRelease.Suspects(sampleOf(e.Server), old)
	}
	if len(fresh) > 0 && !w.isOver(now, figures.Changed(), isClear) {
		return "", false
	}
	isOld := func(e *Endpoint) bool { return e.Live() && !w.trial.IsNew(e.Server) }
	if old.Requests == 0 && !slices.ContainsFunc(v.Present(w.Service), isOld) { // there is nothing to go back to
		return "", true
	}
	return traffic.NoneServed(all, old, others), true
}

func (w watch) isOver(now, lastRequest time.Time, isClear bool) bool {
	quiet := quietAfter
	if w.Slow {
		quiet = traffic.Window
	}
	isQuiet := now.Sub(lastRequest) >= quiet && now.Sub(w.trial.Shared) >= shortestWatch
	isEnough := isClear && !w.Slow && now.Sub(w.began) >= shortestWatch
	return isQuiet || isEnough || now.Sub(w.began) >= w.Watch
}

// faultOnTrial says why a new endpoint, which had begun to serve, no longer does.
func (v View) faultOnTrial(e *Endpoint) string {
	switch {
	case e.Stopped || e.Phase == spec.PhaseUnready:
		return "has stopped, or is no longer ready"
	case e.Health == Failing && v.Service(e.Service).Health.Type != spec.HealthNone:
		return "fails its health check"
	default:
		return ""
	}
}
