package lb

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lbctl/lbctl/internal/haproxy"
	"github.com/lbctl/lbctl/render"
)

// A bindError is a listener whose port cannot be had.
type bindError struct{ error }

// isolate finds what made a config unloadable, and puts its last good version
// back, so that everything else can go ahead. It reports whether it could.
func (r *reconciler) isolate(ctx context.Context, cause error) bool {
	var refusal *haproxy.ConfigError
	if r.refuseCertificate(cause) {
		return true
	}
	if errors.As(cause, new(bindError)) {
		return r.refuseFrame(cause)
	}
	if !errors.As(cause, &refusal) {
		return false
	}
	culprits := map[string]string{}
	for backend, words := range refusal.Backends {
		if r.want.backends[backend] != nil {
			culprits[backend] = words
		}
	}
	// An error in a backend may come of a change to the frame, such as a defaults snippet.
	frameOnTrial := !r.view.settings().Proven
	if len(culprits) == 0 || frameOnTrial {
		suspects := r.suspects()
		if r.refusalWithout(ctx, append(suspects, slices.Collect(maps.Keys(culprits))...)) != nil {
			return r.refuseFrame(cause)
		}
		if len(culprits) == 0 {
			culprits = r.bisect(ctx, suspects, refusal)
		}
	}
	refused := false
	_, _ = r.store.update(origin{cause: "config check"}, func(tx *txn) error {
		for _, name := range slices.Sorted(maps.Keys(culprits)) {
			if d := tx.definition(name); d != nil && sameJSON(d.Service, *r.view.service(name)) {
				tx.refuse(d, "HAProxy refused it: "+culprits[name])
			}
			refused = true // or it has just been changed
		}
		return nil
	})
	return refused
}

