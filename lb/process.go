package lb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/internal/retry"
	"github.com/lbctl/lbctl/render"
)

// lookInterval is how soon an exit, or someone else's reload, is noticed.
const lookInterval = 250 * time.Millisecond

type processState struct {
	// connected is whether have describes a running HAProxy, and served is whether it ever has.
	connected, served bool
	haproxy.Processes
	// stamp is that of the config that have describes.
	stamp string
	// binds are the addresses that it listens on for us.
	binds []netip.AddrPort
	// firstChecks is how long its workers take to begin every health check.
	firstChecks time.Duration
	// foreign is why the running config is not known to be have's. A reload cures it.
	foreign string
	// trouble is why HAProxy cannot be reached.
	trouble  error
	since    time.Time
	nextLook time.Time
	retry    retry.Schedule
}

// connect sees that HAProxy runs, and that have describes it. It fails only if the first start does.
func (r *reconciler) connect(ctx context.Context) error {
	p := &r.process
	if p.connected && r.due(p.nextLook) {
		r.look(ctx)
	}
	if p.connected || !r.due(p.retry.At) {
		return nil
	}
	r.readBase(ctx)
	var err error
	attached := r.view.settings().HAProxy.MasterSocket != ""
	starting := !r.haproxy.Running()
	switch {
	case !starting:
		err = r.adopt(ctx)
	case attached:
		err = fmt.Errorf("waiting for HAProxy at %s", r.view.settings().HAProxy.MasterSocket)
	default:
		err = r.start(ctx)
	}
	if err != nil && attached {
		err = errors.Join(err, r.offerFiles(ctx))
	}
	if err != nil && r.isolate(ctx, err) {
		r.after(0)
		return nil
	}
	if err != nil && starting && !attached && !p.served {
		return errors.Join(err, r.haproxy.Stop(true))
	}
	r.setTrouble(err)
	p.retry.Fail()
	if attached { // also after a success, in case it does not last
		p.retry.At = time.Now().Add(lookInterval) // a look costs nothing
	}
	if err == nil {
		p.connected = true
		p.served = true
		p.since = time.Now()
		p.nextLook = r.after(lookInterval)
		r.pin(ctx)
	} else {
		r.wakeBy(p.retry.At)
	}
	return nil
}

// offerFiles keeps the files current for an HAProxy that someone else has yet to start on them.
func (r *reconciler) offerFiles(ctx context.Context) error {
	r.files.join()
	if !r.files.stale {
		return r.files.err
	}
	files, err := r.files.render(r.want.config())
	if err == nil {
		err = r.haproxy.Check(ctx, files)
	}
	if err == nil {
		err = r.haproxy.Install(files)
	}
	r.files.stale = false
	r.files.err = err
	if errors.As(err, new(*haproxy.ConfigError)) {
		r.files.err = errors.New(err.Error()) // isolate has had its one go at it
	}
	return err
}

// readBase follows the user's own config.
func (r *reconciler) readBase(ctx context.Context) {
	if guest := r.haproxy.Guest(ctx); !reflect.DeepEqual(guest, r.guest) {
		r.guest = guest
		r.recompile()
		r.reloads.reconsider()
	}
}

func (r *reconciler) setTrouble(err error) {
	if err == nil && r.process.trouble == nil {
		return
	}
	r.process.trouble = err
	r.problems.set(ProblemHAProxyUnreachable, "haproxy", err)
}

// look notices an HAProxy that has exited, or that someone else has reloaded.
func (r *reconciler) look(ctx context.Context) {
	p := &r.process
	p.nextLook = r.after(lookInterval)
	now, err := r.haproxy.Processes(ctx)
	switch {
	case err != nil && !r.haproxy.Running():
		p.connected = false
		r.files.stale = true
		r.setTrouble(errors.New(strings.TrimSuffix("HAProxy has exited: "+r.haproxy.Alerts(), ": ")))
	case err != nil && time.Since(p.since) > 5*time.Second && !r.mayBeLoading(ctx, err):
		r.setTrouble(fmt.Errorf("HAProxy does not answer: %w", err))
	case err != nil:
	case now.Workers[0] != p.Workers[0]:
		r.followReload(ctx, now)
	default:
		if p.retry.At.Before(time.Now().Add(-10 * time.Second)) {
			p.retry.Reset()
		}
		p.Processes = now
		p.since = time.Now()
		r.setTrouble(nil)
		r.readBase(ctx)
		r.pin(ctx)
	}
}

