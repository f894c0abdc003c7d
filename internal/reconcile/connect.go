package reconcile

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lbctl/lbctl/internal/haproxy"
)

// connect sees that HAProxy runs, and that have describes it. It fails only if the first start does.
func (l *Loop) connect(ctx context.Context) error {
	if l.process.connected && l.alarm.due(l.process.nextLook) {
		l.look(ctx)
	}
	if l.process.connected || !l.alarm.due(l.process.attempts.At) {
		return nil
	}
	l.readBaseConfig(ctx)

	var err error
	running := l.haproxy.Running()
	switch {
	case running:
		err = l.adopt(ctx)
	case l.isAttached():
		err = fmt.Errorf("waiting for HAProxy at %s", l.settings.MasterSocket)
	default:
		err = l.start(ctx)
	}
	if err == nil {
		l.process.noteAttempt(nil)
		l.handover.pin(ctx)
		return nil
	}

	if l.isAttached() && errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf(`%w: start HAProxy with "%s"`, err, haproxy.MasterOptions(l.settings.MasterSocket))
	}
	if l.isAttached() {
		err = errors.Join(err, l.files.offer(ctx))
	}
	if l.isolator.isolate(ctx, err) {
		l.alarm.soon()
		return nil
	}
	if !running && !l.isAttached() && !l.process.served {
		return errors.Join(err, l.haproxy.Stop(true))
	}
	l.process.noteAttempt(err)
	return nil
}

func (l *Loop) start(ctx context.Context) error {
	err := l.reloader.start(ctx)
	if errors.As(err, new(unwritable)) && l.haproxy.Installed() {
		return l.startOnLastGood(ctx)
	}
	if err == nil {
		l.auditor.noteLoad()
	}
	return err
}

// startOnLastGood serves from the files that are there, when new ones cannot be written.
// The socket sends what it can of the rest.
func (l *Loop) startOnLastGood(ctx context.Context) error {
	if _, err := l.haproxy.Launch(ctx); err != nil {
		return fmt.Errorf("the files cannot be written, and HAProxy does not start on the last good ones: %w", err)
	}
	return l.adopt(ctx)
}

// readBaseConfig follows the user's own config.
func (l *Loop) readBaseConfig(ctx context.Context) {
	if l.models.setBase(l.haproxy.BaseConfig(ctx)) {
		l.reloader.forgetFailure()
	}
}

// look notices an HAProxy that has exited, or that someone else has reloaded.
func (l *Loop) look(ctx context.Context) {
	now, answered := l.process.look(ctx)
	switch {
	case !l.process.connected:
		l.models.markUnwritten()
	case !answered:
	case now.Workers[0] != l.process.worker():
		l.followReload(ctx, now)
	default:
		l.process.noteSteady(now)
		l.readBaseConfig(ctx)
		l.handover.pin(ctx)
	}
}

// followReload catches up with a worker that someone else started. It has the files as they were, so all is read again.
func (l *Loop) followReload(ctx context.Context, now haproxy.Processes) {
	l.watchdog.follow(now)
	stamp, err := l.haproxy.Stamp(ctx, now.Workers[0])
	if errors.Is(err, haproxy.ErrSilent) {
		l.process.disconnect()
	}
	if err != nil {
		return // it may still be loading
	}
	inv, err := l.haproxy.Inventory(ctx)
	if err != nil {
		return
	}
	l.store.Observe(ReloadedByOthers{Worker: now.Workers[0]})

	outgoing := l.process.worker()
	seen := l.process.seen
	l.process.noteWorkers(now)
	l.pacer.noteReload()
	l.auditor.beginAgain()
	l.models.forgetHelpers()
	if stamp != l.process.stamp || !l.models.followInventory(inv) {
		l.process.disconnect()
		return
	}
	l.handover.takeOverFromOthers(ctx, outgoing, seen)
}

// adopt takes over a running HAProxy. If it has what is wanted, nothing is sent to it.
func (l *Loop) adopt(ctx context.Context) error {
	p, m := l.process, l.models
	if err := p.identify(ctx); err != nil {
		return fmt.Errorf("HAProxy does not answer: %w", err)
	}
	if p.stamp == "" {
		if err := l.haproxy.LoadsOurFile(ctx, m.want.global, l.settings.MasterSocket); err != nil {
			return err
		}
	}
	rendered, err := l.files.render(m.want)
	if err != nil {
		return err
	}
	inv, err := l.haproxy.Inventory(ctx)
	if err != nil {
		return fmt.Errorf("HAProxy does not answer: %w", err)
	}
	p.noteFirstChecks(rendered)
	l.handover.forget()
	m.understudies = nil

	// Suppose that it runs the wanted config, and correct that by reading all of it.
	m.adopt(p.stamp, rendered.Stamp, inv)
	m.accept(m.running.backendNames())
	if !l.auditor.auditAll(ctx) {
		return errors.New("HAProxy's state could not be read")
	}

	l.takeChanges() // for the health that was read
	l.handover.resume(ctx)
	l.store.Observe(Started{Message: fmt.Sprintf("adopted HAProxy %s, running as process %d", p.Version, p.Master)})
	return nil
}
