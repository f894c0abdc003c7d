package lb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
)

// stallPause is the wait after a reload that passed every check and still failed.
// Such a reload can close all ports for two seconds, so it is not repeated lightly.
const stallPause = 5 * time.Minute

type reloadState struct {
	last  time.Time
	count int
	// err is why the last attempt failed.
	err   error
	retry retry
}

// reconsider forgets a failure, since what is wanted has changed.
func (s *reloadState) reconsider() {
	s.err = nil
	s.retry.reset()
}

// structuralReason says why the wanted config needs a reload, or is empty.
func (r *reconciler) structuralReason() string {
	return summarize(func(yield func(string) bool) {
		reasons := slices.Collect(maps.Values(r.reshaped))
		for _, f := range r.socket.failures {
			if f.final {
				reasons = append(reasons, "the socket could not make a change: "+f.err.Error())
			}
		}
		slices.Sort(reasons)
		for _, reason := range append([]string{r.process.foreign, r.reframed}, reasons...) {
			if reason != "" && !yield(reason) {
				return
			}
		}
	})
}

// forcedReason names the re-adds that are owed a reload, or is empty.
func (v view) forcedReason() string {
	return summarize(func(yield func(string) bool) {
		for e := range endpoints.all(v, byDebt) {
			if !yield(e.name() + " was re-added") {
				return
			}
		}
	})
}

// summarize joins the first few reasons.
func summarize(reasons iter.Seq[string]) string {
	var few []string
	for reason := range reasons {
		if len(few) == 5 {
			few = append(few, "and more")
			break
		}
		few = append(few, reason)
	}
	return strings.Join(few, "; ")
}

func (r *reconciler) reloadIfDue(ctx context.Context) {
	config := r.view.settings()
	structural := r.structuralReason() != ""
	if !structural && endpoints.first(r.view, byDebt) == nil {
		r.problems.set(ProblemReloadFailed, "haproxy", nil)
		return
	}
	if !r.due(r.reloads.last.Add(config.ReloadInterval)) || !r.due(r.reloads.retry.at) {
		return
	}
	if !structural && r.onlyFlappersOwed() && !r.due(r.reloads.last.Add(flapReloadInterval)) {
		return
	}
	if !structural && len(r.process.Workers) > config.HAProxy.MaxOldWorkers {
		return // the re-added endpoints are serving already, so nobody's connection is cut for them
	}

	// The new worker must know which servers are down, and the old one of every drain.
	var checked []string
	for name, b := range r.have.backends {
		if b.Pool.Check != nil {
			checked = append(checked, name)
		}
	}
	r.inspect(ctx, checked)
	r.refresh()
	r.sync(ctx)
	r.publish()
	reason := strings.Trim(r.structuralReason()+"; "+r.view.forcedReason(), "; ")
	if reason == "" {
		return
	}

	err := r.load(ctx, reason, r.reload)
	r.after(0)
	if err != nil && r.isolate(ctx, err) {
		return
	}
	r.problems.set(ProblemReloadFailed, "haproxy", err)
	if err == nil {
		r.reloads.count++
		return
	}
	r.reloads.err = errorf(ErrReload, "reload failed, and the last good config is serving: %w", err)
	if r.reloads.retry.fail(); errors.As(err, new(stall)) {
		r.reloads.retry.at = time.Now().Add(stallPause)
	}
	r.writeNow()
}

func (r *reconciler) onlyFlappersOwed() bool {
	for e := range endpoints.all(r.view, byDebt) {
		if !e.flapping(time.Now()) {
			return false
		}
	}
	return true
}

// A stall is a reload that HAProxy spent its time failing to bind a port on.
type stall struct{ error }

func (r *reconciler) reload(ctx context.Context) (haproxy.Processes, error) {
	r.makeRoom(ctx)
	began := time.Now()
	processes, err := r.haproxy.Reload(ctx)
	r.reloads.last = time.Now()
	if err != nil && processes.Failed && time.Since(began) > 2*time.Second {
		err = stall{err}
	}
	return processes, err
}

