package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
)

// The watchdog goes by its own ticks and not by the clock, so a pause of the whole machine counts as one tick.
const (
	tick = time.Second
	// A process is silent after so many ticks with no answer: fewer if the kernel shows that it is doing nothing.
	silentIfIdle = 5
	silentIfBusy = 10
	// The loop stops waiting for an old worker sooner, since it needs none of them to make a change.
	oldWorkerPatience = 2
	// A worker is killed when it has given no answer, and done nothing, for so many ticks.
	frozenAfter = 20
	// The loop has stalled when it has neither turned nor waited for anything for so many.
	stalledAfter = 12
)

// The watchdog notices, from a goroutine of its own, what the loop cannot while it is stuck: a process
// that has stopped answering, and a loop that has stopped turning. It breaks off the loop's waits, and leaves the rest to it.
type watchdog struct {
	host haproxy.Host

	mu sync.Mutex
	// watches has a watch for the master, one for the current worker, and one by the id of each old worker.
	watches map[haproxy.Target]*watch
	// turned is whether the loop has moved since the last tick, and waits counts the bounded waits that it is in.
	turned       bool
	waits        int
	stalledTicks int
}

// A watch is what is known of one process.
type watch struct {
	pid int
	// heard is whether it has answered since the last tick.
	heard bool
	// unanswered counts the ticks since it last did, and idle those of them, in a row, in which it did nothing.
	unanswered, idle int
	work             uint64
	killed           bool
	// endProbe is set while a probe waits for it.
	endProbe context.CancelFunc
	// patience ends when the loop is to stop waiting for it.
	patience     context.Context
	losePatience context.CancelCauseFunc
}

func newWatch(pid int) *watch {
	w := &watch{pid: pid, heard: true}
	w.patience, w.losePatience = context.WithCancelCause(context.Background())
	return w
}

func (w *watch) isSilent() bool { return w.idle >= silentIfIdle || w.unanswered >= silentIfBusy }

func (w *watch) answer() {
	w.heard = true
	w.unanswered = 0
	w.idle = 0
	if w.patience.Err() != nil {
		w.patience, w.losePatience = context.WithCancelCause(context.Background())
	}
}

// silence is the error of an exchange that was not made, or was broken off.
func (w *watch) silence(to haproxy.Target) error {
	role := "old worker"
	switch to {
	case haproxy.Master:
		role = "master"
	case haproxy.Current:
		role = "worker"
	}
	return fmt.Errorf("HAProxy's %s, process %d, %w", role, w.pid, haproxy.ErrSilent)
}

