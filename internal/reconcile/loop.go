package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/meter"
)

// shutdownGrace is how long work in flight has to finish when HAProxy is stopped.
const shutdownGrace = 30 * time.Second

// env is what all the parts share.
type env struct {
	store    Store
	haproxy  haproxy.Client
	alarm    alarm
	watchdog *watchdog
	meter    *meter.Meter
	// settings and state come from the last update that the wanted model has whole, and latest from the very last.
	settings      Settings
	state, latest State

	phase phase
	// meanwhile is the loop, which keeps changes going out while a part waits for HAProxy.
	meanwhile interface {
		duringCheck(ctx context.Context, p phase, check func())
		duringLoad(ctx context.Context, next model, load func()) (parked bool)
	}
}

// observe tells the store of something about the definitions in want.
func (e *env) observe(o Observation) { e.store.Observe(About{State: e.state, Observation: o}) }

// Loop keeps one HAProxy in step with a store.
type Loop struct {
	*env
	models    *models
	process   *process
	placer    *placer
	syncer    *syncer
	auditor   *auditor
	roles     *roles
	files     *files
	drains    *drains
	handover  *handover
	pacer     *pacer
	reloader  *reloader
	isolator  *isolator
	bootCheck *bootCheck
	existing  *existingBackends
	tracker   *tracker
}

// New returns a loop, and starts nothing. It leaves each worker that is replaced to the meter.
func New(store Store, host haproxy.Host, traffic *meter.Meter) *Loop {
	dog := &watchdog{host: host, watches: map[haproxy.Target]*watch{}}
	client := haproxy.Client{Host: watchedHost{Host: host, watchdog: dog}, Homes: haproxy.Homes{}}
	e := &env{store: store, haproxy: client, watchdog: dog, meter: traffic}
	l := &Loop{env: e}
	e.meanwhile = l
	l.models = newModels(e)
	l.process = newProcess(e)
	l.placer = newPlacer(e, l.models)
	l.syncer = newSyncer(e, l.models)
	l.auditor = &auditor{
		env:     e,
		models:  l.models,
		process: l.process,
		placer:  l.placer,
		syncer:  l.syncer,
		sound:   map[string]reading{},
	}
	l.roles = &roles{env: e, models: l.models, auditor: l.auditor}
	l.files = &files{env: e, models: l.models, syncer: l.syncer}
	l.drains = &drains{env: e}
	l.handover = newHandover(e, l.models, l.process, l.syncer)
	l.pacer = newPacer(e, l.models, l.process, l.syncer, l.handover)
	l.reloader = &reloader{
		env:      e,
		models:   l.models,
		process:  l.process,
		syncer:   l.syncer,
		files:    l.files,
		handover: l.handover,
		pacer:    l.pacer,
	}
	l.isolator = newIsolator(e, l.models, l.process, l.files)
	l.bootCheck = &bootCheck{env: e, models: l.models, files: l.files, isolator: l.isolator}
	l.existing = &existingBackends{env: e}
	l.tracker = &tracker{
		env:       e,
		models:    l.models,
		syncer:    l.syncer,
		existing:  l.existing,
		files:     l.files,
		unwritten: map[uint64]int{},
	}
	return l
}

// Run starts or adopts HAProxy, and keeps it in step until ctx ends. Call [Loop.Shutdown] then.
// It fails only if HAProxy cannot be started the first time, which leaves nothing to shut down.
func (l *Loop) Run(ctx context.Context) error {
	// A pass is not cut short, which could leave a reload half done. Each step has its own timeout.
	work := context.WithoutCancel(ctx)
	watching, stopWatching := context.WithCancel(work)
	var watchdog sync.WaitGroup
	watchdog.Go(func() { l.watchdog.run(watching) })
	defer watchdog.Wait()
	defer stopWatching()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		if err := l.pass(work); err != nil {
			l.handover.forget()
			return err
		}
		timer.Reset(time.Until(l.alarm.at))
		_, done := l.watchdog.wait(work)
		select {
		case <-ctx.Done():
		case <-l.store.Changed():
		case <-timer.C:
		}
		done()
	}
	return nil
}

// Stalled reports whether the loop has stopped turning. Any goroutine may call it, and it never waits for the loop.
func (l *Loop) Stalled() bool { return l.watchdog.hasStalled() }

// pass does all that is due. The steps on the way from an event to traffic come first.
func (l *Loop) pass(ctx context.Context) error {
	l.alarm.clear()
	l.takeChanges()
	if err := l.connect(ctx); err != nil {
		return err
	}
	l.process.endFrozen()
	if l.process.isUsable() {
		l.sync(ctx)
		l.publish()
		l.auditor.scout(ctx)
		l.drains.count(ctx, l.haproxy.Count)
		l.placer.sweepIfDue(ctx)
		l.handover.carryOn(ctx, l.pacer.limits.areLowered())
		l.auditor.watchStarting(ctx)
		l.roles.watch(ctx)
		l.auditor.auditSome(ctx)
		l.files.writeIfDue()
		l.reloadIfDue(ctx)
		l.bootCheck.runIfDue(ctx)
		l.isolator.retryRefused(ctx)
	}
	l.publish()
	return nil
}