// makeRoom ends the oldest workers, if one more would pass MaxOldWorkers.
func (r *reconciler) makeRoom(ctx context.Context) {
	limit := r.view.settings().HAProxy.MaxOldWorkers
	var retired set[int]
	for range 200 {
		now, err := r.haproxy.Processes(ctx)
		if err != nil || len(now.Workers) <= limit {
			return
		}
		for _, pid := range now.Workers[limit:] {
			if retired.add(pid) && r.haproxy.Retire(ctx, pid) == nil {
				r.history.add(Record{Kind: KindStopped, Cause: "max_old_workers", Message: fmt.Sprintf("old worker %d, with its connections", pid)})
			}
		}
		wake.Pause(ctx, 5*time.Millisecond)
	}
}

// load checks and installs what is wanted, and has activate bring up a worker on it. With no reason, it is a start.
func (r *reconciler) load(ctx context.Context, reason string, activate func(context.Context) (haproxy.Processes, error)) error {
	files, err := r.files.render(r.want.config())
	if err != nil {
		return err
	}
	if err := r.testBinds(r.want); err != nil {
		return err
	}
	// At a start nothing is serving, so the check can wait to see whether it is needed.
	if reason != "" {
		if err := r.haproxy.Check(ctx, files); err != nil {
			return err
		}
	}
	if err := r.haproxy.Install(files); err != nil {
		return fmt.Errorf("write HAProxy's files: %w", err)
	}
	processes, err := activate(ctx)
	if err != nil && reason == "" {
		return cmp.Or(r.haproxy.Check(ctx, files), err)
	} else if err != nil {
		return err
	}
	stamp, err := r.haproxy.Stamp(ctx, processes.Workers[0])
	if err != nil {
		return fmt.Errorf("confirm the new worker: %w", err)
	}
	if stamp != files.Stamp {
		return errors.New("the new worker did not load the config that was written for it")
	}

	class := r.reloadClass()
	r.process.Processes, r.process.stamp, r.process.foreign = processes, stamp, ""
	r.loaded()
	if reason == "" {
		r.history.add(Record{Kind: KindStarted, Message: fmt.Sprintf("HAProxy %s, as process %d", processes.Version, processes.Master)})
	} else {
		r.history.add(Record{Kind: KindReloaded, Message: reason, class: class})
	}
	return nil
}

// testBinds tries the ports that HAProxy does not hold already.
func (r *reconciler) testBinds(m model) error {
	for _, f := range m.frontends {
		if !strings.Contains(r.process.stamp+":", fmt.Sprintf(":%d:", f.Bind.Port())) {
			if err := r.haproxy.TestBind(f.Bind); err != nil {
				return bindError{fmt.Errorf("listener %s: %w", f.Name, err)}
			}
		}
	}
	return nil
}

// loaded notes that a new worker has all that is wanted.
func (r *reconciler) loaded() {
	r.have = r.want.clone()
	r.dirty, r.dirtyRoutes, r.reframed = nil, nil, ""
	clear(r.reshaped)
	clear(r.socket.failures)
	r.socket.unsure, r.files.stale, r.certificates.dirty = false, false, false
	r.reloads.reconsider()
	for s := range r.audit.repairs {
		r.recordRepairs(s)
	}
	for _, b := range r.want.backends {
		r.noteStarting(b)
	}
	if r.audit.began.IsZero() {
		r.audit.began = time.Now()
	}
	r.prove(slices.Collect(maps.Keys(r.want.backends)))
	// Only the generations in the view that was rendered: a later re-add is still owed its reload.
	_, _ = r.store.update(origin{}, func(tx *txn) error {
		for rendered := range endpoints.all(r.view, byDebt) {
			if row := endpoints.get(tx.view, rendered.Service, rendered.ID, rendered.Owner); row != nil {
				e := *row
				e.Loaded = min(e.Loaded+rendered.Generation-rendered.Loaded, e.Generation)
				endpoints.put(tx, &e)
			}
		}
		return nil
	})
}
