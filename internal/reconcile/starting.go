package reconcile

import (
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

const (
	// A server that is starting is looked at this often at first, and ten times less often in the end.
	startingPoll = 25 * time.Millisecond
	// After this long, it is left to the audit.
	startingWindow = 30 * time.Second
)

// A startWatch lists the backends to read often, since one of their servers waits for its health check.
type startWatch struct {
	// since has the time of each backend's last change.
	since map[string]time.Time
	// undecided holds the backends in which a check has yet to put such a server in, or to fail.
	undecided set.Set[string]
	nextPoll  time.Time
}

// note begins or ends the watch on a backend that has changed.
func (w *startWatch) note(b *render.Backend) {
	waits := func(s render.Server) bool { return s.Down && s.Admin == render.Ready }
	if !slices.ContainsFunc(b.Servers, waits) {
		w.forget(b.Name)
		return
	}
	w.since[b.Name] = time.Now()
	w.undecided.Add(b.Name)
	if soon := time.Now().Add(startingPoll); w.nextPoll.After(soon) {
		w.nextPoll = soon
	}
}

func (w *startWatch) backends() []string { return slices.Collect(maps.Keys(w.since)) }

// next returns the backends to read now, and how long to wait before the next look.
func (w *startWatch) next(want model) (backends []string, pause time.Duration) {
	youngest := startingWindow
	for name, since := range w.since {
		age := time.Since(since)
		if age > startingWindow || want.backends[name] == nil {
			w.forget(name)
		} else if len(backends) < auditBatch {
			backends = append(backends, name)
			youngest = min(youngest, age)
		}
	}
	return backends, min(max(youngest/10, startingPoll), 10*startingPoll)
}

func (w *startWatch) forget(backend string) {
	delete(w.since, backend)
	delete(w.undecided, backend)
}

// noteChecks takes a reading of some backends, with their progress.
func (w *startWatch) noteChecks(live haproxy.Live, have model) {
	for backend := range live.Servers {
		delete(w.undecided, backend)
	}
	for name, checks := range checksIn(live, have) {
		rising := checks.Against > 0
		if _, watched := w.since[name.Backend]; watched && checks.Down && (!checks.Judged || rising) {
			w.undecided.Add(name.Backend)
		}
	}
}

func (w *startWatch) awaitsFirstChecks() bool { return len(w.undecided) > 0 }