// sync makes the changes that the socket can: first a backend, then its servers and rules, and then its routes.
func (l *Loop) sync(ctx context.Context) {
	l.placer.place(ctx, false)
	l.syncer.sync(ctx)
	l.placer.vacate()
	if len(l.models.arriving) > 0 { // those that have just left may make room
		l.placer.placeAfterSweep(ctx)
		l.syncer.sync(ctx)
		l.placer.vacate()
	}
	l.syncer.unpark(ctx)
	l.existing.sync(ctx)
}

// takeChanges brings the wanted model up to date with the store, as far as the phase allows.
func (l *Loop) takeChanges() {
	var putOff *Change
	if l.phase == idle {
		putOff, l.models.putOff = l.models.putOff, nil
	}
	update := l.store.Take(putOff)
	l.latest = update.State
	l.drains.notice(update)
	l.existing.notice(update)
	if slices.ContainsFunc(update.Changes, func(c Change) bool { return c.Reload }) {
		l.models.requests.asked++
		l.reloader.forgetFailure()
	}
	if l.mustPutOff(update) {
		l.models.updateServers(update)
		l.tracker.add(update.Changes)
		return
	}
	l.settings = update.Settings
	l.state = update.State
	l.models.update(update)
	l.tracker.add(update.Changes)

	var redefined []string
	for _, c := range update.Changes {
		redefined = slices.AppendSeq(redefined, maps.Keys(c.Services))
	}
	if putOff != nil {
		redefined = slices.AppendSeq(redefined, maps.Keys(putOff.Services))
	}
	if update.Frame == nil && len(redefined) == 0 {
		return
	}
	l.reloader.forgetFailure()
	// A definition that needs no reload cannot be refused by HAProxy, so the store can take it as the last good one.
	if l.process.connected {
		l.models.accept(slices.DeleteFunc(redefined, l.models.lacks))
	}
}

// reloadIfDue makes the reload that the config needs or a re-add forces, if this is the moment for it.
func (l *Loop) reloadIfDue(ctx context.Context) {
	l.pacer.oldWorkers.forgetCut()
	structural := l.reloader.structuralReason() != ""
	if !structural && ForcedReason(l.state.Readds()) == "" {
		l.store.Observe(Problem{Condition: ReloadFailing})
		l.pacer.endWait()
		return
	}
	if l.process.silence() != nil || !l.pacer.isTime(ctx, structural) {
		return
	}
	defer l.pacer.endWait()

	// The old worker takes no commands after the reload, so it must learn of every drain now.
	l.takeChanges()
	if l.models.requests.pending() { // the user may have edited their config just now
		l.readBaseConfig(ctx)
	}
	l.existing.nextLook = time.Time{}
	l.sync(ctx)
	l.publish()
	reason := strings.Trim(l.reloader.structuralReason()+"; "+ForcedReason(l.state.Readds()), "; ")
	if reason == "" {
		return
	}

	err := l.reloader.reload(ctx, reason)
	l.alarm.soon()
	if err != nil && l.isolator.isolate(ctx, err) {
		return
	}
	l.store.Observe(Problem{Condition: ReloadFailing, Err: err})
	if err != nil {
		l.reloader.noteFailure(err)
		l.files.write()
		return
	}
	l.auditor.noteLoad()
}

// publish tells the store which changes are live.
func (l *Loop) publish() {
	report := l.tracker.report(l.process.connected, l.reloader.failure)
	report.Ready = l.process.served
	report.AwaitsChecks = l.models.starting.awaitsFirstChecks()
	report.Vacancies = l.models.currentVacancies()
	report.Binds = l.process.binds
	report.Trouble = l.process.trouble
	report.HAProxy.Reloads = l.reloader.count
	if p := l.process; p.connected {
		report.HAProxy.Version = p.Version
		report.HAProxy.Master = p.Master
		report.HAProxy.Worker = p.worker()
		report.HAProxy.OldWorkers = len(p.Workers) - 1
		report.Workers = p.Workers
		report.HAProxy.PendingReload = l.reloader.structuralReason()
	}
	l.store.Publish(report)
}

// Shutdown sends and writes the last changes, and stops HAProxy gracefully unless it is to be left running.
// The store should take no more changes by now.
func (l *Loop) Shutdown(ctx context.Context) error {
	l.takeChanges()
	if l.process.isUsable() {
		l.pacer.endWait()
		l.sync(ctx)
		l.publish()
		l.files.write()
	}
	l.files.join()
	l.handover.forget()
	if l.settings.KeepRunning || l.isAttached() || !l.haproxy.Running() {
		return nil
	}

	if l.watchdog.silence(haproxy.Master) != nil || l.watchdog.silence(haproxy.Current) != nil {
		return l.process.kill() // it would act on no other signal
	}
	ctx, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	if err := l.haproxy.Shutdown(ctx); err != nil {
		return errors.Join(fmt.Errorf("stop HAProxy: %w", err), l.process.kill())
	}
	return nil
}

// isAttached reports whether someone else runs HAProxy.
func (e *env) isAttached() bool { return e.settings.MasterSocket != "" }
