package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/reconcile/carry"
	"github.com/lbctl/lbctl/internal/set"
	"github.com/lbctl/lbctl/render"
)

const (
	// What is carried across a reload is looked at this often at first, and ten times less often in the end.
	carryPoll = 20 * time.Millisecond
	// pinRenewal is how often the pin is taken anew. It bounds how long we hold up someone else's graceful stop.
	pinRenewal = 2 * time.Second
)

// The handover takes what a worker knows to its successor: first through the files, and then through the socket.
type handover struct {
	*env
	models  *models
	process *process
	syncer  *syncer

	// streaks adds up the health checks of all workers.
	streaks carry.Streaks
	// pins keep workers from exiting: the current one, and the old ones whose last checks are awaited.
	pins   map[int]haproxy.Pin
	pinned time.Time
	// began is when the current worker took over.
	began    time.Time
	nextPoll time.Time
}

func newHandover(e *env, m *models, p *process, s *syncer) *handover {
	return &handover{env: e, models: m, process: p, syncer: s, pins: map[int]haproxy.Pin{}}
}

// forget drops all that was being carried.
func (h *handover) forget() {
	h.unpin(func(int) bool { return true })
	*h = *newHandover(h.env, h.models, h.process, h.syncer)
	h.models.overlay = overlay{}
}

// carryOn keeps the current worker in step with what its predecessors had begun.
// While a reload has lowered the limits, that reload counts the load itself.
func (h *handover) carryOn(ctx context.Context, lowered bool) {
	o := &h.models.overlay
	shared := o.load.Shared()
	carried := len(h.streaks.Backends()) + len(o.ramps.Backends()) + len(shared) + len(o.adjusted)
	if carried == 0 || !h.alarm.due(h.nextPoll) {
		return
	}

	began := time.Now()
	h.followChecks(ctx)
	if !lowered {
		h.observeLoad(ctx, shared)
	}
	h.models.readjust()

	pause := min(max(time.Since(h.began)/20, carryPoll), 10*carryPoll)
	if len(h.streaks.Awaited()) > 0 {
		pause = carryPoll
	}
	h.nextPoll = h.alarm.after(max(pause, 5*time.Since(began)))
}

// followChecks adds up the checks of all workers, and gives the current one the verdicts.
func (h *handover) followChecks(ctx context.Context) {
	for pid, backends := range h.streaks.Awaited() {
		old, err := h.haproxy.Read(ctx, haproxy.Target(pid), haproxy.Query{Backends: backends, Progress: true, Stats: backends})
		// Any other error is from a master that is reloading, and the worker is asked again.
		if err == nil || errors.Is(err, haproxy.ErrGone) || isSilence(err) {
			h.streaks.Harvest(pid, old)
		}
	}

	backends := h.streaks.Backends()
	live, err := h.haproxy.Send(ctx, nil, haproxy.Query{
		Info:     true,
		Backends: backends,
		Progress: true,
		Stats:    backends,
	})
	switch {
	case err != nil:
	case live.PID != h.process.worker(): // someone else has reloaded, and that must be followed first
		h.process.lookSoon()
	default:
		h.deliver(ctx, h.streaks.Judge(time.Now(), live, h.models.running.backends))
	}

	awaited := h.streaks.Awaited()
	for pid, pin := range h.pins {
		if pid != h.process.worker() && awaited[pid] == nil {
			h.meter.SeeOff(pin)
			delete(h.pins, pid)
		}
	}
}

// deliver sets servers up or down. If it fails, the same verdicts come again.
func (h *handover) deliver(ctx context.Context, verdicts []carry.Verdict) {
	var commands []render.Command
	var judged set.Set[string]
	for _, v := range verdicts {
		commands = append(commands, haproxy.SetHealth(v.ServerName, !v.Down))
		judged.Add(v.Backend)
	}
	backends := slices.Sorted(maps.Keys(judged))
	if live, err := h.haproxy.Send(ctx, commands, haproxy.Query{Backends: backends}); err == nil {
		h.models.absorb(live, backends, nil)
	}
}

// observeLoad counts what each worker has in flight on some backends, and adjusts them to it.
func (h *handover) observeLoad(ctx context.Context, backends []string) {
	var workers []haproxy.Worker
	if len(backends) > 0 {
		var err error
		if workers, err = h.haproxy.Workers(ctx, backends); err != nil {
			return // the last count stands
		}
	}
	h.models.overlay.load.Observe(backends, workers)
	h.models.readjust(backends...)
}

// observeAllLoad is observeLoad for every running backend whose load matters.
func (h *handover) observeAllLoad(ctx context.Context) {
	h.observeLoad(ctx, h.models.running.backendsWhere(carry.Counts))
}

// resume goes on with what an earlier controller was carrying, as far as HAProxy shows it.
func (h *handover) resume(ctx context.Context) {
	m := h.models
	for _, name := range m.running.backendsWhere(isRamped) {
		want := m.want.backends[name]
		if want == nil {
			continue
		}
		live := slices.Clone(m.running.backends[name].Servers)
		if want.Pool.Balance == "leastconn" { // there, a server that is past its slow start may have a low weight too
			starts := h.state.RunStarts(name)
			live = slices.DeleteFunc(live, func(s render.Server) bool {
				began, ours := starts[s.Name]
				return ours && time.Since(began) > want.Pool.SlowStart
			})
		}
		m.overlay.ramps.Resume(time.Now(), live, want)
	}
	h.observeAllLoad(ctx)
	m.readjust()
}

// pin keeps the current worker alive past a reload, whoever makes it, so that it can be read then.
func (h *handover) pin(ctx context.Context) {
	if time.Since(h.pinned) < pinRenewal {
		return
	}
	h.pinned = time.Now()
	current := h.process.worker()
	pin, err := h.haproxy.Pin(ctx)
	if err == nil && pin.PID != current { // there has been a reload, so the pin that we have is needed
		pin.Release()
		return
	}
	h.unpin(func(pid int) bool { return pid == current })
	if err == nil {
		h.pins[current] = pin
	}
}

func (h *handover) unpin(chosen func(pid int) bool) {
	for pid, pin := range h.pins {
		if chosen(pid) {
			pin.Release()
			delete(h.pins, pid)
		}
	}
}