// mayBeLoading reports whether a silent master can be put down to someone else's reload.
// Up to 3.0 it answers nobody until the config has loaded, while its worker serves on.
func (r *reconciler) mayBeLoading(ctx context.Context, silence error) bool {
	if errors.Is(silence, os.ErrDeadlineExceeded) { // it would not have taken the connection
		return false
	}
	_, err := r.haproxy.Read(ctx, haproxy.Current, haproxy.Query{Info: true})
	return err == nil && time.Since(r.process.since) < haproxy.LoadLimit
}

// followReload catches up with a worker that we did not start. It has the files as they were, so all is read again.
func (r *reconciler) followReload(ctx context.Context, now haproxy.Processes) {
	stamp, err := r.haproxy.Stamp(ctx, now.Workers[0])
	if err != nil {
		return // it may still be loading
	}
	r.history.add(Record{
		Kind:    KindReloaded,
		Cause:   "someone else",
		class:   "foreign",
		Message: fmt.Sprintf("by someone else, to worker %d", now.Workers[0]),
	})
	outgoing, seen := r.process.Workers[0], r.process.since
	r.process.Processes = now
	r.process.since = time.Now()
	r.reloads.last = time.Now()
	r.audit.began = time.Time{}
	r.audit.queue = nil
	r.certificates.dirty = true
	if stamp != r.process.stamp {
		r.process.connected = false // and it is adopted anew
		return
	}
	r.takeOverFromOthers(ctx, outgoing, seen)
}

// adopt takes over a running HAProxy. If it has what is wanted, nothing is sent to it.
func (r *reconciler) adopt(ctx context.Context) error {
	processes, err := r.haproxy.Processes(ctx)
	if err != nil {
		return fmt.Errorf("HAProxy does not answer: %w", err)
	}
	stamp, err := r.haproxy.Stamp(ctx, processes.Workers[0])
	if err != nil {
		return fmt.Errorf("HAProxy does not answer: %w", err)
	}
	binds, err := r.haproxy.Binds(ctx, processes.Workers[0])
	if err != nil {
		return fmt.Errorf("HAProxy does not answer: %w", err)
	}
	if stamp == "" {
		if err := r.haproxy.LoadsOurFile(ctx, r.want.global, r.view.settings().HAProxy.MasterSocket); err != nil {
			return err
		}
	}
	files, err := r.files.render(r.want.config())
	if err != nil {
		return err
	}
	r.process.Processes = processes
	r.process.stamp = stamp
	r.process.foreign = ""
	r.process.binds = binds
	r.process.firstChecks = files.FirstChecks
	r.forgetWorkers()

	// Suppose that it runs the wanted config, and correct that by reading all of it.
	r.have = r.want.clone()
	if stamp == files.Stamp {
		r.prove(slices.Collect(maps.Keys(r.want.backends)))
	} else {
		r.process.foreign = "HAProxy was not running the present config"
		// A backend that we never loaded may be the user's own, by the same name.
		maps.DeleteFunc(r.have.backends, func(name string, _ *render.Backend) bool {
			d := r.view.definition(name)
			return stamp == "" || !d.Proven && d.Good == nil
		})
	}
	r.compareAll()
	if !r.inspectMaps(ctx) || !r.inspect(ctx, slices.Sorted(maps.Keys(r.have.backends))) {
		return errors.New("HAProxy's state could not be read")
	}
	r.refresh() // for the health that was read
	r.resume(ctx)
	r.audit.began = time.Now()
	r.history.add(Record{Kind: KindStarted, Message: fmt.Sprintf("adopted HAProxy %s, running as process %d", processes.Version, processes.Master)})
	return nil
}

// HAProxyStatus describes the running HAProxy.
type HAProxyStatus struct {
	Version string `json:"version,omitempty"`
	// Master and Worker are process ids, and are 0 while HAProxy is not running.
	Master int `json:"master,omitempty"`
	Worker int `json:"worker,omitempty"`
	// OldWorkers counts those that reloads have left finishing their connections.
	OldWorkers int `json:"old_workers"`
	// Reloads counts those that this Controller has made.
	Reloads int `json:"reloads"`
	// PendingReload is the reason for a reload that has yet to be made.
	PendingReload string `json:"pending_reload,omitempty"`
}

func (r *reconciler) haproxyStatus() HAProxyStatus {
	status := HAProxyStatus{Reloads: r.reloads.count}
	if p := r.process; p.connected {
		status.Version = p.Version
		status.Master = p.Master
		status.Worker = p.Workers[0]
		status.OldWorkers = len(p.Workers) - 1
		status.PendingReload = r.structuralReason()
	}
	return status
}
