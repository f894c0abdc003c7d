package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/wake"
	"github.com/lbctl/lbctl/internal/worker"
	"github.com/lbctl/lbctl/render"
)

const (
	// lookInterval is how soon an exit, or someone else's reload, is noticed.
	lookInterval = 250 * time.Millisecond
	// longestRefusal is how long the master may refuse to answer before that is a problem.
	longestRefusal = 5 * time.Second
	// stableAfter is how long HAProxy must have run for its next start to come with no delay.
	stableAfter = 10 * time.Second
)

// process is what is known of the running HAProxy.
type process struct {
	*env
	// connected is whether have describes a running HAProxy, and served is whether it ever has.
	connected, served bool
	haproxy.Processes
	// seen is when the master last listed these workers.
	seen time.Time

	// stamp identifies the config that the worker has loaded, and binds are the addresses that it listens on for us.
	stamp string
	binds []netip.AddrPort
	// firstChecks is how long a new worker takes to begin every health check.
	firstChecks time.Duration

	// trouble is why HAProxy cannot be reached.
	trouble error
	// killedFor is why the watchdog has ended it, until its exit is noticed.
	killedFor string
	nextLook  time.Time
	attempts  wake.Backoff
}

// A bindError is a listener whose port cannot be had.
type bindError struct{ error }

func newProcess(e *env) *process {
	return &process{env: e, attempts: wake.NewBackoff(100*time.Millisecond, 10*time.Second)}
}

// worker returns the process id of the current one.
func (p *process) worker() int { return p.Workers[0] }

func (p *process) setTrouble(err error) {
	if err == nil && p.trouble == nil {
		return
	}
	p.trouble = err
	p.store.Observe(Problem{Condition: Unreachable, Err: err})
}

// noteAttempt notes how a start or an adoption went. Even a success puts off the next, in case it does not last.
func (p *process) noteAttempt(err error) {
	p.setTrouble(err)
	p.attempts.Fail()
	if p.isAttached() || errors.Is(err, haproxy.ErrSilent) { // a look costs nothing
		p.attempts.At = time.Now().Add(lookInterval)
	}
	if err != nil {
		p.alarm.by(p.attempts.At)
		return
	}
	p.connected = true
	p.served = true
	p.seen = time.Now()
	p.nextLook = p.alarm.after(lookInterval)
}

// look asks the master for its workers. It reports false if there is no answer, and notes why.
func (p *process) look(ctx context.Context) (haproxy.Processes, bool) {
	p.nextLook = p.alarm.after(lookInterval)
	now, err := p.haproxy.Processes(ctx)
	switch {
	case err == nil:
		return now, true
	case !p.haproxy.Running():
		p.connected = false
		p.watchdog.follow(haproxy.Processes{})
		cause := cmp.Or(p.killedFor, p.haproxy.Alerts())
		p.killedFor = ""
		p.setTrouble(errors.New(strings.TrimSuffix("HAProxy has exited: "+cause, ": ")))
	case p.silence() != nil:
		p.setTrouble(p.silence())
	case errors.Is(err, os.ErrDeadlineExceeded): // the watchdog tells that from a pause of the machine
	case time.Since(p.seen) > longestRefusal && !p.mayBeLoading(ctx):
		p.setTrouble(fmt.Errorf("HAProxy does not answer: %w", err))
	}
	return now, false
}

// silence returns the error of the current worker, or else the master, if that has stopped answering.
func (p *process) silence() error {
	if err := p.watchdog.silence(haproxy.Current); err != nil {
		return err
	}
	return p.watchdog.silence(haproxy.Master)
}

// isUsable reports whether there is a worker that takes commands.
func (p *process) isUsable() bool {
	return p.connected && p.watchdog.silence(haproxy.Current) == nil
}

// endFrozen kills the workers that stay frozen, and reports the old ones that are silent.
// With the current worker it kills all of HAProxy, since a reload would wait for that worker's sockets.
func (p *process) endFrozen() {
	p.store.Observe(Problem{Condition: OldWorkerSilent, Err: p.watchdog.oldSilence()})
	for _, pid := range p.watchdog.takeFrozen() {
		message := fmt.Sprintf("old worker %d, which was frozen", pid)
		var err error
		if pid == p.worker() {
			message = fmt.Sprintf("HAProxy, since its worker %d was frozen", pid)
			p.killedFor = "lbctl ended " + message
			err = p.kill()
		} else {
			err = p.haproxy.Kill(pid)
		}
		if err == nil {
			p.store.Observe(WorkerEnded{Cause: "watchdog", Message: message})
		}
	}
}

