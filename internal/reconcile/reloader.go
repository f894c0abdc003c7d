package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/prose"
	"github.com/lbctl/lbctl/render"
)

// bindPatience is how long HAProxy tries for a port that is taken, with all its other ports closed.
const bindPatience = 2 * time.Second

// A stall is a reload that passed every check, and that HAProxy then spent its time failing to bind a port on.
type stall struct{ error }

// reloadRequests counts the reloads that people ask for. A reload serves only those from before it began.
type reloadRequests struct{ asked, served int }

func (r reloadRequests) pending() bool { return r.asked > r.served }

func (r reloadRequests) reason() string {
	if r.pending() {
		return "it was asked for"
	}
	return ""
}

// The reloader gives HAProxy a new worker: the first, or the next.
type reloader struct {
	*env
	models   *models
	process  *process
	syncer   *syncer
	files    *files
	handover *handover
	pacer    *pacer

	// count is how many reloads have succeeded, and failure is why the last did not.
	count   int
	failure error
}

// structuralReason says why the wanted config needs a reload, or is empty.
func (r *reloader) structuralReason() string {
	parts := slices.AppendSeq(r.syncer.reloadReasons(), maps.Values(r.models.backendsNeedingReload))
	parts = slices.AppendSeq(parts, maps.Values(r.models.frontendsNeedingReload))
	slices.Sort(parts)
	reasons := append([]string{r.models.foreignReason, r.models.frameReason, r.models.requests.reason()}, parts...)
	reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
	return prose.Few(slices.Values(reasons))
}

// class picks one of the reasons for the reload that is about to be made.
func (r *reloader) class() ReloadClass {
	switch {
	case r.models.foreignReason != "":
		return ReloadForeign
	case r.models.frameReason != "" || r.models.requests.pending():
		return ReloadConfig
	case len(r.models.backendsNeedingReload)+len(r.models.frontendsNeedingReload) > 0:
		return ReloadService
	case len(r.syncer.reloadReasons()) > 0:
		return ReloadSocket
	default:
		return ReloadReadd
	}
}

// start launches HAProxy on what is wanted. Nothing is serving, so the config is checked only if that fails.
func (r *reloader) start(ctx context.Context) error {
	r.handover.forget()
	r.process.forgetConfig()
	asked := r.models.requests.asked
	first := r.models.want.clone()
	orphans := r.haproxy.Orphans()
	if len(orphans) == 0 { // or else they hold the ports, and will hand them over
		if err := r.process.testBinds(first); err != nil {
			return err
		}
	}
	installed, err := r.files.install(first)
	if err != nil {
		return err
	}

	began := time.Now()
	processes, err := r.haproxy.Launch(ctx)
	if err != nil {
		return r.explain(ctx, installed, err)
	}
	r.pacer.noteLoadTime(time.Since(began))
	inv, err := r.process.confirm(ctx, processes, installed, first)
	if err != nil {
		return err
	}

	r.models.markLoaded(first, inv)
	r.models.requests.served = asked
	r.syncer.markLoaded()
	r.settle(r.latest)
	message := fmt.Sprintf("HAProxy %s, as process %d", processes.Version, processes.Master)
	for _, pid := range orphans {
		message += fmt.Sprintf("; it takes over from process %d, whose folder was deleted", pid)
	}
	r.store.Observe(Started{Message: message})
	return nil
}

// reload replaces the worker with one that has all that is wanted, and all that its predecessor knew.
func (r *reloader) reload(ctx context.Context, reason string) error {
	forced := r.structuralReason() == ""
	knownGood := forced && r.failure == nil // HAProxy is running these very settings
	if !knownGood {
		if err := r.vet(ctx); err != nil {
			return err
		}
	}
	r.pacer.oldWorkers.makeRoom(ctx, forced)
	lastLook := r.handover.lastLook(ctx, r.pacer.loadTime)
	next := r.handover.successor()
	loaded, asked := r.latest, r.models.requests.asked
	installed, err := r.files.install(next)
	if err != nil {
		return err
	}

	class := r.class()
	processes, parked, err := r.signal(ctx, next)
	if err != nil && knownGood {
		return r.explain(ctx, installed, err)
	}
	if err != nil {
		return err
	}
	old := outgoing{pid: r.process.worker(), model: r.models.running, lastLook: lastLook}
	inv, err := r.process.confirm(ctx, processes, installed, next)
	if err != nil {
		return err
	}

	r.models.markLoaded(next, inv)
	r.models.requests.served = asked
	r.syncer.markLoaded()
	r.pacer.limits.forget() // the limits that the old worker gave up are the new one's
	r.handover.takeOver(ctx, old, parked)
	r.settle(loaded)
	r.count++
	r.store.Observe(Reloaded{Class: class, Reason: reason})
	return nil
}

// vet reports why HAProxy could not reload with what is wanted.
func (r *reloader) vet(ctx context.Context) error {
	rendered, err := r.files.render(r.models.want)
	if err != nil {
		return err
	}
	if err := r.process.testBinds(r.models.want); err != nil {
		return err
	}
	return r.files.check(ctx, checking, rendered)
}

// signal has the master reload, and waits for the outcome. It reports whether the new worker has parked its requests.
func (r *reloader) signal(ctx context.Context, next model) (processes haproxy.Processes, parked bool, err error) {
	watched, done := r.watchdog.wait(ctx, haproxy.Master, haproxy.Current)
	defer done()
	began := time.Now()
	r.models.changedInLoad = nil
	parked = r.meanwhile.duringLoad(ctx, next, func() { processes, err = r.haproxy.Reload(watched) })
	r.pacer.noteReload()
	switch {
	case err == nil:
		r.pacer.noteLoadTime(time.Since(began))
	case processes.Failed && time.Since(began) > bindPatience:
		err = stall{err}
	}
	return processes, parked, err
}

// explain returns what a check finds wrong with files that failed to load unchecked, or else the failure itself.
func (r *reloader) explain(ctx context.Context, installed render.Files, failure error) error {
	if err := r.files.check(ctx, loading, installed); err != nil {
		return err
	}
	return failure
}

// settle ends all that was waiting for a new worker, whose files were written from a state.
func (r *reloader) settle(loaded State) {
	r.forgetFailure()
	for _, b := range r.models.want.backends {
		r.models.starting.note(b)
	}
	r.observe(Accepted{Services: r.models.want.backendNames()})
	r.store.Observe(About{State: loaded, Observation: Loaded{}})
}

// noteFailure puts off the next attempt.
func (r *reloader) noteFailure(err error) {
	r.failure = ReloadError{Cause: err}
	r.pacer.backOff(errors.As(err, new(stall)))
}

// forgetFailure lets the next attempt come at once, since what is wanted has changed.
func (r *reloader) forgetFailure() {
	r.failure = nil
	r.pacer.stopBackingOff()
}
