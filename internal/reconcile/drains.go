package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/lbctl/lbctl/drain"
	"github.com/lbctl/lbctl/internal/haproxy"
)

// drains moves each drain on, by a count over every worker.
type drains struct {
	*env
	nextCount time.Time
}

// notice has the next count come at once if an update touches a backend with a drain.
func (d *drains) notice(u Update) {
	if len(u.Backends) == 0 {
		return
	}
	for going := range u.State.Drains() {
		if _, touched := u.Backends[going.Server.Backend]; touched {
			d.nextCount = time.Time{}
			return
		}
	}
}

// count counts the work on the draining servers, often at first and less so as they age.
func (d *drains) count(ctx context.Context, ask func(context.Context, []string) (haproxy.Counts, error)) {
	all := slices.Collect(d.latest.Drains())
	if len(all) == 0 || !d.alarm.due(d.nextCount) {
		return
	}
	var backends []string
	youngest := time.Second
	for _, going := range all {
		backends = append(backends, going.Server.Backend)
		youngest = min(youngest, time.Since(going.Began))
	}
	counts, err := ask(ctx, slices.Compact(backends))
	d.nextCount = d.alarm.after(max(youngest/10, 5*time.Millisecond))
	silent := isSilence(err)
	if err != nil && !silent {
		return // connect reports an HAProxy that cannot be reached
	}

	counted := make(DrainsCounted, len(all))
	moved := false
	for i, going := range all {
		workers := counts[going.Server]
		if silent { // that worker may have anything, so the drain runs until it answers, is killed, or the deadline comes
			workers = []drain.Worker{{Open: max(going.Open, 1)}}
		}
		counted[i] = d.advance(ctx, going, workers)
		moved = moved || counted[i] != going.Drain
	}
	if moved {
		d.store.Observe(counted)
	}
}

// advance returns what a count makes of a drain. At the deadline it cuts what is open, if it is to.
func (d *drains) advance(ctx context.Context, going Drain, workers []drain.Worker) drain.Drain {
	if !going.Closed { // even if no worker has the server just now, the store still wants it enabled
		workers = append(workers, drain.Worker{CanSend: true})
	}
	next := going.Observe(time.Now(), workers)
	if next.Outcome == drain.TimedOut && going.Cut {
		if err := d.haproxy.Cut(ctx, going.Server); err != nil {
			return going.Drain // the next count tries again
		}
	}
	return next
}