// suspects returns the services that could be at fault: those with a snippet, and those that HAProxy has yet to accept.
func (r *reconciler) suspects() []string {
	var names []string
	for name, b := range r.want.backends {
		if b.Pool.Snippet != "" || !r.view.definition(name).Proven {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// bisect finds one culprit among suspects, in a number of checks that is the logarithm of theirs.
func (r *reconciler) bisect(ctx context.Context, suspects []string, refusal *haproxy.ConfigError) map[string]string {
	if len(suspects) == 0 {
		return nil
	}
	// The config passes with the first "good" suspects in it, and fails with the first "bad".
	good, bad := 0, len(suspects)
	for bad-good > 1 {
		middle := (good + bad) / 2
		if err := r.refusalWithout(ctx, suspects[middle:]); err != nil {
			bad = middle
			refusal = err
		} else {
			good = middle
		}
	}
	return map[string]string{suspects[good]: refusal.Words}
}

// refusalWithout checks the wanted config with some backends reduced to their
// names, which others may refer to. It returns nil unless HAProxy refuses that.
func (r *reconciler) refusalWithout(ctx context.Context, backends []string) *haproxy.ConfigError {
	m := r.want.clone()
	for _, name := range backends {
		m.backends[name] = &render.Backend{Name: name, Pool: render.Pool{Mode: m.backends[name].Pool.Mode}}
	}
	var refusal *haproxy.ConfigError
	if errors.As(r.check(ctx, m), &refusal) && len(refusal.Backends) > 0 {
		for name := range refusal.Backends { // its very name is the fault
			delete(m.backends, name)
		}
		refusal = nil
		errors.As(r.check(ctx, m), &refusal)
	}
	return refusal
}

// check has HAProxy check a model's settings. Servers take most of its time, so
// one stands for all, unless a snippet may refer to the others.
func (r *reconciler) check(ctx context.Context, m model) error {
	config := m.config()
	for i, b := range config.Backends {
		if b.Pool.Snippet == "" {
			config.Backends[i].Servers = b.Servers[:min(len(b.Servers), 1)]
		}
	}
	files, err := render.Render(config)
	if err != nil {
		return err
	}
	r.files.join() // a write would delete the keys that are put there for the check
	return r.haproxy.Check(ctx, files)
}

func (r *reconciler) refuseFrame(cause error) bool {
	tried := r.view.settings()
	if tried.Good == nil {
		return false
	}
	_, _ = r.store.update(origin{cause: "config check"}, func(tx *txn) error {
		if s := *tx.settings(); sameJSON(s.frame(), tried.frame()) {
			refused := s.frame()
			s.setFrame(*tried.Good)
			s.trial = trial[frame]{Proven: true, Refused: &refused, Reason: cause.Error()}
			tx.putSetup(&s)
			tx.record(Record{Kind: KindRejected, Owner: configOwner, Message: cause.Error()})
		}
		return nil
	})
	return true
}

// prove notes that HAProxy runs the frame, and the given services, as the view has them.
func (r *reconciler) prove(services []string) {
	_, _ = r.store.update(origin{}, func(tx *txn) error {
		for _, name := range services {
			running := r.view.definition(name)
			if running == nil || running.Proven || r.view.stranded(running) {
				continue
			}
			if row := definitions.Get(tx, name, running.Owner); row != nil && !row.Void {
				d := *row
				d.Proven = row == running
				d.Good = nil
				if !d.Proven { // it has changed again
					d.Good = &running.Service
				}
				definitions.Put(tx, &d)
			}
		}
		if running, s := r.view.settings(), *tx.settings(); !running.Proven {
			s.Proven = sameJSON(s.frame(), running.frame())
			s.Good = nil
			if !s.Proven {
				good := running.frame()
				s.Good = &good
			}
			settings.Put(tx, &s)
		}
		return nil
	})
}

// retryRefused tries one refused thing again, on the side. What was in its way,
// such as a missing file or a taken port, may have gone.
func (r *reconciler) retryRefused(ctx context.Context) {
	s := r.view.settings()
	refused := definitions.List(r.view, byRefusal)
	if s.Refused == nil && len(refused) == 0 {
		r.refusals.Reset()
		return
	}
	if r.refusals.At.IsZero() {
		r.refusals.Fail()
	}
	if !r.due(r.refusals.At) {
		return
	}
	r.refusals.Fail()
	r.wakeBy(r.refusals.At)
	if s.Refused != nil {
		next := *s
		next.setFrame(*s.Refused)
		next.trial = s.next(s.frame())
		m := r.want.clone()
		m.setFrame(next.Config, r.guest)
		m.setCertificates(r.view, r.store.secret, r.certificates.refused)
		if r.testBinds(m) == nil && r.check(ctx, m) == nil {
			_, _ = r.store.update(origin{cause: "it passes its check now"}, func(tx *txn) error {
				if tx.settings() == s {
					tx.putSetup(&next)
				}
				return nil
			})
		}
	}
	if len(refused) > 0 {
		r.turn++
		d := refused[r.turn%len(refused)]
		m := r.want.clone()
		m.backends[d.Service.Name] = r.view.backendOf(d.Refused, r.store.secret)
		if r.check(ctx, m) == nil {
			_, _ = r.store.update(origin{cause: "it passes its check now"}, func(tx *txn) error {
				if definitions.Get(tx, d.Service.Name, d.Owner) == d {
					tx.reinstate(d)
				}
				return nil
			})
		}
	}
}

// refusal returns why HAProxy refused a change, or nil.
func (r *reconciler) refusal(c change) error {
	var reasons []string
	if len(c.services) > 0 {
		for d := range definitions.All(r.view, byRefusal) {
			if c.owner == d.Owner && c.services.Has(d.Service.Name) {
				reasons = append(reasons, d.Service.Name+": "+d.Reason)
			}
		}
	}
	if s := r.view.settings(); c.settings && s.Refused != nil {
		return errorf(ErrReload, "reload failed, and the last good config is serving: %s", s.Reason)
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return errorf(ErrRejected, "%s", strings.Join(reasons, "\n"))
}