func (p *process) kill() error {
	return p.haproxy.Kill(append([]int{p.Master}, p.Workers...)...)
}

// lookSoon has the next pass look, whenever the last one did.
func (p *process) lookSoon() { p.nextLook = p.alarm.after(0) }

// mayBeLoading reports whether a master that takes no connection can be put down to someone else's reload.
// Up to 3.0 it takes none until the config has loaded, while its worker serves on.
func (p *process) mayBeLoading(ctx context.Context) bool {
	_, err := p.haproxy.Read(ctx, haproxy.Current, haproxy.Query{Info: true})
	return err == nil && time.Since(p.seen) < haproxy.LoadLimit
}

// noteWorkers takes the master's list.
func (p *process) noteWorkers(now haproxy.Processes) {
	p.Processes = now
	p.seen = time.Now()
	p.watchdog.follow(now)
}

// noteSteady notes that the worker is the one that it was.
func (p *process) noteSteady(now haproxy.Processes) {
	if time.Since(p.attempts.At) > stableAfter {
		p.attempts.Reset()
	}
	p.noteWorkers(now)
	p.setTrouble(p.silence())
}

// identify reads which config a running HAProxy has loaded.
func (p *process) identify(ctx context.Context) error {
	processes, err := p.haproxy.Processes(ctx)
	if err != nil {
		return err
	}
	p.noteWorkers(processes) // first, so that a frozen one is seen
	stamp, err := p.haproxy.Stamp(ctx, p.worker())
	if err != nil {
		return err
	}
	binds, err := p.haproxy.Binds(ctx, p.worker())
	if err != nil {
		return err
	}
	p.stamp = stamp
	p.binds = binds
	return nil
}

// confirm makes sure that a new worker has loaded the files of a model, and returns its inventory.
func (p *process) confirm(
	ctx context.Context, processes haproxy.Processes, files render.Files, m model,
) (inv worker.Inventory, err error) {
	stamp, err := p.haproxy.Stamp(ctx, processes.Workers[0])
	if err == nil {
		inv, err = p.haproxy.Inventory(ctx)
	}
	if err != nil {
		return inv, fmt.Errorf("confirm the new worker: %w", err)
	}
	if stamp != files.Stamp || !hasBackends(inv, files) {
		return inv, errors.New("the new worker did not load the config that was written for it")
	}
	p.noteWorkers(processes)
	p.stamp = stamp
	p.noteFirstChecks(files)
	p.binds = nil
	for _, f := range m.frontends {
		p.binds = append(p.binds, f.Bind)
	}
	return inv, nil
}

// hasBackends reports whether an inventory has the fingerprints that were written for it. The stamp does not cover those.
func hasBackends(inv worker.Inventory, files render.Files) bool {
	i := slices.IndexFunc(files.Support, func(f render.File) bool { return f.Name == worker.BackendMap })
	written := map[string]string{}
	for line := range strings.Lines(string(files.Support[i].Data)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		written[key] = value
	}
	return maps.Equal(inv.Fingerprints, worker.ParseInventory(written, nil, nil).Fingerprints)
}

func (p *process) noteFirstChecks(files render.Files) { p.firstChecks = files.FirstChecks }

// countInLoad counts while a config loads, when the master of HAProxy 3.0 or older does not answer.
func (p *process) countInLoad(ctx context.Context, backends []string) (haproxy.Counts, error) {
	if len(p.Workers) == 1 {
		return p.haproxy.CountAlone(ctx, p.worker(), backends)
	}
	ctx, cancel := context.WithTimeout(ctx, loadPatience)
	defer cancel()
	return p.haproxy.Count(ctx, backends)
}

// disconnect has HAProxy adopted anew.
func (p *process) disconnect() { p.connected = false }

// forgetConfig is for an HAProxy that has exited, and so holds no port.
func (p *process) forgetConfig() {
	p.watchdog.follow(haproxy.Processes{})
	p.stamp = ""
	p.binds = nil
}

// testBinds tries the addresses of a model that HAProxy does not hold already.
func (p *process) testBinds(m model) error {
	for _, f := range m.frontends {
		if err := p.haproxy.TestBind(f.Bind, p.binds); err != nil {
			return bindError{fmt.Errorf("listener %s: %w", f.Name, err)}
		}
	}
	return nil
}
