package lb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// lookInterval is how soon an exit, or someone else's reload, is noticed.
const lookInterval = 250 * time.Millisecond

type processState struct {
	// connected is whether have describes a running HAProxy, and served is whether it ever has.
	connected, served bool
	haproxy.Processes
	// stamp is that of the config that have describes.
	stamp string
	// foreign is why the running config is not known to be have's. A reload cures it.
	foreign string
	// trouble is why HAProxy cannot be reached.
	trouble  error
	since    time.Time
	nextLook time.Time
	retry    retry
}

// connect sees that HAProxy runs, and that have describes it. It fails only if the first start does.
func (r *reconciler) connect(ctx context.Context) error {
	p := &r.process
	if p.connected && r.due(p.nextLook) {
		r.look(ctx)
	}
	if p.connected || !r.due(p.retry.at) {
		return nil
	}
	var err error
	if r.haproxy.Running() {
		err = r.adopt(ctx)
	} else if err = r.load(ctx, "", r.haproxy.Launch); err != nil && !p.served {
		return errors.Join(err, r.haproxy.Stop(true))
	}
	r.setTrouble(err)
	p.retry.fail() // also after a success, in case it does not last
	if err == nil {
		p.connected, p.served, p.since, p.nextLook = true, true, time.Now(), r.after(lookInterval)
	} else {
		r.wakeBy(p.retry.at)
	}
	return nil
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
		r.setTrouble(fmt.Errorf("HAProxy has exited: %s", orUnknown(r.haproxy.Alerts())))
	case err != nil && time.Since(p.since) > 5*time.Second: // longer than a reload takes
		r.setTrouble(fmt.Errorf("HAProxy does not answer: %w", err))
	case err != nil:
	case now.Workers[0] != p.Workers[0]:
		r.followReload(ctx, now)
	default:
		if p.retry.at.Before(time.Now().Add(-10 * time.Second)) {
			p.retry.reset()
		}
		p.Processes, p.since = now, time.Now()
		r.setTrouble(nil)
	}
}

func orUnknown(words string) string {
	if words == "" {
		return "it gave no reason"
	}
	return words
}

// followReload catches up with a worker that we did not start. It has the files as they were, so all is read again.
func (r *reconciler) followReload(ctx context.Context, now haproxy.Processes) {
	stamp, err := r.haproxy.Stamp(ctx, now.Workers[0])
	if err != nil {
		return
	}
	r.history.add(Record{Kind: KindReloaded, Cause: "someone else", Message: fmt.Sprintf("by someone else, to worker %d", now.Workers[0])})
	r.process.Processes, r.reloads.last = now, time.Now()
	r.checkStamp(stamp, r.process.stamp)
	r.audit.began, r.audit.queue = time.Time{}, nil
}

func (r *reconciler) checkStamp(running, expected string) {
	r.process.stamp, r.process.foreign = running, ""
	if running != expected {
		r.process.foreign = "HAProxy is running another config than the present one"
	}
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
	files, err := r.files.render(r.want.config())
	if err != nil {
		return err
	}
	r.process.Processes = processes
	r.checkStamp(stamp, files.Stamp)

	// Suppose that it runs the wanted config, and correct that by reading all of it.
	r.have = r.want.clone()
	r.compareAll()
	if !r.inspectMaps(ctx) || !r.inspect(ctx, slices.Sorted(maps.Keys(r.have.backends))) {
		return errors.New("HAProxy's state could not be read")
	}
	r.refresh() // for the health that was read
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
		status.Version, status.Master, status.Worker, status.OldWorkers = p.Version, p.Master, p.Workers[0], len(p.Workers)-1
		status.PendingReload = r.structuralReason()
	}
	return status
}
