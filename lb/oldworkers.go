package lb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// cutNotice is how long the cutting of connections stays among the problems.
const cutNotice = 10 * time.Minute

type oldWorker struct {
	pid int
	// open counts its requests and tunnels.
	open int
}

// surplusWorkers returns the old workers that must end if one more is to stay within
// MaxOldWorkers: first those with nothing in flight, and then the oldest.
func (r *reconciler) surplusWorkers(ctx context.Context) []oldWorker {
	limit := r.view.settings().HAProxy.MaxOldWorkers
	processes, err := r.haproxy.Processes(ctx)
	if err != nil || len(processes.Workers) <= limit {
		return nil
	}
	var workers []oldWorker
	for _, pid := range slices.Backward(processes.Workers[1:]) {
		open, old, err := r.haproxy.InFlight(ctx, pid)
		switch {
		case errors.Is(err, haproxy.ErrGone):
		case err != nil: // it may have anything
			workers = append(workers, oldWorker{pid: pid, open: 1})
		case old:
			workers = append(workers, oldWorker{pid: pid, open: open})
		}
	}
	slices.SortStableFunc(workers, func(a, b oldWorker) int { return cmp.Compare(min(a.open, 1), min(b.open, 1)) })
	return workers[:max(len(workers)+1-limit, 0)]
}

// makeRoom ends the surplus workers. For a forced reload it spares any that has just been given work.
func (r *reconciler) makeRoom(ctx context.Context, forced bool) {
	for _, w := range r.surplusWorkers(ctx) {
		if forced && w.open > 0 || r.haproxy.Retire(ctx, w.pid) != nil {
			continue
		}
		message := fmt.Sprintf("old worker %d, which had nothing in flight", w.pid)
		if w.open > 0 {
			message = fmt.Sprintf("old worker %d, with %d requests or tunnels in flight", w.pid, w.open)
			r.reloads.cut = time.Now()
			r.problems.set(ProblemConnectionsCut, "haproxy", fmt.Errorf("a reload at %s ended %s; raise haproxy.max_old_workers", clock(r.reloads.cut), message))
		}
		r.history.add(Record{Kind: KindStopped, Cause: "max_old_workers", Message: message})
	}
}

func (r *reconciler) forgetCut() {
	if !r.reloads.cut.IsZero() && r.due(r.reloads.cut.Add(cutNotice)) {
		r.reloads.cut = time.Time{}
		r.problems.set(ProblemConnectionsCut, "haproxy", nil)
	}
}
