package lb

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/retry"
)

// stallPause is the wait after a reload that passed every check and still failed.
// Such a reload can close all ports for two seconds, so it is not repeated lightly.
const stallPause = 5 * time.Minute

type reloadState struct {
	// last is when the last reload ended, and cost is how long HAProxy took over the last load.
	last  time.Time
	cost  time.Duration
	count int
	// err is why the last attempt failed.
	err   error
	retry retry.Schedule
	wait  reloadWait
	// cut is when connections were last ended to make room for a worker, until that is no longer news.
	cut time.Time
}

// reconsider forgets a failure, since what is wanted has changed.
func (s *reloadState) reconsider() {
	s.err = nil
	s.retry.Reset()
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
		for e := range endpoints.All(v, byPendingReload) {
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
	r.forgetCut()
	structural := r.structuralReason() != ""
	if !structural && endpoints.First(r.view, byPendingReload) == nil {
		r.problems.set(ProblemReloadFailed, "haproxy", nil)
		r.endWait()
		return
	}
	if !r.isTimeToReload(ctx, structural) {
		return
	}
	defer r.endWait()

	// The old worker must know of every drain.
	r.refresh()
	r.sync(ctx)
	r.publish()
	reason := strings.Trim(r.structuralReason()+"; "+r.view.forcedReason(), "; ")
	if reason == "" {
		return
	}

	err := r.reload(ctx, reason)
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
	r.reloads.retry.Fail()
	if errors.As(err, new(stall)) {
		r.reloads.retry.At = time.Now().Add(stallPause)
	}
	r.writeNow()
}

// A stall is a reload that HAProxy spent its time failing to bind a port on.
type stall struct{ error }

// reload replaces the worker with one that has all that is wanted, and all that its predecessor knew.
func (r *reconciler) reload(ctx context.Context, reason string) error {
	forced := r.structuralReason() == ""
	knownGood := forced && r.reloads.err == nil // HAProxy is running these very settings
	if !knownGood {
		if err := r.vet(ctx); err != nil {
			return err
		}
	}
	r.makeRoom(ctx, forced)
	last := r.lastLook(ctx)
	next := r.successor()
	files, err := r.install(next)
	if err != nil {
		return err
	}

	began := time.Now()
	processes, err := r.haproxy.Reload(ctx)
	r.reloads.last = time.Now()
	if err != nil && processes.Failed && time.Since(began) > 2*time.Second {
		err = stall{err}
	}
	if err != nil && knownGood { // the check can say why
		return cmp.Or(r.haproxy.Check(ctx, files), err)
	} else if err != nil {
		return err
	}
	r.reloads.cost = time.Since(began)

	record := Record{Kind: KindReloaded, Message: reason, class: r.reloadClass()}
	outgoing, before := r.process.Workers[0], r.have
	if err := r.confirm(ctx, processes, files, next); err != nil {
		return err
	}
	r.reloads.wait = reloadWait{}
	r.takeOver(ctx, outgoing, before, last)
	r.loaded()
	r.history.add(record)
	return nil
}