// follow takes the master's latest list. With an empty one, nothing is watched.
func (d *watchdog) follow(p haproxy.Processes) {
	pids := map[haproxy.Target]int{}
	if len(p.Workers) > 0 {
		pids[haproxy.Master] = p.Master
		pids[haproxy.Current] = p.Workers[0]
		for _, pid := range p.Workers[1:] {
			pids[haproxy.Target(pid)] = pid
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for to, w := range d.watches {
		if pids[to] == w.pid {
			continue
		}
		delete(d.watches, to)
		if w.endProbe != nil {
			w.endProbe()
		}
	}
	for to, pid := range pids {
		if d.watches[to] == nil {
			d.watches[to] = newWatch(pid)
		}
	}
}

// run ticks until ctx ends.
func (d *watchdog) run(ctx context.Context) {
	var probes sync.WaitGroup
	defer probes.Wait()
	for wake.Pause(ctx, tick) {
		for to, w := range d.tickLoop() {
			activity := d.host.Inspect(w.pid)
			if probing := d.tickProcess(ctx, to, w, activity); probing != nil {
				probes.Go(func() { d.probe(probing, to, w) })
			}
		}
	}
}

// tickLoop counts a tick against the loop, and returns the watches.
func (d *watchdog) tickLoop() map[haproxy.Target]*watch {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalledTicks++
	if d.turned || d.waits > 0 {
		d.stalledTicks = 0
	}
	d.turned = false
	return maps.Clone(d.watches)
}

// tickProcess counts a tick against a process. If that is to be probed now, it returns the probe's context.
func (d *watchdog) tickProcess(ctx context.Context, to haproxy.Target, w *watch, a haproxy.Activity) context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	worked := a.Work != w.work
	w.work = a.Work
	master := d.watches[haproxy.Master]
	switch {
	case d.watches[to] != w: // it has gone meanwhile
		return nil
	case w.heard && !a.Stopped:
		w.heard = false
		return nil
	case to > 0 && master.unanswered > 0: // an old worker can be reached only through the master
		return nil
	case w.endProbe == nil && !a.Stopped: // one that is stopped needs no probe, which would take one of the master's connections
		var probing context.Context
		probing, w.endProbe = context.WithCancel(ctx)
		return probing
	}

	w.heard = false
	w.unanswered++
	w.idle++
	if !a.Known || a.Runnable || worked && !a.Stopped {
		w.idle = 0
	}
	if w.isSilent() || to > 0 && w.unanswered >= oldWorkerPatience {
		w.losePatience(w.silence(to))
	}
	return nil
}

// probe takes a refusal for an answer: a process that has exited, or is loading its config, is not frozen.
func (d *watchdog) probe(ctx context.Context, to haproxy.Target, w *watch) {
	d.host.Probe(ctx, to)
	d.mu.Lock()
	defer d.mu.Unlock()
	w.endProbe()
	w.endProbe = nil
	w.answer()
	w.heard = false // so that the next tick probes again
}

// hear notes that an exchange has been answered.
func (d *watchdog) hear(to haproxy.Target) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, w := range d.onTheWay(to) {
		w.answer()
	}
}

// onTheWay returns the watches of the processes that must answer an exchange. The caller holds mu.
func (d *watchdog) onTheWay(to haproxy.Target) []*watch {
	way := []*watch{d.watches[to]}
	if current := d.watches[haproxy.Current]; current != nil && current.pid == int(to) {
		way = []*watch{current}
	}
	if to > 0 {
		way = append(way, d.watches[haproxy.Master])
	}
	return slices.DeleteFunc(way, func(w *watch) bool { return w == nil })
}

// wait tells the watchdog that the loop is in a wait that ends by itself, until done is called.
// The context ends early, with [haproxy.ErrSilent], if any of the targets falls silent.
func (d *watchdog) wait(ctx context.Context, targets ...haproxy.Target) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var stops []func() bool
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waits++
	d.stalledTicks = 0
	for _, to := range targets {
		for _, w := range d.onTheWay(to) {
			patience := w.patience
			giveUp := func() { cancel(context.Cause(patience)) }
			if patience.Err() != nil {
				giveUp()
			}
			stops = append(stops, context.AfterFunc(patience, giveUp))
		}
	}

	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel(nil)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.waits--
		d.turned = true
	}
}

func (d *watchdog) hasStalled() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stalledTicks >= stalledAfter
}

// silence returns the error for the master or the current worker if that is silent, and otherwise nil.
func (d *watchdog) silence(to haproxy.Target) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w := d.watches[to]; w != nil && w.isSilent() {
		return w.silence(to)
	}
	return nil
}

// oldSilence joins the errors of the old workers that are silent.
func (d *watchdog) oldSilence() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var errs []error
	for _, to := range slices.Sorted(maps.Keys(d.watches)) {
		if w := d.watches[to]; to > 0 && w.isSilent() {
			errs = append(errs, w.silence(to))
		}
	}
	return errors.Join(errs...)
}

// takeFrozen returns, once each, the workers that are to be killed.
func (d *watchdog) takeFrozen() (pids []int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for to, w := range d.watches {
		if to != haproxy.Master && w.idle >= frozenAfter && !w.killed {
			w.killed = true
			pids = append(pids, w.pid)
		}
	}
	return pids
}
